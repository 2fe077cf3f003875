//! Raw bytes inside stored JSON. Both forms are stored formats.

use std::borrow::Cow;

/// One character for each byte, so that any header survives.
pub fn to_latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub fn from_latin1(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        text.as_bytes().into()
    } else {
        text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect()
    }
}

pub mod base64_bytes {
    use base64::{Engine, engine::general_purpose::STANDARD};
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map(Bytes::from).map_err(D::Error::custom)
    }
}
