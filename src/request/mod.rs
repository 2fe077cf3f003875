//! A buffered request: its fields, its fingerprint and its caller.

mod batch;
mod body;
mod credentials;
mod fingerprint;
mod head;
mod spool;
mod stamp;

use std::sync::Arc;

pub use batch::{BatchRequest, read_answer, write_answer};
pub use body::Content;
use bytes::Bytes;
pub use credentials::{Credentials, is_credential_name};
pub use head::{Head, HeaderSpellings, IDEMPOTENCY_KEY, METHOD_OVERRIDES, Methods, add_parameter, may_override_method};
pub use spool::{Spool, Spooler};
pub use stamp::Placement;

use crate::{
    config::Size,
    document::{Field, encoding::decompress, file_name},
    template::{Source, Values},
};

#[derive(Clone, Debug)]
pub struct Request {
    pub head: Head,
    /// The body as the client sent it, which is what the CMS gets.
    pub sent: Bytes,
    /// The body after decompression. Unless `is_decompressed`, it shares its memory with `sent`.
    pub decoded: Bytes,
    pub is_decompressed: bool,
    pub content: Content,
    /// `content` was converted from XML-RPC or from a declared charset, so it does not point into `decoded`.
    pub is_converted: bool,
    /// If the body is the skeleton of a large upload, its files.
    pub spool: Option<Arc<Spool>>,
}

impl Request {
    /// This never fails, because a body that cannot be read matters only to a route that needs its fields.
    pub fn new(head: Head, sent: Bytes, limit: Size) -> Self {
        let decompressed = decompress(&head.headers, &sent, limit.0);
        let (content, is_converted) = match &decompressed {
            Ok(body) => Content::parse(&head.headers, body.as_ref().unwrap_or(&sent)),
            Err(error) => (Content::undecodable(error, limit), false),
        };
        let (decoded, is_decompressed) = match decompressed {
            Ok(Some(body)) => (body, true),
            Ok(None) | Err(_) => (sent.clone(), false),
        };
        Self { head, sent, decoded, is_decompressed, content, is_converted, spool: None }
    }

    /// The request as earlier releases read it, where that may differ. Their stores hold keys that were derived so.
    pub fn as_formerly_read(&self) -> Option<Self> {
        let has_json_field =
            matches!(&self.content, Content::Form(form) if form.entries.iter().any(|it| it.may_hold_json()));
        (self.is_converted || has_json_field).then(|| Self {
            content: Content::parse_plainly(&self.head.headers, &self.decoded),
            is_converted: false,
            ..self.clone()
        })
    }

    /// Whether the converted text would be valid UTF-8 as it was sent, which is how many a CMS reads every body.
    pub fn has_doubtful_charset(&self) -> bool {
        self.is_converted
            && match Content::parse_plainly(&self.head.headers, &self.decoded) {
                Content::Json(json) => str::from_utf8(json.bytes()).is_ok(),
                Content::Form(form) => {
                    form.entries.iter().all(|entry| entry.filename.is_some() || str::from_utf8(&entry.value).is_ok())
                }
                Content::Empty | Content::Unreadable(_) => false,
            }
    }

    /// The name and size of the first file in a form, or of a body that is one file.
    fn file(&self) -> Option<(Field, u64)> {
        let size =
            |data: &[u8]| self.spool.as_ref().and_then(|spool| spool.length_of(data)).unwrap_or(data.len() as u64);
        match &self.content {
            Content::Form(form) if form.is_multipart() => form
                .entries
                .iter()
                .find_map(|entry| Some((Field::from_bytes(entry.filename.as_ref()?), size(&entry.value)))),
            _ => Some((Field::from_bytes(&file_name(&self.head.headers)?), size(&self.decoded))),
        }
    }

    pub fn methods(&self) -> Methods {
        let mut methods = self.head.methods();
        // Frameworks read a `_method` field only in a POST, and routing waits for the body only then.
        if let (Content::Form(form), &http::Method::POST) = (&self.content, &methods.sent) {
            let overrides = form.entries.iter().filter(|entry| entry.is_named("_method"));
            methods.in_form.extend(overrides.filter_map(|entry| Methods::parse(&entry.value)));
        }
        methods
    }
}

impl Values for Request {
    fn get(&self, source: &Source) -> Vec<Field> {
        match (source, &self.content) {
            (Source::Body(path), Content::Json(json)) => json.fields(path),
            (Source::Body(path), Content::Form(form)) => form.fields(path),
            // A name in another charset is still a name, and the file's bytes are in the key too.
            (Source::FileName, _) => {
                self.file().iter().filter_map(|it| it.0.text()).map(|it| Field::Text(it.into())).collect()
            }
            (Source::FileSize, _) => self.file().into_iter().map(|(_, size)| Field::Text(size.to_string())).collect(),
            _ => self.head.get(source),
        }
    }
}
