//! The JSON Schema of a configuration file, for editors.

use serde_json::{Value, json};

use super::Config;

/// The schema of the settings once their shorthands are expanded.
pub fn expanded_schema() -> Value {
    schemars::schema_for!(Config).into()
}

/// The schema of a file as it may be written, with shorthands.
pub fn schema() -> Value {
    let mut schema = expanded_schema();
    // A route's definitions are the ones that no top-level setting refers to directly.
    let top_level: Vec<Value> =
        members(&mut schema["properties"]).map(|(_, setting)| setting["$ref"].clone()).collect();
    for (name, definition) in members(&mut schema["$defs"]) {
        if !top_level.contains(&json!(format!("#/$defs/{name}"))) {
            allow_shorthands(definition);
        }
    }
    schema
}

fn allow_shorthands(definition: &mut Value) {
    let Value::Object(definition) = definition else { return };
    // A route that extends or adjusts another inherits what is required.
    definition.shift_remove("required");
    for (_, setting) in definition.get_mut("properties").into_iter().flat_map(members) {
        // A null removes an inherited entry.
        if let Some(entry) = setting.get_mut("additionalProperties") {
            *entry = json!({ "anyOf": [entry.take(), { "type": "null" }] });
        }
        // A placeholder may stand for a value of any type.
        let description = setting.as_object_mut().and_then(|setting| setting.shift_remove("description"));
        let placeholder = json!({ "type": "string", "pattern": r"^\$\{.+\}$" });
        *setting =
            json!({ "description": description.unwrap_or_else(|| "".into()), "anyOf": [setting.take(), placeholder] });
    }
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}
