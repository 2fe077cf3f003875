//! A buffered request: its fields, its fingerprint and its caller.

mod body;
mod credentials;
mod fingerprint;
mod head;
mod stamp;

pub use body::Content;
use bytes::Bytes;
pub use credentials::{Credentials, marks_a_credential};
pub use head::{Head, IDEMPOTENCY_KEY, METHOD_OVERRIDES, Methods, Spellings, may_override_method};
pub use stamp::Placement;

use crate::{
    config::Size,
    document::Field,
    template::{Source, Values},
};

#[derive(Clone, Debug)]
pub struct Request {
    pub head: Head,
    /// The body as the client sent it, which is what the CMS gets.
    pub sent: Bytes,
    /// The same, decompressed.
    pub decoded: Bytes,
    pub content: Content,
}

impl Request {
    /// Never fails: a body that cannot be read matters only to a route that needs its fields.
    pub fn new(head: Head, sent: Bytes, limit: Size) -> Self {
        let (decoded, content) = body::read(&head.headers, &sent, limit);
        Self { head, sent, decoded, content }
    }

    pub fn methods(&self) -> Methods {
        let mut methods = self.head.methods();
        // Frameworks read this field only in a POST, and routing waits for the body only then.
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
            _ => self.head.get(source),
        }
    }
}
