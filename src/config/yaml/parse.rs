//! Builds the tree from the parser's events, with anchors and `<<` merges resolved.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{Diagnostic, Node, Position, Scalar, Value};

const MAX_DEPTH: usize = 32;
/// Aliases of aliases multiply, so a short file could otherwise fill the memory.
const MAX_NODES: usize = 200_000;

/// Errors that leave a usable tree are added to `diagnostics`. Any other error is returned.
pub fn parse(input: &str, text: &str, diagnostics: &mut Vec<Diagnostic>) -> Result<Node, Diagnostic> {
    let position = Position { input: input.into(), line: Some(1), setting: String::new() };
    let events = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut builder = TreeBuilder { events, file: position.clone(), anchors: HashMap::new(), nodes: 0, diagnostics };
    let mut root = Node::new(Value::Null, position.clone());
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, line) => match builder.node(event, Position { line: Some(line), ..position.clone() }, 0)? {
                Node { value: Value::Null, .. } => {}
                node if matches!(root.value, Value::Null) => root = node,
                _ => return Err(builder.fatal(line, "a second YAML document begins here; remove the `---` above")),
            },
        }
    }
}

struct TreeBuilder<'a> {
    events: Parser<'a, StrInput<'a>>,
    file: Position,
    /// Each anchored value, with its number of nodes.
    anchors: HashMap<usize, (Value, usize)>,
    nodes: usize,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl<'a> TreeBuilder<'a> {
    fn node(&mut self, event: Event<'a>, position: Position, depth: usize) -> Result<Node, Diagnostic> {
        let (line, nodes_before) = (position.line.unwrap_or(1), self.nodes);
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(self.fatal(line, "the YAML is too large or too deeply nested to be a configuration"));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => (scalar(&text, style), anchor),
            Event::SequenceStart(anchor, _) => (self.list(&position, depth)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(&position, depth)?, anchor),
            Event::Alias(anchor) => {
                let anchored = self.anchors.get(&anchor).cloned();
                let (value, nodes) =
                    anchored.ok_or_else(|| self.fatal(line, "this alias lies inside its own anchor"))?;
                self.nodes += nodes;
                (value, 0)
            }
            _ => return Err(self.fatal(line, "the YAML ends where a value should be")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (value.clone(), self.nodes - nodes_before));
        }
        Ok(Node::new(value, position))
    }

    fn list(&mut self, position: &Position, depth: usize) -> Result<Value, Diagnostic> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, line) => items.push(self.node(event, position.item(items.len(), line), depth + 1)?),
            }
        }
    }

    fn map(&mut self, position: &Position, depth: usize) -> Result<Value, Diagnostic> {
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
            let mut node = self.node(event, position.member(&name, Some(line)), depth + 1)?;
            if name == "<<" {
                merged.append(node.items());
            } else if members.iter().any(|(other, _)| *other == name) {
                self.diagnostics.push(node.diagnostic("it is set twice; keep one"));
            } else {
                members.push((name, node));
            }
        }
        for node in merged {
            let Value::Map(inherited) = node.value else {
                return Err(node.diagnostic("`<<` takes an alias of a map"));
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
        Node::new(Value::Null, Position { line: Some(line), ..self.file.clone() }).diagnostic(message)
    }
}

fn scalar(text: &str, style: ScalarStyle) -> Value {
    if style == ScalarStyle::Plain && matches!(text, "" | "~" | "null" | "Null" | "NULL") {
        Value::Null
    } else {
        Value::Scalar(Scalar::new(text.to_owned()))
    }
}
