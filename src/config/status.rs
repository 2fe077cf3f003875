//! Classes of the CMS's answers: `201`, `4xx`, or a status with a test of the answer's fields.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    scalars::text_setting,
    serde_helpers::{OneOrMany, TextOrMap},
};
use crate::{
    document::{FieldPath, Json},
    template::Template,
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "TextOrMap<Status, StatusWithFields>")]
#[schemars(with = "TextOrMap<Status, StatusWithFields>")]
pub struct AnswerRule(StatusWithFields);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StatusWithFields {
    /// One status or a list of them. Each is a number such as `400`, or a class such as `4xx`.
    #[schemars(with = "OneOrMany<Status>")]
    status: Vec<Status>,
    /// Fields that the JSON answer must have, each with one value or a list of allowed values.
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, OneOrMany<Template>>")]
    fields: BTreeMap<FieldPath, Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exact(u16),
    /// The first digit, as in `4xx`.
    Class(u16),
}

text_setting!(Status);

impl AnswerRule {
    pub fn of(status: Status) -> Self {
        Self(StatusWithFields { status: vec![status], fields: BTreeMap::new() })
    }

    pub fn has_status(&self, status: u16) -> bool {
        self.0.status.iter().any(|own| own.fits(status))
    }

    /// Ranks the rules that fit one answer: a test of fields beats an exact status, which beats a class.
    pub fn precision(&self, status: u16) -> (bool, bool) {
        (!self.0.fields.is_empty(), self.0.status.contains(&Status::Exact(status)))
    }

    pub fn fits(&self, status: u16, body: Option<&Json>) -> bool {
        let has = |(path, allowed): (&FieldPath, &Vec<String>)| {
            let fields = body.map(|body| body.fields(path)).unwrap_or_default();
            fields.iter().filter_map(|field| field.text()).any(|text| allowed.iter().any(|value| value == text))
        };
        self.0.status.iter().any(|own| own.fits(status)) && self.0.fields.iter().all(has)
    }
}

impl From<TextOrMap<Status, StatusWithFields>> for AnswerRule {
    fn from(written: TextOrMap<Status, StatusWithFields>) -> Self {
        match written {
            TextOrMap::Text(status) => Self::of(status),
            TextOrMap::Map(rule) => Self(rule),
        }
    }
}

impl Status {
    pub fn fits(self, status: u16) -> bool {
        self == Self::Exact(status) || self == Self::Class(status / 100)
    }
}

impl FromStr for Status {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        match (text.parse(), text.strip_suffix("xx").map(str::parse)) {
            (Ok(status @ 200..=599), _) => Ok(Self::Exact(status)),
            (_, Some(Ok(class @ 2..=5))) => Ok(Self::Class(class)),
            _ => Err("write a status from 200 to 599, or a class such as 4xx"),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(status) => write!(f, "{status}"),
            Self::Class(class) => write!(f, "{class}xx"),
        }
    }
}
