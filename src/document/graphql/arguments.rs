//! Writes a field's arguments as JSON, so that it makes no difference which of them came in variables.

use std::{cell::Cell, collections::HashMap};

use apollo_parser::cst::{self, CstNode};
use serde_json::json;

use super::{GraphQlError, invalid, text_of};
use crate::document::Json;

/// A small request could otherwise name one large variable many thousand times.
const MOST_REPEATED_BYTES: usize = 1 << 20;

pub struct Variables {
    pub given: HashMap<String, Json>,
    pub definitions: HashMap<String, cst::VariableDefinition>,
    bytes_left: Cell<usize>,
}

impl Variables {
    /// Some clients send `given` as JSON within a string.
    pub fn new(operation: &cst::OperationDefinition, given: Option<Json>) -> Self {
        let given = given.and_then(|given| given.field().json().or(Some(given)));
        let definitions = operation.variable_definitions().into_iter().flat_map(|all| all.variable_definitions());
        Self {
            bytes_left: (given.as_ref().map_or(0, |given| given.bytes().len()) + MOST_REPEATED_BYTES).into(),
            given: given.iter().flat_map(Json::children).collect(),
            definitions: definitions.map(|it| (text_of(it.variable().and_then(|name| name.name())), it)).collect(),
        }
    }

    pub fn write_arguments(&self, arguments: Option<cst::Arguments>) -> Result<String, GraphQlError> {
        self.write_object(arguments.iter().flat_map(cst::Arguments::arguments).map(|it| (it.name(), it.value())))
    }

    /// Whether `@skip` or `@include` is sure to leave a selection out.
    pub fn skips(&self, directives: Option<cst::Directives>) -> bool {
        directives.iter().flat_map(cst::Directives::directives).any(|directive| {
            let arguments = self.write_arguments(directive.arguments()).unwrap_or_default();
            matches!(
                (&*text_of(directive.name()), &*arguments),
                ("skip", r#"{"if":true}"#) | ("include", r#"{"if":false}"#)
            )
        })
    }

    fn write_object(
        &self,
        members: impl Iterator<Item = (Option<cst::Name>, Option<cst::Value>)>,
    ) -> Result<String, GraphQlError> {
        let mut written = Vec::new();
        for (name, value) in members {
            written.extend(self.write(value)?.map(|value| format!("{}:{value}", json!(text_of(name)))));
        }
        Ok(format!("{{{}}}", written.join(",")))
    }

    /// `None` for a variable that has no value.
    fn write(&self, value: Option<cst::Value>) -> Result<Option<String>, GraphQlError> {
        let Some(value) = value else { return Ok(None) };
        Ok(Some(match value {
            cst::Value::Variable(variable) => return self.write_variable(&text_of(variable.name())),
            cst::Value::StringValue(text) => json!(String::from(text)).to_string(),
            cst::Value::EnumValue(name) => json!(text_of(name.name())).to_string(),
            cst::Value::ObjectValue(object) => {
                self.write_object(object.object_fields().map(|it| (it.name(), it.value())))?
            }
            cst::Value::ListValue(list) => {
                let items = list.values().map(|item| Ok(self.write(Some(item))?.unwrap_or("null".into())));
                format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(","))
            }
            scalar => scalar.syntax().first_token().map(|token| token.text().to_owned()).unwrap_or_default(),
        }))
    }

    fn write_variable(&self, name: &str) -> Result<Option<String>, GraphQlError> {
        let (given, definition) = (self.given.get(name), self.definitions.get(name));
        let size = given.map(|it| it.bytes().len()).or(definition.map(|it| it.syntax().text_range().len().into()));
        let left = self.bytes_left.get().checked_sub(size.unwrap_or(0));
        self.bytes_left.set(left.ok_or_else(|| invalid("it repeats a large variable too often"))?);
        match given {
            Some(value) => Ok(Some(String::from_utf8_lossy(value.bytes()).into_owned())),
            None => self.write(definition.and_then(default_of)),
        }
    }
}

/// A default that names a variable is not valid, and might name itself.
fn default_of(definition: &cst::VariableDefinition) -> Option<cst::Value> {
    let value = definition.default_value()?.value()?;
    value.syntax().descendants().all(|node| !cst::Variable::can_cast(node.kind())).then_some(value)
}
