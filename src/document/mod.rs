//! Reads named fields out of JSON, forms, XML-RPC and GraphQL, straight from the bytes.

mod address;
mod canonical;
mod content_type;
mod credential_names;
pub mod encoding;
mod form;
mod graphql;
mod json;
pub mod multipart;
mod path;
mod xmlrpc;

use std::borrow::Cow;

pub use address::ResourceAddress;
pub use content_type::{ContentType, file_name};
pub use credential_names::is_credential_name;
pub use form::{Form, MAX_FIELDS};
pub use graphql::{Failure, GraphQl, GraphQlError, Selection};
pub use json::{Json, NoJson};
pub use path::{FieldPath, PathStep};
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};
pub use xmlrpc::XmlRpc;

/// The value of a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Field {
    Null,
    /// A string, or a number or boolean as it was written.
    Text(String),
    /// A string that was not valid Unicode, after a lossy conversion. Two different strings can convert to one text.
    Garbled(String),
    /// An object, a list or an uploaded file.
    Compound,
}

/// What a write into a field does to the text that is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Writes only if the field is absent or blank.
    Set,
    /// Also adds to the end of text that the field already has.
    Append,
    Replace,
}

impl Field {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        match std::str::from_utf8(bytes) {
            Ok(text) => Self::Text(text.to_owned()),
            Err(_) => Self::Garbled(String::from_utf8_lossy(bytes).into_owned()),
        }
    }

    /// The text, unless there is none or it is blank.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Garbled(text) if !text.trim().is_empty() => Some(text),
            _ => None,
        }
    }

    /// The object or list that the text holds as JSON.
    pub fn json(&self) -> Option<Json> {
        Json::parse(&self.text().filter(|text| Json::looks_like_json(text.as_bytes()))?.to_owned().into()).ok()
    }

    pub fn is_present(&self) -> bool {
        *self == Self::Compound || self.text().is_some()
    }
}

/// `None` if `bytes` read the same in UTF-8.
pub fn to_utf8(bytes: &[u8], charset: &'static encoding_rs::Encoding) -> Result<Option<bytes::Bytes>, String> {
    match charset.decode(bytes) {
        (_, used, true) if used != encoding_rs::UTF_8 => {
            Err(format!("it is not valid {}, as it declares", used.name()))
        }
        (text, used, _) if used == encoding_rs::UTF_8 || text.as_bytes() == bytes => Ok(None),
        (text, ..) => Ok(Some(text.into_owned().into())),
    }
}

/// Trims `text` and converts it to Unicode NFC, as keys and comparisons need it.
pub fn normalize(text: &str) -> String {
    to_nfc(text.trim()).into_owned()
}

/// Nearly all text is in NFC already, and checking that is many times faster than converting it.
pub fn to_nfc(text: &str) -> Cow<'_, str> {
    if is_nfc_quick(text.chars()) == IsNormalized::Yes { text.into() } else { text.nfc().collect() }
}

/// Appends `bytes` with a length prefix, so that the boundary between two values is unambiguous.
pub fn push_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// Shortens and cleans text from a request, to make it safe for a terminal and for a database's text column.
pub fn one_line(text: &str) -> String {
    const LONGEST: usize = 256;
    text.chars().take(LONGEST).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// The first `longest` characters of `text`, with an ellipsis if there are more.
pub fn shorten(text: &str, longest: usize) -> String {
    text.char_indices().nth(longest).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
