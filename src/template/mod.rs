//! The `{body.alias}` language: text with values in braces, and `{a|b}` for the first that is present.

mod source;
mod spelling;
#[cfg(test)]
mod tests;
mod tree;

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
pub use source::{Known, Source, Values, header_fields};
use spelling::Spelling;
pub use tree::Tree;

use crate::document::{Field, normalize};

const ALL_BUT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const NEVER_IN_A_TARGET: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(Vec<TemplatePart>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum TemplatePart {
    Text(String),
    Value(Choice),
}

/// Alternatives, written `a|b`. The first one that is present gives the value. Spellings may follow, as in `a|b:kebab`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice(Vec<Source>, Vec<Spelling>);

/// Why a value cannot be part of a key.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyFault {
    #[error("`{0}` is given twice with different values; give it once")]
    Conflict(String),
    #[error("`{0}` is not valid Unicode; send it as UTF-8")]
    Garbled(String),
    #[error("`{0}` is an object or a list; it must be text or a number")]
    Compound(String),
}

impl Template {
    /// Parses a template that is written in the program itself, and so is known to be valid.
    pub fn built_in(text: &str) -> Self {
        text.parse().expect("built-in templates are valid")
    }

    pub fn first_of(sources: Vec<Source>) -> Self {
        Self(vec![TemplatePart::Value(Choice(sources, Vec::new()))])
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.choices().flat_map(|choice| &choice.0)
    }

    /// The one value that this template consists of, if there is nothing else in it.
    pub fn sole_choice(&self) -> Option<&Choice> {
        match &self.0[..] {
            [TemplatePart::Value(choice)] => Some(choice),
            _ => None,
        }
    }

    /// The plain text without its braces, and with `{}` in the place of each value.
    pub fn outline(&self) -> String {
        let outline = |part: &TemplatePart| match part {
            TemplatePart::Text(text) => text.replace(['{', '}'], ""),
            TemplatePart::Value(_) => "{}".into(),
        };
        self.0.iter().map(outline).collect()
    }

    /// The template's text with its values filled in, or `None` if a value is absent.
    pub fn render(&self, values: &impl Values) -> Option<String> {
        let render = |part: &TemplatePart| match part {
            TemplatePart::Text(text) => Some(text.clone()),
            TemplatePart::Value(choice) => choice.texts(values).pop(),
        };
        self.0.iter().map(render).collect()
    }

    /// One text for each value that a `*` leads to.
    pub fn render_each(&self, values: &impl Values) -> Vec<String> {
        match self.sole_choice() {
            Some(choice) if choice.0.iter().any(Source::is_plural) => choice.texts(values),
            _ => self.render(values).into_iter().collect(),
        }
    }

    /// A path and query, with the values percent-encoded. `None` if a value is absent or cannot be made safe.
    pub fn render_target(&self, values: &impl Values) -> Option<String> {
        let mut target = String::new();
        for part in &self.0 {
            match part {
                TemplatePart::Text(text) => target.extend(utf8_percent_encode(text, NEVER_IN_A_TARGET)),
                // An absent `{a|''}` renders as nothing. In the path, the slash before it is dropped too.
                TemplatePart::Value(choice) if choice.is_optional() && !choice.is_present(values) => {
                    if target.ends_with('/') && !target.contains('?') {
                        target.pop();
                    }
                }
                TemplatePart::Value(choice) => {
                    let value = choice.texts(values).pop()?;
                    // A server resolves a `.` or `..` segment even when it is percent-encoded.
                    if !target.contains('?') && matches!(value.as_str(), "." | "..") {
                        return None;
                    }
                    target.extend(utf8_percent_encode(&value, ALL_BUT_UNRESERVED));
                }
            }
        }
        Some(if target.starts_with('/') { target } else { format!("/{target}") })
    }

    /// The pieces that go into a key, normalised, with `None` for each value that is absent.
    /// They stay apart, so that `{a}-{b}` tells (`x-y`, `z`) from (`x`, `y-z`).
    pub fn key_pieces(&self, values: &impl Values) -> Result<Vec<Piece>, KeyFault> {
        let piece = |part: &TemplatePart| match part {
            TemplatePart::Text(text) => Ok(Piece::Text(text.clone())),
            TemplatePart::Value(choice) => choice.key_text(values).map(Piece::Value),
        };
        self.0.iter().map(piece).collect()
    }

