//! Reads serde types from the tree.
//!
//! Scalars are text until a type asks for more, so `${THREADS}` can be a number and `token: 1234` is text.
//! A lone value counts as a list of one.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Diagnostic, Node, Value};
use crate::{config::pasted, document::FieldPath};

/// A `Template` deserializes as a newtype of this name, and so gets the text in which expanded braces are escaped.
const TEMPLATE: &str = "Template";
/// A `FieldPath` is checked here and not by its own type, since a stored one must be read whatever it holds.
const FIELD_PATH: &str = "FieldPath";

/// A `TextOrMap` asks under this name, so that its text is read as its type wants it.
pub const TEXT_OR_MAP: &str = "TextOrMap";
/// A `Tree` asks under this name for whatever the node is.
pub const TREE: &str = "Tree";

/// Reads a `T` and reports every error, although serde stops at the first: each faulty node is reported and removed,
/// and the reading starts again. `None` if the root itself cannot be read.
pub fn read_all<T: DeserializeOwned>(root: &mut Node, diagnostics: &mut Vec<Diagnostic>) -> Option<T> {
    loop {
        let ReadError { mut indices, message, missing } = match T::deserialize(&*root) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        indices.reverse();
        let removed = remove_at(root, &indices);
        let node = removed.as_ref().unwrap_or(root);
        let follows_from_another = match missing {
            Some(name) => node.removed.iter().any(|removed| removed == name),
            None => node.has_error,
        };
        if !follows_from_another {
            diagnostics.push(node.diagnostic(message));
        }
        removed.as_ref()?;
    }
}

/// Removes the node that `indices` lead to, and marks its ancestors as having an error.
fn remove_at(node: &mut Node, indices: &[usize]) -> Option<Node> {
    let (&index, rest) = indices.split_first()?;
    node.has_error = true;
    match &mut node.value {
        Value::List(items) if rest.is_empty() => Some(items.remove(index)),
        Value::Map(members) if rest.is_empty() => {
            let (name, member) = members.remove(index);
            node.removed.push(name);
            Some(member)
        }
        Value::List(items) => remove_at(&mut items[index], rest),
        Value::Map(members) => remove_at(&mut members[index].1, rest),
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ReadError {
    /// The index of each node within its parent, from the faulty node up to the root.
    indices: Vec<usize>,
    message: String,
    /// The name of the required setting, if the error is that it is missing.
    missing: Option<&'static str>,
}

impl ReadError {
    fn under(mut self, index: Option<usize>) -> Self {
        self.indices.extend(index);
        self
    }
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { indices: Vec::new(), message: message.to_string(), missing: None }
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown setting; the settings here are {}", known.join(", ")))
    }

    fn unknown_variant(_: &str, known: &'static [&'static str]) -> Self {
        Self::custom(format!("write one of {}", known.join(", ")))
    }

    fn missing_field(name: &'static str) -> Self {
        Self { missing: Some(name), ..Self::custom(format!("`{name}` is required here; add it")) }
    }
}

impl Node {
    fn expanded(&self) -> Result<&super::expand::Expanded, ReadError> {
        match &self.value {
            Value::Scalar(scalar) => scalar.expanded.as_ref().map_err(de::Error::custom),
            Value::Null => Err(de::Error::custom("it has no value; give one, or remove it")),
            Value::List(_) => Err(de::Error::custom("it is a list; give a single value")),
            Value::Map(_) => Err(de::Error::custom("it is a map; give a single value, in quotes if it has braces")),
        }
    }

    fn parsed<T: std::str::FromStr>(&self, remedy: &str) -> Result<T, ReadError> {
        self.expanded()?.text.trim().to_lowercase().parse().map_err(|_| de::Error::custom(remedy))
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
            visitor.visit_u64(self.parsed("write a whole number, 0 or more")?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.value {
            Value::Map(_) => self.deserialize_map(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_str(&self.expanded()?.text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_bool(self.parsed("write true or false")?)
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if matches!(self.value, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        match name {
            TEMPLATE => {
                let template = self.expanded()?.template.as_str();
                if let Value::Scalar(scalar) = &self.value {
                    pasted::check_template(&scalar.written).map_err(<ReadError as de::Error>::custom)?;
                }
                visitor.visit_newtype_struct(template.into_deserializer())
            }
            FIELD_PATH => {
                let path = FieldPath::from_setting(&self.expanded()?.text).map_err(<ReadError as de::Error>::custom)?;
                visitor.visit_newtype_struct(path.to_string().into_deserializer())
            }
            TREE => match self.value {
                Value::Map(_) => self.deserialize_map(visitor),
                Value::List(_) => self.deserialize_seq(visitor),
                Value::Null => visitor.visit_str("null"),
                Value::Scalar(_) => visitor.visit_str(&self.expanded()?.template),
            },
            TEXT_OR_MAP if matches!(self.value, Value::Map(_)) => self.deserialize_map(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let items: Vec<_> = match &self.value {
            Value::List(items) => items.iter().enumerate().map(|(index, item)| (Some(index), item)).collect(),
            Value::Null => Vec::new(),
            _ => vec![(None, self)],
        };
        visitor.visit_seq(ListReader(items.into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &self.value {
            Value::Map(members) => visitor.visit_map(MapReader { members, next: 0 }),
            Value::Null => visitor.visit_map(MapReader { members: &[], next: 0 }),
            _ => Err(de::Error::custom("it takes settings of its own; write them as `{ name: value }`")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value, ReadError> {
        if matches!(self.value, Value::Scalar(_) | Value::List(_)) {
            return Err(de::Error::custom(format!("write it as a map of these settings: {}", known.join(", "))));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_enum(self.expanded()?.text.as_str().into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct ListReader<'a>(std::vec::IntoIter<(Option<usize>, &'a Node)>);

impl<'de> de::SeqAccess<'de> for ListReader<'_> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        self.0.next().map(|(index, item)| seed.deserialize(item).map_err(|error| error.under(index))).transpose()
    }
}

struct MapReader<'a> {
    members: &'a [(String, Node)],
    next: usize,
}

impl<'de> de::MapAccess<'de> for MapReader<'_> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        let Some((name, _)) = self.members.get(self.next) else { return Ok(None) };
        seed.deserialize(&Node::literal("", "", name)).map(Some).map_err(|error| error.under(Some(self.next)))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        let index = self.next;
        self.next += 1;
        seed.deserialize(&self.members[index].1).map_err(|error| error.under(Some(index)))
    }
}
