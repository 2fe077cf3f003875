//! A document made of templates: the body of a query, of a recovered answer, or of an error.

use std::fmt;

use serde_json::{Map, Value};

use super::{Source, Template, Values};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree {
    Text(Template),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

impl Tree {
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Text(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(members) => members.iter().flat_map(|(_, member)| member.templates()).collect(),
        }
    }

    /// A member or an item whose value is absent is left out.
    pub fn render(&self, values: &impl Values) -> Option<Value> {
        Some(match self {
            Self::Text(template) => leaf(template, values)?,
            Self::List(items) => items.iter().filter_map(|item| item.render(values)).collect(),
            Self::Map(members) => {
                let member = |(name, member): &(String, Self)| Some((name.clone(), member.render(values)?));
                members.iter().filter_map(member).collect::<Map<_, _>>().into()
            }
        })
    }

    /// `None` if any value is absent. A query that lacked one would ask for something else.
    pub fn render_whole(&self, values: &impl Values) -> Option<Value> {
        self.render(values).filter(|_| self.templates().iter().all(|template| leaf(template, values).is_some()))
    }
}

/// Plain text may be a number, a boolean or null, and a lone value keeps its type. Anything else is a string.
fn leaf(template: &Template, values: &impl Values) -> Option<Value> {
    let mut lone_sources = template.sole_choice().into_iter().flat_map(|choice| choice.sources());
    if let Some(value) = lone_sources.find_map(|source| values.json(source)) {
        return Some(value);
    }
    let text = template.render(values)?;
    let is_plain = template.sources().next().is_none() || template.sources().any(Source::is_number);
    let scalar =
        serde_json::from_str(&text).ok().filter(|it: &Value| it.is_number() || it.is_boolean() || it.is_null());
    Some(scalar.filter(|_| is_plain).unwrap_or(text.into()))
}

impl fmt::Display for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(template) => write!(f, "{template}"),
            Self::List(items) => write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", ")),
            Self::Map(members) => {
                let members: Vec<_> = members.iter().map(|(name, member)| format!("{name}: {member}")).collect();
                write!(f, "{{ {} }}", members.join(", "))
            }
        }
    }
}
