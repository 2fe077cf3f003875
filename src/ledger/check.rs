//! A test of one field of a resource at the CMS, with its expected values filled in.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::{html, value};
use crate::document::{Field, FieldPath, PathStep, normalize};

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
    /// The check is skipped for a resource that has this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unless: Option<FieldPath>,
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
    /// The same words, whatever the markup, punctuation and letter case.
    Text,
    /// As `Html`, also for an editor's JSON, and whatever the hosts of the links.
    Content,
    /// A file's name or address that has the words of the expected name.
    File,
    /// The same number, date or text, or a related resource with this id. It is skipped for anything else that is no text.
    Value,
    /// The resource has the field, with whatever value.
    Shown,
}

impl Check {
    pub fn new(field: FieldPath, compare: Compare, values: &[String]) -> Self {
        let expected = match compare {
            Compare::File => values.iter().flat_map(|name| words_of_file(name)).collect(),
            _ => values.iter().map(|value| compare.reduce(value)).collect(),
        };
        Self { field, compare, expected, unless: None }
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
        let is_optional = matches!(self.compare, Compare::EqualIfShown | Compare::Value);
        self.is_waived(resource) || (is_optional && self.shown(resource).is_empty())
    }

    /// Whether the CMS has converted the field into its `unless`, so that it cannot be compared.
    pub fn is_waived(&self, resource: &impl Resource) -> bool {
        self.unless.iter().any(|field| resource.fields(field).iter().any(Field::is_present))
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

    /// A CMS may show a related resource in the place of the id that it was given.
    fn shown(&self, resource: &impl Resource) -> Vec<Field> {
        let fields = resource.fields(&self.field);
        if self.compare != Compare::Value || !fields.contains(&Field::Compound) {
            return fields;
        }
        let has_id = !resource.fields(&self.field.then(PathStep::Name("id".into()))).is_empty();
        let members = if has_id { resource.fields(&self.field.then(PathStep::Every)) } else { Vec::new() };
        members.into_iter().filter(|member| member.text().is_some()).collect()
    }

    fn first_missing(&self, resource: &impl Resource) -> Option<&String> {
        if self.is_skipped(resource) {
            return None;
        }
        let fields = self.shown(resource);
        if self.compare == Compare::Shown {
            return self.expected.first().filter(|_| fields.is_empty());
        }
        let shown: HashSet<String> =
            fields.iter().filter_map(|field| field.text()).map(|text| self.compare.reduce(text)).collect();
        if self.compare == Compare::AnyOf && self.expected.iter().any(|expected| shown.contains(expected)) {
            return None;
        }
        self.expected.iter().find(|&expected| match self.compare {
            Compare::Contains => !shown.iter().any(|text| text.contains(expected)),
            Compare::File => !shown.iter().any(|name| has_word(name, expected)),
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
            Self::Text => html::words(text).concat(),
            Self::Content => html::normalize_content(text),
            Self::Value => value::reduce(text),
            Self::Shown => return String::new(),
            Self::File => return base_name(text),
        };
        if reduced.len() > LONGEST_KEPT { format!("blake3:{}", blake3::hash(reduced.as_bytes())) } else { reduced }
    }
}

/// A CMS may join words, so only a number must stand alone: `1` is no word of `10.png`.
fn has_word(name: &str, word: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    name.match_indices(word).any(|(at, _)| {
        let continues_before = word.starts_with(is_digit) && name[..at].ends_with(is_digit);
        let continues_after = word.ends_with(is_digit) && name[at + word.len()..].starts_with(is_digit);
        !continues_before && !continues_after
    })
}

fn base_name(address: &str) -> String {
    let decoded = percent_encoding::percent_decode_str(address).decode_utf8_lossy();
    normalize(decoded.rsplit(['/', '\\']).next().unwrap_or_default()).to_lowercase()
}

/// A CMS respells accented Latin letters in many ways, and may change the extension, so neither counts.
fn words_of_file(name: &str) -> Vec<String> {
    let name = base_name(name);
    let is_kept = |letter: char| letter.is_ascii_alphanumeric() || (letter.is_alphanumeric() && letter > '\u{24f}');
    let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    stem.split(|letter| !is_kept(letter)).filter(|word| !word.is_empty()).take(16).map(str::to_owned).collect()
}
