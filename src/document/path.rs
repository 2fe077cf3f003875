//! Dotted paths into a document, such as `posts.0.slug` or `languages.*.code`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(Vec<PathStep>);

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
    pub(super) fn matches(&self, name: &[u8]) -> bool {
        match self {
            Self::Name(wanted) => wanted.as_bytes() == name,
            Self::Every | Self::Names => true,
        }
    }
}

impl FieldPath {
    pub fn steps(&self) -> &[PathStep] {
        &self.0
    }

    /// Whether the path can lead to several values.
    pub fn is_plural(&self) -> bool {
        self.0.iter().any(|step| !matches!(step, PathStep::Name(_)))
    }

    /// This path with `step` appended.
    pub fn then(&self, step: PathStep) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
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

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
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
