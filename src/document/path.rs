//! Dotted paths into a document, such as `posts.0.slug` or `languages.*.code`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FieldPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Step {
    /// A member's name, or an index into a list.
    Name(String),
    /// `*`: every item of a list, or every value of an object.
    Every,
    /// `~`: the names of an object's members.
    Names,
}

impl Step {
    pub(super) fn admits(&self, name: &[u8]) -> bool {
        match self {
            Self::Name(own) => own.as_bytes() == name,
            Self::Every | Self::Names => true,
        }
    }
}

impl FieldPath {
    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// Whether the path can lead to several values.
    pub fn is_plural(&self) -> bool {
        self.0.iter().any(|step| !matches!(step, Step::Name(_)))
    }

    pub fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let step = |step| match step {
            "" => Err(format!("`{text}` has an empty step; write a field such as `posts.0.slug`")),
            "*" => Ok(Step::Every),
            "~" => Ok(Step::Names),
            name => Ok(Step::Name(name.to_owned())),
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
            Step::Name(name) => name.as_str(),
            Step::Every => "*",
            Step::Names => "~",
        });
        f.write_str(&steps.collect::<Vec<_>>().join("."))
    }
}
