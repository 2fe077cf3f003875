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
    /// The field has this value, or one of those in `or`.
    equals: Option<Template>,
    /// The field contains this text.
    contains: Option<Template>,
    /// The field has the same letters and digits, whatever the case, accents, punctuation and percent-encoding.
    slug: Option<Template>,
    /// The field has the same words, links and images, whatever other markup the CMS adds or removes.
    html: Option<Template>,
    /// The field has the same words, whatever the markup, punctuation and letter case.
    text: Option<Template>,
    /// As `html`, also for an editor's JSON, and whatever the hosts of the links.
    content: Option<Template>,
    /// The field is the name or address of a file with the words of this name, to which the CMS may have added.
    file: Option<Template>,
    /// The field is an object that agrees with this one from the body, in every member that both have. The field `"*"` is the whole record, and is compared at every depth.
    members: Option<Template>,
    /// For the field `"*"`: the record shows each of the object's members that is text or a number, with whatever value.
    names: Option<Template>,
    /// For the field `"*"`: members that are not compared, such as those that the CMS sets itself.
    #[serde(default)]
    except: Vec<FieldPath>,
    /// With `equals`: other values that will do, such as a later state of the record.
    #[serde(default)]
    or: Vec<String>,
    /// Skips the check unless this value is present.
    #[serde(rename = "if")]
    condition: Option<Template>,
    /// Skips the check for a record that has this field, which shows that the CMS has converted the value.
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
