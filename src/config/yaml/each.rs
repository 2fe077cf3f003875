//! `${each}` and `${each.NAME}`, which stand for an item of `for_each` or for one of the item's members.

use std::sync::LazyLock;

use regex::Regex;

use super::{Node, Scalar, Value};

/// The first alternative takes `$${`, so that an escaped placeholder stays as it is.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$\{|\$\{each(?:\.([^}]*))?\}").expect("the expression is valid"));

impl Node {
    /// A copy of this node with `item`, the list's item number `repetition`, in place of each placeholder.
    pub fn repeat_for(&self, item: &Node, repetition: usize) -> Node {
        let value = match &self.value {
            Value::Null => Value::Null,
            Value::Scalar(scalar) => fill_value(scalar, item),
            Value::List(items) => Value::List(items.iter().map(|node| node.repeat_for(item, repetition)).collect()),
            Value::Map(members) => Value::Map(
                members.iter().map(|(name, node)| fill_member(name, node.repeat_for(item, repetition), item)).collect(),
            ),
        };
        Node { repetition, ..Node::new(value, self.position.clone()) }
    }
}

fn fill_member(name: &str, node: Node, item: &Node) -> (String, Node) {
    match fill_text(name, item) {
        Ok(name) => (name, node),
        Err(message) => (name.to_owned(), Node { value: invalid(name, message), ..node }),
    }
}

/// A placeholder that is the whole value may stand for a list, a map or null too.
fn fill_value(scalar: &Scalar, item: &Node) -> Value {
    let text = &scalar.written;
    let filled = match PLACEHOLDER.captures(text) {
        None => return Value::Scalar(scalar.clone()),
        Some(found) if found[0] == *text && text != "$${" => select(item, &found).map(|node| node.value.clone()),
        Some(_) => fill_text(text, item).map(|text| Value::Scalar(Scalar::new(text))),
    };
    filled.unwrap_or_else(|message| invalid(text, message))
}

fn fill_text(text: &str, item: &Node) -> Result<String, String> {
    let (mut filled, mut copied) = (String::new(), 0);
    for found in PLACEHOLDER.captures_iter(text).filter(|found| &found[0] != "$${") {
        let Value::Scalar(scalar) = &select(item, &found)?.value else {
            return Err(format!("`{}` stands inside text, so it must be text in every item of `for_each`", &found[0]));
        };
        let placeholder = found.get_match();
        filled += &text[copied..placeholder.start()];
        filled += &scalar.written;
        copied = placeholder.end();
    }
    Ok(filled + &text[copied..])
}

/// The item itself, or the member of it that the placeholder names.
fn select<'a>(item: &'a Node, placeholder: &regex::Captures) -> Result<&'a Node, String> {
    let Some(name) = placeholder.get(1).map(|name| name.as_str()) else { return Ok(item) };
    item.child(name).ok_or_else(|| format!("an item of `for_each` has no `{name}`; give it to every item"))
}

/// A value that reports `message` when it is read.
fn invalid(written: &str, message: String) -> Value {
    Value::Scalar(Scalar { written: written.to_owned(), expanded: Err(message) })
}
