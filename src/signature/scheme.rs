//! How a sender signs: what is covered, and how the signature and its time are written.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use http::{HeaderMap, HeaderName, HeaderValue};
use ring::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::signed_text::{RelatedHeader, SignedText};
use crate::ledger::Timestamp;

const SEPARATORS: &str = ",;| ";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scheme {
    /// The header that carries the signature. If you list several, the gate verifies the first that a request has.
    #[schemars(extend("type" = ["string", "array"]))]
    pub header: Vec<String>,
    /// The text that is signed, which may use `{body}`, `{time}`, `{method}`, `{target}` and `{header.NAME}`. By
    /// default it is `{body}`.
    #[schemars(with = "String")]
    pub signed: SignedText,
    /// The hash function of the HMAC. With `none`, the header holds the secret itself.
    pub hash: Hash,
    /// How the signature is written.
    pub encoding: Encoding,
    /// The text before each signature, such as `sha256=`.
    pub prefix: String,
    /// Where the request has the signed time. Without a signed time, `window` does nothing.
    pub time: Option<SignedTime>,
    /// The text between the header's items. By default it is a comma if the time is one of the items, and otherwise a
    /// space.
    pub separator: Option<String>,
    /// Says that the handler's verifier takes several signatures. The gate then signs each delivery with every secret.
    pub several: bool,
    /// How the secret is written. With `base64`, it may start with `whsec_`.
    pub key: KeyFormat,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SignedTime {
    /// The header that holds the time, if the time has a header to itself.
    #[schemars(with = "Option<String>")]
    pub header: Option<RelatedHeader>,
    /// The text before the time, such as `t=`, if the time is an item of the signature's header.
    pub prefix: Option<String>,
    /// Says that the time comes after the signature in that header. It goes with `time.prefix`.
    pub last: bool,
    /// How the time is written.
    pub format: TimeFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Hash {
    Sha1,
    #[default]
    Sha256,
    Sha384,
    Sha512,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
    Base64Url,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    #[default]
    Seconds,
    Milliseconds,
    Rfc3339,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyFormat {
    #[default]
    Text,
    Base64,
}

impl Scheme {
    /// The settings that contradict others or would leave something unprotected, each with its remedy.
    pub fn faults(&self) -> Vec<(&'static str, &'static str)> {
        let mut faults = Vec::new();
        let mut require = |holds: bool, setting, remedy| faults.extend((!holds).then_some((setting, remedy)));
        if self.hash == Hash::None {
            let signs_nothing = self.signed == SignedText::default() && self.time.is_none() && !self.several;
            let is_plain = self.prefix.is_empty() && self.separator.is_none() && self.key == KeyFormat::Text;
            let remedy = "with `none` the header holds the secret itself; give only `header` beside it";
            require(signs_nothing && is_plain && self.encoding == Encoding::Hex, "hash", remedy);
            return faults;
        }

        match &self.time {
            None => require(!self.signed.has_time(), "signed", "say where the time stands, in `time`"),
            Some(time) => {
                require(
                    self.signed.covers(time),
                    "time",
                    "anyone can change a time that is not signed; put `{time}` in `signed`",
                );
                require(time.header.is_some() != time.prefix.is_some(), "time", "give either `header` or `prefix`");
            }
        }
        if let Some(time_prefix) = self.time_prefix() {
            let is_distinct = !self.prefix.starts_with(time_prefix);
            require(is_distinct, "time.prefix", "a signature would be read as the time; give each its own prefix");
        }
        for (prefix, setting) in [(Some(self.prefix.as_str()), "prefix"), (self.time_prefix(), "time.prefix")] {
            let prefix = prefix.unwrap_or_default();
            let is_printable = prefix.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
            require(is_printable && !prefix.starts_with(' '), setting, "use printable ASCII, with no space in front");
        }
        let separator = self.separator();
        let is_punctuation = !separator.is_empty() && separator.chars().all(|c| SEPARATORS.contains(c));
        require(is_punctuation, "separator", "use only commas, semicolons, `|` and spaces");
        let has_items = self.several || self.time_prefix().is_some();
        let can_split = separator.chars().any(|c| self.splits_at(c));
        require(!has_items || can_split, "separator", "give one that no prefix contains");
        faults
    }

    /// Whether a signature in `header` would cover one of the `signatures`' headers, or have its time there.
    pub fn reuses(&self, header: &HeaderName, signatures: &[HeaderName]) -> bool {
        let signed = self.signed.headers().map(|name| name.beside(header));
        signed.chain(self.time_header(header)).any(|name| signatures.contains(&name))
    }

    /// The key that a secret stands for, or what is wrong with the secret.
    pub fn key_of(&self, secret: &str) -> Result<Vec<u8>, &'static str> {
        if secret.trim().is_empty() {
            return Err("is empty, which would let anyone sign; give the sender's secret");
        }
        if self.hash == Hash::None && (secret.trim() != secret || HeaderValue::from_bytes(secret.as_bytes()).is_err()) {
            return Err("cannot stand in a header; remove line breaks, and spaces at either end");
        }
        if self.key == KeyFormat::Text {
            return Ok(secret.into());
        }
        let key = Encoding::Base64.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
        key.filter(|key| !key.is_empty()).ok_or("is not `whsec_` followed by base64; copy it whole from the sender")
    }

    /// The time and the signatures of a request whose signature is in `header`.
    pub(super) fn read<'a>(&self, headers: &'a HeaderMap, header: &HeaderName) -> (Option<&'a str>, Vec<Vec<u8>>) {
        let values = headers.get_all(header).iter().filter_map(|value| value.to_str().ok());
        let items: Vec<_> = values.flat_map(|value| value.split(|c| self.splits_at(c))).map(str::trim).collect();
        let time = match (self.time_header(header), self.time_prefix()) {
            (Some(name), _) => super::header_text(headers, &name),
            (None, Some(prefix)) => items.iter().find_map(|item| item.strip_prefix(prefix)),
            (None, None) => None,
        };
        let signatures = items.iter().filter_map(|item| self.encoding.decode(item.strip_prefix(&self.prefix)?));
        (time, signatures.collect())
    }

    /// The value of the signature's header.
    pub(super) fn write(&self, time: &str, signatures: impl Iterator<Item = hmac::Tag>) -> String {
        let item = |signature: hmac::Tag| format!("{}{}", self.prefix, self.encoding.encode(signature.as_ref()));
        let mut items: Vec<_> = signatures.map(item).collect();
        if let Some(SignedTime { prefix: Some(prefix), last, .. }) = &self.time {
            items.insert(if *last { items.len() } else { 0 }, format!("{prefix}{time}"));
        }
        items.join(self.separator())
    }

    /// The header that holds the time, unless it stands in `header` beside the signature.
    pub(super) fn time_header(&self, header: &HeaderName) -> Option<HeaderName> {
        Some(self.time.as_ref()?.header.as_ref()?.beside(header))
    }

    fn time_prefix(&self) -> Option<&str> {
        self.time.as_ref()?.prefix.as_deref()
    }

    fn separator(&self) -> &str {
        self.separator.as_deref().unwrap_or(if self.time_prefix().is_some() { "," } else { " " })
    }

    /// Spaces part items too. A character of a prefix, as in `v1,` or `HMAC `, never does.
    fn splits_at(&self, c: char) -> bool {
        let is_in_prefix = self.prefix.contains(c) || self.time_prefix().is_some_and(|prefix| prefix.contains(c));
        (c == ' ' || self.separator().contains(c)) && !is_in_prefix
    }
}

impl Hash {
    pub(super) fn algorithm(self) -> Option<hmac::Algorithm> {
        match self {
            // Collisions in SHA-1 do not weaken its HMAC.
            Self::Sha1 => Some(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
            Self::Sha256 => Some(hmac::HMAC_SHA256),
            Self::Sha384 => Some(hmac::HMAC_SHA384),
            Self::Sha512 => Some(hmac::HMAC_SHA512),
            Self::None => None,
        }
    }
}

impl Encoding {
    fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => STANDARD.encode(bytes),
            Self::Base64Url => URL_SAFE_NO_PAD.encode(bytes),
        }
    }

    fn decode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Hex => hex::decode(text).ok(),
            Self::Base64 => STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok(),
            Self::Base64Url => URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok(),
        }
    }
}

impl TimeFormat {
    /// Accepts only the canonical spelling of a number. Where the time follows the body, a forger could otherwise move
    /// a zero from the end of the body to the start of the time.
    pub(super) fn parse(self, text: &str) -> Option<Timestamp> {
        let count = || text.parse::<i64>().ok().filter(|count| count.to_string() == text);
        Some(Timestamp(match self {
            Self::Seconds => count()?.saturating_mul(1000),
            Self::Milliseconds => count()?,
            Self::Rfc3339 => text.parse::<jiff::Timestamp>().ok()?.as_millisecond(),
        }))
    }

    pub(super) fn write(self, time: Timestamp) -> String {
        match self {
            Self::Seconds => (time.0 / 1000).to_string(),
            Self::Milliseconds => time.0.to_string(),
            Self::Rfc3339 => time.to_string(),
        }
    }
}
