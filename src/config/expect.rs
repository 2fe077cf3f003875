//! What the fields of a resource must show: the syntax of `match`, `verify`, `confirm` and `gone_if`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{pasted, serde_helpers::TextOrMap};
use crate::{document::FieldPath, ledger::Compare, template::Template};

pub type Expectations = BTreeMap<FieldPath, Expect>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "TextOrMap<String, Comparison>")]
#[schemars(with = "TextOrMap<Template, Comparison>")]
pub struct Expect {
    pub compare: Compare,
    pub value: Template,
    /// Other values that also pass.
    pub alternatives: Vec<String>,
    /// The check applies only when this value is present.
    pub condition: Option<Template>,
    pub unless: Option<FieldPath>,
    pub except: Vec<FieldPath>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Comparison {
    /// The field has this value, or one of the values in `or`.
    equals: Option<Template>,
    /// The field contains this text.
    contains: Option<Template>,
    /// The field has the same letters and digits as this value. Case, accents, punctuation and percent-encoding do not
    /// count.
    slug: Option<Template>,
    /// The field has the same words, links and images as this value. Other markup, which the CMS may add or remove,
    /// does not count.
    html: Option<Template>,
    /// The field has the same words as this value. Markup, punctuation and letter case do not count.
    text: Option<Template>,
    /// This compares as `html` does, but also reads an editor's JSON. The hosts of links do not count.
    content: Option<Template>,
    /// The field is a file's name or address that has the words of this name. The CMS may have added to the name.
    file: Option<Template>,
    /// The field is an object that agrees with this object from the body, in every member that both have. The field
    /// `"*"` stands for the whole record, and is compared at every depth.
    members: Option<Template>,
    /// For the field `"*"`, the record has a field for each member of this object that is text or a number. The values
    /// do not count.
    names: Option<Template>,
    /// For the field `"*"`, these members are not compared. List those that the CMS sets itself.
    #[serde(default)]
    except: Vec<FieldPath>,
    /// With `equals`, these values pass too, such as a later status of the record.
    #[serde(default)]
    or: Vec<String>,
    /// The check is skipped unless this value is present.
    #[serde(rename = "if")]
    condition: Option<Template>,
    /// The check is skipped for a record that has this field. Name a field which shows that the CMS has converted the
    /// value.
    unless: Option<FieldPath>,
}

impl Expect {
    /// Whether `value` names an object, each of whose members is checked.
    pub fn is_of_members(&self) -> bool {
        matches!(self.compare, Compare::EqualIfShown | Compare::Shown)
    }

    pub fn new(compare: Compare, value: Template) -> Self {
        Self { compare, value, alternatives: Vec::new(), condition: None, unless: None, except: Vec::new() }
    }
}

impl TryFrom<TextOrMap<String, Comparison>> for Expect {
    type Error = String;

    fn try_from(written: TextOrMap<String, Comparison>) -> Result<Self, String> {
        let Comparison {
            equals,
            contains,
            slug,
            html,
            text,
            content,
            file,
            members,
            names,
            except,
            or: alternatives,
            condition,
            unless,
        } = match written {
            TextOrMap::Text(text) => {
                pasted::check_template(&text)?;
                Comparison { equals: Some(text.parse()?), ..Comparison::default() }
            }
            TextOrMap::Map(comparison) => comparison,
        };
        if equals.is_none() && !alternatives.is_empty() {
            return Err("`or` goes only with `equals`".into());
        }
        if alternatives.iter().any(|text| text.parse::<Template>().is_ok_and(|it| it.sources().next().is_some())) {
            return Err("`or` takes plain text; for the first value that is present, write \"{a|b}\"".into());
        }
        let given = [
            (if alternatives.is_empty() { Compare::Equal } else { Compare::AnyOf }, equals),
            (Compare::Contains, contains),
            (Compare::Slug, slug),
            (Compare::Html, html),
            (Compare::Text, text),
            (Compare::Content, content),
            (Compare::File, file),
            (Compare::EqualIfShown, members),
            (Compare::Shown, names),
        ];
        let mut given = given.into_iter().filter_map(|(compare, value)| Some((compare, value?)));
        match (given.next(), given.next()) {
            (Some((compare, value)), None) => Ok(Self { compare, value, alternatives, condition, unless, except }),
            _ => Err("give a value in quotes, or exactly one of equals, contains, slug, html, text, content, file, members and names".into()),
        }
    }
}
