//! Writes the settings page: the prose of `outline.md`, with tables made from the settings' doc comments.
//!
//! A line `@SECTION: NAME NAME.*` in the outline becomes a table of those settings, where `*` stands for all that are
//! directly under a name. A section is a path from the top of the file, or one of `SHARED_FORMS`.

use std::fmt::Write;

use serde_json::Value;

use crate::config::schema::expanded_schema;

pub const OUTLINE: &str = include_str!("outline.md");

/// The types that many settings take. Each has one table, and those settings get this sentence.
const SHARED_FORMS: [(&str, &str); 4] = [
    ("Comparison", "See [checks](#checks)."),
    ("StatusWithFields", "See [answer rules](#answer-rules)."),
    ("Condition", "See [conditions](#conditions)."),
    ("Post", "It may also be a [POST](#queries-by-post)."),
];
/// The gate refuses a POST here, although the type allows one.
const ONLY_BY_GET: &str = "routes.once.lookup.existing.get";

struct Setting {
    path: String,
    default: String,
    meaning: String,
}

/// Fails unless the outline puts each setting in exactly one table.
pub fn write(outline: &str) -> Result<String, String> {
    let mut unplaced = all_settings(&expanded_schema());
    let mut page = String::new();
    for line in outline.lines() {
        match line.strip_prefix('@').and_then(|line| line.split_once(": ")) {
            Some((section, names)) => page += &table(section, names, &mut unplaced)?,
            None => writeln!(page, "{line}").unwrap(),
        }
    }
    let paths: Vec<_> = unplaced.iter().map(|setting| setting.path.as_str()).collect();
    if paths.is_empty() { Ok(page) } else { Err(format!("no group has {}", paths.join(", "))) }
}

fn table(section: &str, names: &str, unplaced: &mut Vec<Setting>) -> Result<String, String> {
    let mut table = String::from("| Setting | Default | Meaning |\n|---|---|---|\n");
    for pattern in names.split(' ').map(|name| join(section, name)) {
        let fits = |setting: &mut Setting| match pattern.strip_suffix('*') {
            Some(parent) => setting.path.strip_prefix(parent).is_some_and(|name| !name.contains('.')),
            None => setting.path == pattern,
        };
        let settings: Vec<_> = unplaced.extract_if(.., fits).collect();
        if settings.is_empty() {
            return Err(format!("{pattern} is no setting, or is in an earlier group"));
        }
        for Setting { path, default, meaning } in settings {
            let name = path[section.len()..].trim_start_matches('.');
            writeln!(table, "| `{name}` | {} | {} |", default.replace('|', "\\|"), meaning.replace('|', "\\|"))
                .unwrap();
        }
    }
    Ok(table)
}

fn all_settings(root: &Value) -> Vec<Setting> {
    let mut settings = settings_under(root, "", root);
    for (name, _) in SHARED_FORMS {
        settings.extend(settings_under(root, name, &root["$defs"][name]));
    }
    settings
}

fn settings_under(root: &Value, parent: &str, section: &Value) -> Vec<Setting> {
    let mut settings = Vec::new();
    for (name, schema) in section["properties"].as_object().unwrap() {
        let (path, mut forms) = (join(parent, name), forms(root, schema));
        let description = schema["description"].as_str().unwrap_or_else(|| panic!("{path} has no doc comment"));
        let mut meaning = description.replace('\n', " ") + &choices(&forms, description);
        for (shared, pointer) in SHARED_FORMS {
            if forms.contains(&&root["$defs"][shared]) && path != ONLY_BY_GET {
                write!(meaning, " {pointer}").unwrap();
            }
            forms.retain(|form| **form != root["$defs"][shared]);
        }
        // A route may hold routes, whose settings are its own.
        for inner in forms.into_iter().filter(|form| form["properties"].is_object() && *form != section) {
            settings.extend(settings_under(root, &path, inner));
        }
        let is_required = section["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let default = if is_required { "required".into() } else { default(&schema["default"]) };
        settings.push(Setting { path, default, meaning });
    }
    settings
}

fn join(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.into() } else { format!("{parent}.{name}") }
}

/// Every form that a setting, or an item in it, can take.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let referenced = schema["$ref"].as_str().and_then(|reference| root.pointer(&reference[1..]));
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten();
    let contents = [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|inner| inner.is_object());
    let inner = referenced.into_iter().chain(alternatives).chain(contents).flat_map(|inner| forms(root, inner));
    std::iter::once(schema).chain(inner).collect()
}

/// Lists a setting's choices, unless its description names them all.
fn choices(forms: &[&Value], description: &str) -> String {
    let values = forms.iter().flat_map(|form| form["enum"].as_array().into_iter().flatten().chain([&form["const"]]));
    let names: Vec<_> = values.filter_map(Value::as_str).map(|name| format!("`{name}`")).collect();
    if names.iter().all(|name| description.contains(name)) {
        String::new()
    } else {
        format!(" The choices are {}.", names.join(", "))
    }
}

fn default(value: &Value) -> String {
    match value {
        Value::Null | Value::Object(_) => String::new(),
        Value::Array(items) if items.is_empty() => String::new(),
        Value::String(text) if text.is_empty() => String::new(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{}`", other.to_string().replace('"', "").replace(',', ", ")),
    }
}
