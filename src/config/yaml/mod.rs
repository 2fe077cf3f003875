//! YAML as a tree that remembers where each value came from, so that every problem can be pointed at.

mod de;
mod expand;
mod parse;

use std::{fmt, sync::Arc};

pub use de::read_all;
pub use parse::parse;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub place: Place,
    /// A problem below this node has been reported, so its own would only be an echo.
    pub has_problem: bool,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// As in the file, before `${...}` is expanded. Only this is ever shown.
    written: String,
    expanded: Result<expand::Expanded, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// A file, a preset or a flag.
    pub source: Arc<str>,
    pub line: Option<usize>,
    /// Such as `routes[0].once.wait`.
    pub setting: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    pub place: Place,
    pub value: Option<String>,
    pub message: String,
}

impl Node {
    pub fn new(value: Value, place: Place) -> Self {
        Self { value, place, has_problem: false }
    }

    /// A value from outside any file, taken as it is.
    pub fn given(source: &str, setting: &str, text: &str) -> Self {
        let scalar = Scalar { written: text.to_owned(), expanded: Ok(expand::Expanded::literal(text)) };
        Self::new(Value::Scalar(scalar), Place { source: source.into(), line: None, setting: setting.to_owned() })
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(Scalar { expanded: Ok(expanded), .. }) => Some(&expanded.text),
            _ => None,
        }
    }

    /// The member or item called `step`. A lone value counts as a list of one.
    pub fn child(&self, step: &str) -> Option<&Node> {
        match (&self.value, step.parse::<usize>()) {
            (Value::List(items), Ok(index)) => items.get(index),
            (_, Ok(0)) => Some(self),
            (Value::Map(members), _) => members.iter().find(|(name, _)| name == step).map(|(_, node)| node),
            _ => None,
        }
    }

    /// The member at a dotted path, made empty if it is not there. `None` if something else is in the way.
    pub fn entry(&mut self, path: &str) -> Option<&mut Node> {
        path.split('.').try_fold(self, |node, step| {
            if matches!(node.value, Value::Null) {
                node.value = Value::Map(Vec::new());
            }
            let Value::Map(members) = &mut node.value else { return None };
            let index = members.iter().position(|(name, _)| name == step).unwrap_or_else(|| {
                members.push((step.to_owned(), Node::new(Value::Null, node.place.member(step, node.place.line))));
                members.len() - 1
            });
            Some(&mut members[index].1)
        })
    }

    /// The items of this node, which becomes a list if it was not one.
    pub fn items(&mut self) -> &mut Vec<Node> {
        match self.value {
            Value::List(_) => {}
            Value::Null => self.value = Value::List(Vec::new()),
            _ => self.value = Value::List(vec![self.clone()]),
        }
        let Value::List(items) = &mut self.value else { unreachable!("it was just made a list") };
        items
    }

    /// A mistake at the dotted `path`, or as near to it as the file goes; `None` if it would be an echo.
    pub fn mistake_at(&self, path: &str, message: String) -> Option<Diagnostic> {
        let mut node = self;
        for step in path.split('.') {
            match node.child(step) {
                Some(child) => node = child,
                None => break,
            }
        }
        (!node.has_problem).then(|| node.mistake(message))
    }

    fn mistake(&self, message: String) -> Diagnostic {
        let setting = self.place.setting.to_lowercase();
        let is_secret =
            ["token", "secret", "password", "postgres", "headers"].iter().any(|word| setting.contains(word));
        let value = match &self.value {
            Value::Scalar(Scalar { written, .. }) if !is_secret && !written.contains('@') => Some(written.clone()),
            _ => None,
        };
        Diagnostic { place: self.place.clone(), value, message }
    }
}

impl Place {
    fn member(&self, name: &str, line: Option<usize>) -> Self {
        let dot = if self.setting.is_empty() { "" } else { "." };
        Self { source: self.source.clone(), line, setting: format!("{}{dot}{name}", self.setting) }
    }

    fn item(&self, index: usize, line: usize) -> Self {
        Self { source: self.source.clone(), line: Some(line), setting: format!("{}[{index}]", self.setting) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { source, line, setting } = &self.place;
        f.write_str(source)?;
        if let Some(line) = line {
            write!(f, ":{line}")?;
        }
        if !setting.is_empty() {
            write!(f, ": {setting}")?;
        }
        if let Some(value) = &self.value {
            write!(f, " = `{value}`")?;
        }
        write!(f, ": {}", self.message)
    }
}
