//! Dotted paths into a document, such as `posts.0.slug` or `languages.*.code`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "DottedText", into = "String")]
pub struct FieldPath(Vec<PathStep>);

/// The reader of configuration files recognises this name, and passes the text through `FieldPath::from_setting`.
#[derive(Deserialize)]
#[serde(rename = "FieldPath")]
struct DottedText(String);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum PathStep {
    /// A member's name, or an index into a list.
    Name(String),
    /// `*`: every item of a list, or every value of an object.
    Every,
    /// `~`: the names of an object's members.
    Names,
}

impl PathStep {
    /// `None` for a wildcard.
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }

    pub(super) fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Name(wanted) => wanted.as_bytes() == name,
            Self::Every | Self::Names => true,
        }
    }
}

impl FieldPath {
    /// Reads a path that a person wrote, and refuses the syntax of other tools, which would name a field that is never
    /// there. A name in double quotes is taken as it stands.
    pub fn from_setting(text: &str) -> Result<Self, String> {
        let mut path: Self = text.parse()?;
        let last = path.0.len() - 1;
        for (index, step) in path.0.iter_mut().enumerate() {
            let PathStep::Name(name) = step else { continue };
            if let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                *name = quoted.to_owned();
            } else if let Some(remedy) = remedy_for(name, index == last) {
                return Err(format!("{remedy}; if a field is really called `{name}`, put that name in double quotes"));
            }
        }
        Ok(path)
    }

    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// Whether the path can lead to several values.
    pub fn is_plural(&self) -> bool {
        self.0.iter().any(|step| !matches!(step, PathStep::Name(_)))
    }

    /// The path `*`, which as the field of a check stands for the whole resource.
    pub fn is_whole(&self) -> bool {
        self.0 == [PathStep::Every]
    }

    pub fn last_name(&self) -> Option<&str> {
        self.0.last()?.name()
    }

    pub fn first_steps(&self, count: usize) -> Self {
        Self(self.0.iter().take(count).cloned().collect())
    }

    pub fn join(&self, inner: &Self) -> Self {
        Self([&self.0[..], &inner.0].concat())
    }

    /// This path with `step` appended.
    pub fn then(&self, step: PathStep) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

/// The names of a form's fields can be whole sentences, such as `Your name (required) *`, and those must pass.
fn remedy_for(name: &str, is_last: bool) -> Option<&'static str> {
    let is_one_word = !name.contains(' ');
    let before_root = ["body", "query", "param", "header"].iter().find_map(|root| name.strip_suffix(root));
    let joins_values = !is_last
        && before_root.is_some_and(|text| {
            text.trim_end().ends_with([',', '&', '+', '?']) || text.ends_with(" or ") || text.ends_with(" and ")
        });
    if joins_values {
        Some("write `a|b` for the first that is present, and list or brace each value to have both")
    } else if name.contains(['[', ']']) || name == "$" || name.starts_with(['/', '"', '\'']) || name.contains("->") {
        Some("write the path with dots alone, as in posts.0.slug, or tags.*.name for every item")
    } else if name.contains(['=', '<', '>']) || name.contains(": ") {
        Some("a field's value cannot be tested here, so name the field alone")
    } else if name.contains(['{', '}']) {
        Some("write the field's name without braces")
    } else if name.contains('*') && is_one_word {
        Some("`*` stands for one whole name, as in tags.*.name")
    } else if name.ends_with("()")
        || name.contains("??")
        || name.contains(":-")
        || (name.ends_with('?') && !is_last && is_one_word)
    {
        Some("a path has no functions or operators; for a default, write {body.a|'text'}")
    } else if name.starts_with('-') && name.parse::<i64>().is_ok() {
        Some("items are counted from 0, and only forwards")
    } else {
        None
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let step = |step| match step {
            "" => Err(format!("`{text}` has an empty step; write a field such as `posts.0.slug`")),
            "*" => Ok(PathStep::Every),
            "~" => Ok(PathStep::Names),
            name => Ok(PathStep::Name(name.to_owned())),
        };
        text.split('.').map(step).collect::<Result<_, _>>().map(Self)
    }
}

impl TryFrom<DottedText> for FieldPath {
    type Error = String;

    fn try_from(text: DottedText) -> Result<Self, String> {
        text.0.parse()
    }
}

impl From<FieldPath> for String {
    fn from(path: FieldPath) -> Self {
        path.to_string()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = self.0.iter().map(|step| match step {
            PathStep::Name(name) => name.as_str(),
            PathStep::Every => "*",
            PathStep::Names => "~",
        });
        f.write_str(&steps.collect::<Vec<_>>().join("."))
    }
}
