//! Keeps `docs/settings.md` in step with the types, and the docs' examples in step with the reader.

use std::{collections::VecDeque, fmt::Write, path::Path};

use serde_json::Value;

use super::{ConfigLoader, schema::expanded_schema};

const HEADING: &str =
    "# Settings\n\nGenerated from the configuration's types. [Configuration](configuration.md) explains the syntax.\n";

#[test]
fn the_reference_is_current() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/settings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, reference()).unwrap();
    }
    let is_current = std::fs::read_to_string(file).unwrap() == reference();
    assert!(is_current, "docs/settings.md is stale; run UPDATE_DOCS=1 cargo test --lib reference");
}

#[test]
fn whole_configurations_in_the_docs_are_valid() {
    let docs = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs")).unwrap();
    let pages: Vec<_> = docs.filter_map(|entry| std::fs::read_to_string(entry.unwrap().path()).ok()).collect();
    let blocks =
        pages.iter().flat_map(|page| page.split("```yaml\n").skip(1)).filter_map(|rest| rest.split("```").next());
    let examples: Vec<_> = blocks.filter(|block| block.starts_with("upstream:")).collect();
    assert!(examples.len() >= 2);
    let variable = regex::Regex::new(r"\$\{([A-Z_]+|file:[^}]*)\}").unwrap();
    for example in examples {
        if let Err(error) = ConfigLoader::default().load_text("example", &variable.replace_all(example, "bWFkZS11cA=="))
        {
            panic!("{error}\n{example}");
        }
    }
}

/// One table for each group of settings, under the path at which it first appears.
fn reference() -> String {
    let root = expanded_schema();
    let mut page = HEADING.to_owned();
    let (mut queue, mut seen) = (VecDeque::from([(String::new(), &root)]), Vec::<(String, &Value)>::new());
    while let Some((path, group)) = queue.pop_front() {
        let title = if path.is_empty() { "Top level".to_owned() } else { format!("`{path}`") };
        write!(page, "\n## {title}\n\n| Setting | Default | Meaning |\n|---|---|---|\n").unwrap();
        let mut nested = Vec::new();
        for (name, setting) in group["properties"].as_object().unwrap() {
            let forms = forms(&root, setting);
            let is_required =
                group["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into()));
            let default = if is_required { "required".into() } else { default(&setting["default"]) };
            let meaning = setting["description"].as_str().unwrap_or_else(|| panic!("{path}.{name} has no doc comment"));
            let mut row = format!("{}{}", meaning.replace('\n', " "), choices(&forms));
            for form in forms.into_iter().filter(|form| form["properties"].is_object()) {
                let own = format!("{path}.{name}").trim_start_matches('.').to_owned();
                match seen.iter().find(|(_, known)| *known == form) {
                    Some((first, _)) if *first == own => {}
                    Some((first, _)) => {
                        write!(row, " It takes what [`{first}`](#{}) does.", first.replace('.', "")).unwrap()
                    }
                    None => {
                        seen.push((own.clone(), form));
                        nested.push((own, form));
                    }
                }
            }
            writeln!(page, "| `{name}` | {} | {} |", default.replace('|', "\\|"), row.replace('|', "\\|")).unwrap();
        }
        nested.into_iter().rev().for_each(|group| queue.push_front(group));
    }
    page
}

/// Every form that a setting, or an item in it, can take.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let referenced = schema["$ref"].as_str().and_then(|reference| root.pointer(&reference[1..]));
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|word| schema[word].as_array()).flatten();
    let contents = [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|inner| inner.is_object());
    let inner = referenced.into_iter().chain(alternatives).chain(contents).flat_map(|inner| forms(root, inner));
    std::iter::once(schema).chain(inner).collect()
}

fn choices(forms: &[&Value]) -> String {
    let values = forms.iter().flat_map(|form| form["enum"].as_array().into_iter().flatten().chain([&form["const"]]));
    let names: Vec<_> = values.filter_map(Value::as_str).map(|name| format!("`{name}`")).collect();
    if names.is_empty() { String::new() } else { format!(" One of {}.", names.join(", ")) }
}

fn default(value: &Value) -> String {
    match value {
        Value::Null | Value::Object(_) => String::new(),
        Value::Array(items) if items.is_empty() => String::new(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{}`", other.to_string().replace('"', "").replace(',', ", ")),
    }
}
