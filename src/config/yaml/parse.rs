//! Builds the tree from the parser's events, with anchors and `<<` merges resolved.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Diagnostic, Node, Place, Scalar, Value, expand::expand};

const MAX_DEPTH: usize = 32;
/// Aliases of aliases multiply.
const MAX_NODES: usize = 200_000;

/// Mistakes that leave a usable tree go to `mistakes`; one that does not is the error.
pub fn parse(source: &str, text: &str, mistakes: &mut Vec<Diagnostic>) -> Result<Node, Diagnostic> {
    let place = Place { source: source.into(), line: Some(1), setting: String::new() };
    let events = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut builder = Builder { events, file: place.clone(), anchors: HashMap::new(), nodes: 0, mistakes };
    let mut root = Node::new(Value::Null, place.clone());
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => match builder.node(event, Place { line: Some(line), ..place.clone() }, 0)? {
                Node { value: Value::Null, .. } => {}
                node if matches!(root.value, Value::Null) => root = node,
                _ => return Err(builder.fatal(line, "a second YAML document begins here; remove the `---` above")),
            },
        }
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Place,
    /// Each anchored value, with its number of nodes.
    anchors: HashMap<usize, (Value, usize)>,
    nodes: usize,
    mistakes: &'a mut Vec<Diagnostic>,
}

impl<'a> Builder<'a> {
    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Node, Diagnostic> {
        let (line, nodes_before) = (place.line.unwrap_or(1), self.nodes);
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(self.fatal(line, "the YAML is too large or too deeply nested to be a configuration"));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => (scalar(&text, style), anchor),
            Event::SequenceStart(anchor, _) => (self.list(&place, depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(&place, depth)?, anchor),
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (value, nodes) = known.ok_or_else(|| self.fatal(line, "this alias lies inside its own anchor"))?;
                self.nodes += nodes;
                (value, 0)
            }
            _ => return Err(self.fatal(line, "the YAML ends where a value should be")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.nodes - nodes_before));
        }
        Ok(Node::new(value, place))
    }

    fn list(&mut self, place: &Place, depth: usize) -> Result<Value, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, line) => items.push(self.node(event, place.item(items.len(), line), depth + 1)?),
            }
        }
    }

    fn map(&mut self, place: &Place, depth: usize) -> Result<Value, Diagnostic> {
        let (mut members, mut merged) = (Vec::<(String, Node)>::new(), Vec::new());
        loop {
            let (name, line) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(name, ..), line) => (name.into_owned(), line),
                (_, line) => {
                    return Err(
                        self.fatal(line, "a setting's name must be plain text; put values with braces in quotes")
                    );
                }
            };
            let (event, _) = self.next()?;
            let mut node = self.node(event, place.member(&name, Some(line)), depth + 1)?;
            if name == "<<" {
                merged.append(node.items());
            } else if members.iter().any(|(other, _)| *other == name) {
                self.mistakes.push(node.mistake("it is set twice; keep one".into()));
            } else {
                members.push((name, node));
            }
        }
        for node in merged {
            let Value::Map(inherited) = node.value else {
                return Err(node.mistake("`<<` takes an alias of a map".into()));
            };
            for (name, node) in inherited {
                if members.iter().all(|(other, _)| *other != name) {
                    members.push((name, node));
                }
            }
        }
        Ok(Value::Map(members))
    }

    fn next(&mut self) -> Result<(Event<'a>, usize), Diagnostic> {
        match self.events.next() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let hint = "indent with spaces, and put values that contain braces in quotes";
                Err(self.fatal(error.marker().line(), &format!("this is not valid YAML: {}; {hint}", error.info())))
            }
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn fatal(&self, line: usize, message: &str) -> Diagnostic {
        Diagnostic { place: Place { line: Some(line), ..self.file.clone() }, value: None, message: message.to_owned() }
    }
}

fn scalar(text: &str, style: ScalarStyle) -> Value {
    if style == ScalarStyle::Plain && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        Value::Null
    } else {
        Value::Scalar(Scalar { written: text.to_owned(), expanded: expand(text) })
    }
}
