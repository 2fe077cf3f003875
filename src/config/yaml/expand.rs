//! `${NAME}` and `${file:PATH}` inside values. `$${` is a plain `${`.

use crate::template::escape_braces;

#[derive(Clone, Debug, Default)]
pub struct Expanded {
    pub text: String,
    /// The text with the expanded values' braces escaped, so that a template does not take them for its own.
    pub template: String,
}

impl Expanded {
    pub fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), template: text.to_owned() }
    }

    fn push(&mut self, text: &str, template: &str) {
        self.text.push_str(text);
        self.template.push_str(template);
    }
}

pub fn expand(mut rest: &str) -> Result<Expanded, String> {
    let mut expanded = Expanded::default();
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push(before, before);
        if before.ends_with('$') {
            expanded.push("{", "{");
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or("a `${` is never closed; close it, or write `$${`")?;
        let value = fetch(name)?;
        expanded.push(&value, &escape_braces(&value));
        rest = after;
    }
    expanded.push(rest, rest);
    Ok(expanded)
}

/// The value of an environment variable, or the content of a file.
fn fetch(name: &str) -> Result<String, String> {
    let (value, if_empty) = match name.strip_prefix("file:") {
        // A fuzzer must not open whichever file it happens to spell.
        Some(path) if cfg!(fuzzing) => (path.to_owned(), "it names no file".into()),
        Some(path) => {
            let text = crate::config::loader::read_text(path.as_ref())
                .map_err(|error| format!("cannot read {path}: {error}"))?;
            let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            (line.to_owned(), format!("the file {path} is empty; put the value in it"))
        }
        None => {
            let if_empty = match name.split('.').next() {
                Some("each") => format!("`${{{name}}}` needs a `for_each` on its route"),
                Some(
                    "body" | "query" | "param" | "header" | "path" | "response" | "found" | "alias" | "key" | "id",
                ) => {
                    format!("`${{...}}` reads the environment; for a value of the request, write `{{{name}}}`")
                }
                _ if name.contains(':') => "`${NAME}` takes no default; set the variable, or write the value".into(),
                _ => format!("the environment variable {name} is unset or empty; set it"),
            };
            (std::env::var(name).unwrap_or_default(), if_empty)
        }
    };
    if value.trim().is_empty() { Err(if_empty) } else { Ok(value) }
}