    fn choices(&self) -> impl Iterator<Item = &Choice> {
        self.0.iter().filter_map(|part| match part {
            TemplatePart::Value(choice) => Some(choice),
            TemplatePart::Text(_) => None,
        })
    }
}

/// One part of a template, as it goes into a key.
#[derive(Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Value(Option<String>),
}

impl Piece {
    pub fn into_text(self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text),
            Self::Value(text) => text,
        }
    }
}

impl Choice {
    pub fn sources(&self) -> &[Source] {
        &self.0
    }

    pub fn is_present(&self, values: &impl Values) -> bool {
        self.0.iter().any(|source| fields(source, values).iter().any(Field::is_present))
    }

    /// The first alternative that has a text.
    pub fn source_in(&self, values: &impl Values) -> Option<&Source> {
        self.0.iter().find(|source| fields(source, values).iter().any(|field| field.text().is_some()))
    }

    fn respell(&self, text: &str) -> String {
        self.1.iter().fold(text.to_owned(), |text, spelling| spelling.apply(&text))
    }

    /// Whether the last alternative is `''`.
    fn is_optional(&self) -> bool {
        matches!(self.0.last(), Some(Source::Literal(text)) if text.is_empty())
    }

    /// The texts of the first alternative that has any. Where one text is needed, take the last, as a CMS's parser does.
    pub fn texts(&self, values: &impl Values) -> Vec<String> {
        let texts = |source| {
            fields(source, values).iter().filter_map(Field::text).map(|text| self.respell(text)).collect::<Vec<_>>()
        };
        self.0.iter().map(texts).find(|texts| !texts.is_empty()).unwrap_or_default()
    }

    /// The normalised text of the first alternative that has one. An object or a list is an error only if none has.
    fn key_text(&self, values: &impl Values) -> Result<Option<String>, KeyFault> {
        let mut compound = None;
        for source in &self.0 {
            let given = fields(source, values);
            let mut texts = given.iter().map(|field| field.text().map(|text| normalize(&self.respell(text))));
            let first = texts.next().flatten();
            if texts.any(|other| other != first) {
                return Err(KeyFault::Conflict(source.to_string()));
            }
            match given.first() {
                Some(Field::Garbled(_)) => return Err(KeyFault::Garbled(source.to_string())),
                Some(Field::Compound) => compound = Some(KeyFault::Compound(source.to_string())),
                _ => {}
            }
            if first.is_some() {
                return Ok(first);
            }
        }
        compound.map_or(Ok(None), Err)
    }
}

fn fields(source: &Source, values: &impl Values) -> Vec<Field> {
    match source {
        Source::Literal(text) => vec![Field::Text(text.clone())],
        _ => values.get(source),
    }
}

impl From<Source> for Template {
    fn from(source: Source) -> Self {
        Self::first_of(vec![source])
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        while let Some(next) = rest.chars().next() {
            let mut taken = next.len_utf8();
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push(next);
                taken = 2;
            } else if next == '{' {
                taken = 1 + rest.find('}').ok_or("a `{` is never closed; close it, or write `{{` for a plain brace")?;
                let inner = &rest[1..taken - 1];
                // Some APIs write lists as `{id,name}`. Only a literal can hold a comma, so such braces are plain text.
                if inner.contains(',') && !inner.contains('\'') {
                    text.push_str(&rest[..taken]);
                } else {
                    if !text.is_empty() {
                        parts.push(TemplatePart::Text(std::mem::take(&mut text)));
                    }
                    parts.push(TemplatePart::Value(inner.parse()?));
                }
            } else {
                text.push(next);
            }
            rest = &rest[taken..];
        }
        if !text.is_empty() {
            parts.push(TemplatePart::Text(text));
        }
        Ok(Self(parts))
    }
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, spellings) = Spelling::split(text);
        let alternatives: Vec<_> = text.split('|').map(Source::parse_all).collect::<Result<_, _>>()?;
        Ok(Self(alternatives.concat(), spellings))
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            TemplatePart::Text(text) => f.write_str(&escape_braces(text)),
            TemplatePart::Value(choice) => write!(f, "{{{choice}}}"),
        })
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Source::to_string).collect::<Vec<_>>().join("|"))?;
        self.1.iter().try_for_each(|spelling| f.write_str(spelling.suffix()))
    }
}

/// Writes `text` as a template that renders to `text`.
pub fn escape_braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}
