//! Settings that are written as text and checked as they are read.

use std::{borrow::Cow, fmt, net::SocketAddr, str::FromStr, time::Duration};

use regex_syntax::hir::{Class, Hir, HirKind};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};

use super::pasted;
use crate::{
    document::FieldPath,
    template::{Choice, Source, Template},
};

/// Implements `Serialize` and `JsonSchema` through `Display`, so that the schema can show a setting and its default.
macro_rules! shown_as_text {
    ($($name:ty),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": ["string", "number", "boolean"], "format": stringify!($name).to_lowercase() })
            }
        }
    )*};
}

/// Also implements `Deserialize` through `FromStr`, which makes the type usable as a setting.
macro_rules! text_setting {
    ($($name:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        $crate::config::scalars::shown_as_text!($name);
    )*};
}

pub(super) use {shown_as_text, text_setting};

text_setting!(HumanDuration, Size, Retention, Secret, Address, Regex, Choice, Source);
shown_as_text!(Template);

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// The YAML reader recognises this name, and escapes the braces that came from `${...}`.
        #[derive(Deserialize)]
        #[serde(rename = "Template")]
        struct Text(String);

        Text::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
    }
}

impl JsonSchema for FieldPath {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "FieldPath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string" })
    }
}

/// A length of time, with its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HumanDuration(pub Duration);

impl HumanDuration {
    /// A century is longer than any real setting, and short enough that adding it to a time cannot overflow.
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for HumanDuration {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match humantime::parse_duration(text.trim()) {
            Ok(duration) if duration <= Self::LONGEST => Ok(Self(duration)),
            _ => Err("write a duration with its unit, such as 200ms, 30s, 5m, 24h or 7d"),
        }
    }
}

impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes, with its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

impl Size {
    pub const fn mebibytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let has_unit = text.contains(char::is_alphabetic);
        match text.trim().parse::<bytesize::ByteSize>().map(|size| usize::try_from(size.as_u64())) {
            Ok(Ok(bytes)) if has_unit && (1..=1 << 40).contains(&bytes) => Ok(Self(bytes)),
            _ => Err("write a size above zero with its unit, such as 512KiB or 16MiB"),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        let (shift, unit) = units.into_iter().find(|(shift, _)| self.0.is_multiple_of(1 << shift)).unwrap_or((0, "B"));
        write!(f, "{}{unit}", self.0 >> shift)
    }
}

/// A duration, or `forever`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention(pub Option<Duration>);

impl FromStr for Retention {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.trim(), text.parse()) {
            ("forever", _) => Ok(Self(None)),
            (_, Ok(HumanDuration(duration))) if !duration.is_zero() => Ok(Self(Some(duration))),
            _ => Err("write `forever`, or a duration above zero such as 24h or 30d"),
        }
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(duration) => HumanDuration(duration).fmt(f),
            None => f.write_str("forever"),
        }
    }
}

/// Text that is never printed, and never empty.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim().is_empty() { Err("it is empty; give it a value") } else { Ok(Self(text.to_owned())) }
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An address to listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address(pub SocketAddr);

impl Address {
    pub fn loopback(port: u16) -> Self {
        Self(([127, 0, 0, 1], port).into())
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
        address.map(Self).map_err(|_| "write an IP address and a port, such as 127.0.0.1:8440 or 0.0.0.0:8440")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A regular expression that must match the whole text.
#[derive(Clone, Debug)]
pub struct Regex {
    written: String,
    anchored: regex::Regex,
}

impl Regex {
    pub fn matches(&self, text: &str) -> bool {
        self.anchored.is_match(text)
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.anchored.capture_names().flatten()
    }

    /// What each named group takes of `text`; `None` if the text does not fit.
    pub fn groups(&self, text: &str) -> Option<Vec<(String, String)>> {
        let found = self.anchored.captures(text)?;
        Some(
            self.group_names()
                .filter_map(|name| Some((name.to_owned(), found.name(name)?.as_str().to_owned())))
                .collect(),
        )
    }

    /// Whether every text that fits has a capital letter.
    pub fn needs_capital(&self) -> bool {
        regex_syntax::parse(&self.written).is_ok_and(|expression| needs_capital(&expression))
    }
}

fn needs_capital(expression: &Hir) -> bool {
    match expression.kind() {
        HirKind::Literal(literal) => literal.0.iter().any(u8::is_ascii_uppercase),
        HirKind::Class(Class::Unicode(class)) => class.iter().all(|range| range.start() >= 'A' && range.end() <= 'Z'),
        HirKind::Repetition(repetition) => repetition.min > 0 && needs_capital(&repetition.sub),
        HirKind::Capture(group) => needs_capital(&group.sub),
        HirKind::Concat(parts) => parts.iter().any(needs_capital),
        HirKind::Alternation(alternatives) => alternatives.iter().all(needs_capital),
        _ => false,
    }
}

impl FromStr for Regex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        pasted::IN_REGEX.check(text)?;
        let anchored = regex::Regex::new(&format!("^(?s:{text})$")).map_err(|error| {
            let report = error.to_string();
            format!("write a valid regular expression ({})", report.lines().last().unwrap_or_default())
        })?;
        Ok(Self { written: text.to_owned(), anchored })
    }
}

impl fmt::Display for Regex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}
