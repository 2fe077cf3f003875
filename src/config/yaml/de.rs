//! Reads serde types from the tree.
//!
//! Scalars are text until a type asks for more, so `${THREADS}` can be a number and `token: 1234` is text.
//! A lone value counts as a list of one.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Diagnostic, Node, Value};

/// The newtype name under which a template asks for its text.
const TEMPLATE: &str = "Template";

/// serde stops at the first error. This notes it, cuts the node out and starts again, until the rest reads.
pub fn read_all<T: DeserializeOwned>(root: &mut Node, mistakes: &mut Vec<Diagnostic>) -> Option<T> {
    let mut was_cut = Vec::new();
    loop {
        let Error { mut trail, message, missing } = match T::deserialize(&*root) {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        trail.reverse();
        let cut = cut_out(root, &trail);
        let node = cut.as_ref().unwrap_or(root);
        let is_echo = missing.map_or(node.has_problem, |name| was_cut.contains(&node.place.member(name, None).setting));
        mistakes.extend((!is_echo).then(|| node.mistake(message)));
        was_cut.push(node.place.setting.clone());
        cut?;
    }
}

fn cut_out(node: &mut Node, trail: &[usize]) -> Option<Node> {
    let (&index, rest) = trail.split_first()?;
    node.has_problem = true;
    match &mut node.value {
        Value::List(items) if rest.is_empty() => Some(items.remove(index)),
        Value::Map(members) if rest.is_empty() => Some(members.remove(index).1),
        Value::List(items) => cut_out(&mut items[index], rest),
        Value::Map(members) => cut_out(&mut members[index].1, rest),
        _ => None,
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The way from the faulty node up to the root.
    trail: Vec<usize>,
    message: String,
    /// The required setting that is not there, if that is the fault.
    missing: Option<&'static str>,
}

impl Error {
    fn under(mut self, index: Option<usize>) -> Self {
        self.trail.extend(index);
        self
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { trail: Vec::new(), message: message.to_string(), missing: None }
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
    fn expanded(&self) -> Result<&super::expand::Expanded, Error> {
        match &self.value {
            Value::Scalar(scalar) => scalar.expanded.as_ref().map_err(de::Error::custom),
            Value::Null => Err(de::Error::custom("it has no value; give one, or remove it")),
            Value::List(_) => Err(de::Error::custom("it is a list; give a single value")),
            Value::Map(_) => Err(de::Error::custom("it is a map; give a single value, in quotes if it has braces")),
        }
    }

    fn parsed<T: std::str::FromStr>(&self, remedy: &str) -> Result<T, Error> {
        self.expanded()?.text.trim().to_lowercase().parse().map_err(|_| de::Error::custom(remedy))
    }
}

macro_rules! whole_numbers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.visit_u64(self.parsed("write a whole number, 0 or more")?)
        }
    )*};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Map(_) => self.deserialize_map(visitor),
            _ => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(&self.expanded()?.text)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.parsed("write true or false")?)
    }

    whole_numbers!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self.value, Value::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        if name == TEMPLATE {
            visitor.visit_newtype_struct(self.expanded()?.template.as_str().into_deserializer())
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items: Vec<_> = match &self.value {
            Value::List(items) => items.iter().enumerate().map(|(index, item)| (Some(index), item)).collect(),
            Value::Null => Vec::new(),
            _ => vec![(None, self)],
        };
        visitor.visit_seq(Items(items.into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            Value::Map(members) => visitor.visit_map(Members { members, next: 0 }),
            Value::Null => visitor.visit_map(Members { members: &[], next: 0 }),
            _ => Err(de::Error::custom("it takes settings of its own; write them as `{ name: value }`")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value, Error> {
        if matches!(self.value, Value::Scalar(_) | Value::List(_)) {
            return Err(de::Error::custom(format!("write it as a map of these settings: {}", known.join(", "))));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        visitor.visit_enum(self.expanded()?.text.as_str().into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::vec::IntoIter<(Option<usize>, &'a Node)>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|(index, item)| seed.deserialize(item).map_err(|error| error.under(index))).transpose()
    }
}

struct Members<'a> {
    members: &'a [(String, Node)],
    next: usize,
}

impl<'de> de::MapAccess<'de> for Members<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((name, _)) = self.members.get(self.next) else { return Ok(None) };
        seed.deserialize(name.as_str().into_deserializer())
            .map(Some)
            .map_err(|error: Error| error.under(Some(self.next)))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let index = self.next;
        self.next += 1;
        seed.deserialize(&self.members[index].1).map_err(|error| error.under(Some(index)))
    }
}
