//! What a mutation selects of its result, kept so that a query can select the same.

use std::collections::BTreeSet;

use apollo_parser::cst::{self, CstNode};
use serde_json::{Map, Value, json};

use super::{Operation, fragment_name, text_of};

#[derive(Clone, Debug)]
pub struct Selection {
    /// The name under which the client expects the result.
    name: String,
    fields: String,
    /// Only the fragments and variables that `fields` uses, since a server refuses others.
    fragments: String,
    definitions: String,
    variables: Map<String, Value>,
}

impl Selection {
    pub(super) fn of(field: &cst::Field, operation: &Operation) -> Self {
        let (mut fragments, mut variables) = (BTreeSet::new(), BTreeSet::new());
        let mut unread: Vec<_> = field.selection_set().map(|set| set.syntax().clone()).into_iter().collect();
        while let Some(part) = unread.pop() {
            variables.extend(part.descendants().filter_map(cst::Variable::cast).map(|it| text_of(it.name())));
            for name in part.descendants().filter_map(cst::FragmentSpread::cast).map(|it| fragment_name(&it)) {
                let unseen = operation.fragments.get(&name).filter(|_| fragments.insert(name));
                unread.extend(unseen.map(|fragment| fragment.syntax().clone()));
            }
        }
        let used = variables.iter().filter_map(|name| operation.variables.definitions.get(name));
        let value = |name: &String| serde_json::from_slice(operation.variables.given.get(name)?.bytes()).ok();
        Self {
            name: text_of(field.alias().and_then(|alias| alias.name()).or(field.name())),
            fields: field.selection_set().map(|set| set.source_string()).unwrap_or_default(),
            fragments: fragments.iter().map(|name| operation.fragments[name].source_string() + "\n").collect(),
            definitions: used.map(|definition| definition.source_string() + "\n").collect(),
            variables: variables.iter().filter_map(|name| Some((name.clone(), value(name)?))).collect(),
        }
    }

    /// The body of a request that selects the same from `call`, which is a query's field with its arguments.
    pub fn query(&self, call: &str) -> String {
        let Self { name, fields, fragments, definitions, variables } = self;
        let definitions = if definitions.is_empty() { String::new() } else { format!("({definitions})") };
        json!({ "query": format!("query{definitions} {{ {name}: {call} {fields}\n}}\n{fragments}"), "variables": variables })
            .to_string()
    }
}
