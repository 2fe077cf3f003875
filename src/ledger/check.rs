//! A test of one field of a resource at the CMS, with its expected values filled in.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::html;
use crate::document::{Field, FieldPath, normalize};

/// Longer values are kept as a digest: a claim should not hold a copy of the article.
const LONGEST_KEPT: usize = 200;

/// A resource as the CMS shows it, in whatever format.
pub trait Resource {
    fn fields(&self, path: &FieldPath) -> Vec<Field>;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Check {
    pub field: FieldPath,
    pub compare: Compare,
    /// Each of these must be among the field's values.
    pub expected: Vec<String>,
}

/// Claims store values as `reduce` leaves them, so the meaning of a variant must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compare {
    Equal,
    Caseless,
    /// Equal, unless the resource has no such field.
    EqualIfShown,
    Contains,
    /// The same letters and digits, whatever the case, accents, punctuation and percent-encoding.
    Slug,
    /// The same words, links and images, whatever the other html.
    Html,
    /// Equal to any one of the expected values.
    AnyOf,
}

impl Check {
    pub fn new(field: FieldPath, compare: Compare, values: &[String]) -> Self {
        Self { field, compare, expected: values.iter().map(|value| compare.reduce(value)).collect() }
    }

    pub fn passes(&self, resource: &impl Resource) -> bool {
        self.first_missing(resource).is_none()
    }

    /// Says what `resource` lacks. It quotes only the request's values, since the reader may not be allowed to see the others.
    pub fn failure(&self, resource: &impl Resource) -> Option<String> {
        let missing = self.first_missing(resource)?;
        Some(if self.field.is_plural() {
            format!("`{}` lacks `{missing}`", self.field)
        } else {
            format!("`{}` differs from the request", self.field)
        })
    }

    pub fn is_skipped(&self, resource: &impl Resource) -> bool {
        self.compare == Compare::EqualIfShown && resource.fields(&self.field).is_empty()
    }

    /// Whether `resource` has another value in the field, as opposed to none.
    pub fn is_contradicted(&self, resource: &impl Resource) -> bool {
        let has_value = resource.fields(&self.field).iter().any(|field| field.text().is_some());
        has_value && self.compare != Compare::Contains && !self.passes(resource)
    }

    /// Whether this check asks for `value`.
    pub fn expects(&self, value: &str) -> bool {
        self.expected.contains(&self.compare.reduce(value))
    }

    fn first_missing(&self, resource: &impl Resource) -> Option<&String> {
        let fields = resource.fields(&self.field);
        if fields.is_empty() && self.compare == Compare::EqualIfShown {
            return None;
        }
        let shown: HashSet<String> =
            fields.iter().filter_map(|field| field.text()).map(|text| self.compare.reduce(text)).collect();
        if self.compare == Compare::AnyOf && self.expected.iter().any(|expected| shown.contains(expected)) {
            return None;
        }
        self.expected.iter().find(|&expected| match self.compare {
            Compare::Contains => !shown.iter().any(|text| text.contains(expected)),
            _ => !shown.contains(expected),
        })
    }
}

impl Compare {
    fn reduce(self, text: &str) -> String {
        let reduced = match self {
            Self::Contains => return normalize(text),
            Self::Equal | Self::EqualIfShown | Self::AnyOf => normalize(text),
            Self::Caseless => normalize(text).to_lowercase(),
            Self::Slug => {
                let decoded = percent_encoding::percent_decode_str(text).decode_utf8_lossy().to_lowercase();
                decoded.nfd().filter(|letter| letter.is_alphanumeric()).collect()
            }
            Self::Html => html::normalize_html(text),
        };
        if reduced.len() > LONGEST_KEPT { format!("blake3:{}", blake3::hash(reduced.as_bytes())) } else { reduced }
    }
}
