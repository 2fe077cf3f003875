//! Puts a configuration together from a file, flags and a preset.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::{
    Config, ConfigError, Preset,
    validate::validate,
    yaml::{self, Diagnostic, Node, Value},
};

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    /// These beat the file.
    pub overrides: Vec<Override>,
    /// From `--path`: each gets a `once` route with the defaults, or is the endpoint of a preset that needs one.
    pub paths: Vec<String>,
    pub retired_routes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Override {
    pub flag: &'static str,
    /// A dotted path, such as `upstream.url`.
    pub setting: &'static str,
    pub value: String,
}

impl Sources {
    pub fn load(&self) -> Result<Config, ConfigError> {
        let Some(file) = &self.file else { return self.load_text("the command line", "") };
        self.load_text(&file.display().to_string(), &read_file(file)?)
    }

    /// Loads with `text` in the place of the file.
    pub fn load_text(&self, name: &str, text: &str) -> Result<Config, ConfigError> {
        let mut mistakes = Vec::new();
        let mut root = yaml::parse(name, text, &mut mistakes).map_err(|fatal| ConfigError::Invalid(vec![fatal]))?;
        self.apply_flags(&mut root);
        self.add_routes(&mut root, &mut mistakes);

        let config = yaml::read_all::<Config>(&mut root, &mut mistakes).or_else(|| {
            // Without a usable upstream nothing is read, and the other mistakes would take a second run to show.
            *root.entry("upstream.url")? = Node::given(name, "upstream.url", "http://localhost");
            yaml::read_all(&mut root, &mut mistakes)
        });
        let diagnostics = config.iter().flat_map(|config| validate(config).0);
        mistakes.extend(diagnostics.filter_map(|(path, message)| root.mistake_at(&path, message)));
        mistakes.sort();
        mistakes.dedup();
        match config {
            Some(config) if mistakes.is_empty() => Ok(config.compile()),
            _ => Err(ConfigError::Invalid(mistakes)),
        }
    }

    fn apply_flags(&self, root: &mut Node) {
        for Override { flag, setting, value } in &self.overrides {
            // A store named by a flag replaces the file's, of whichever kind.
            for other in ["store.sled", "store.postgres"].into_iter().filter(|_| setting.starts_with("store.")) {
                root.entry(other).into_iter().for_each(|node| node.value = Value::Null);
            }
            root.entry(setting).into_iter().for_each(|node| *node = Node::given(flag, setting, value));
        }
        if let Some(retired) = root.entry("retired_routes") {
            retired.items().extend(self.retired_routes.iter().map(|name| Node::given("--retired-route", "", name)));
        }
    }

    fn add_routes(&self, root: &mut Node, mistakes: &mut Vec<Diagnostic>) {
        let preset =
            root.child("preset").and_then(Node::text).map(Preset::named).transpose().unwrap_or_else(|message| {
                mistakes.extend(root.mistake_at("preset", message));
                None
            });
        let paths = self.paths.iter().map(|path| Node::given("--path", "", path));
        let mut routes = Vec::new();
        let mut endpoints = Vec::new();
        if preset.is_some_and(|preset| preset.needs_path) {
            endpoints = if self.paths.is_empty() {
                root.child("preset_path").into_iter().cloned().collect()
            } else {
                paths.collect()
            };
            if endpoints.len() != 1 {
                mistakes.extend(
                    root.mistake_at("preset", "give this preset its one endpoint, with --path or `preset_path`".into()),
                );
            }
        } else {
            routes.extend(paths.map(route_for));
            if root.child("preset_path").is_some() {
                mistakes.extend(root.mistake_at("preset_path", "no preset in use takes a path; remove it".into()));
            }
        }
        root.entry("routes").into_iter().for_each(|own| own.items().append(&mut routes));
        if let Some(preset) = preset {
            merge_preset(root, preset, endpoints.first());
        }
    }
}

/// One setting of a file, for a command whose environment may lack the secrets that the rest of the file names.
pub fn read_setting<T: DeserializeOwned>(file: &Path, setting: &str) -> Result<Option<T>, ConfigError> {
    let mut mistakes = Vec::new();
    let root = yaml::parse(&file.display().to_string(), &read_file(file)?, &mut mistakes);
    let mut root = root.map_err(|fatal| ConfigError::Invalid(vec![fatal]))?;
    let given = root.entry(setting).filter(|node| !matches!(node.value, Value::Null));
    let value = given.and_then(|node| yaml::read_all(node, &mut mistakes));
    if mistakes.is_empty() { Ok(value) } else { Err(ConfigError::Invalid(mistakes)) }
}

fn read_file(file: &Path) -> Result<String, ConfigError> {
    std::fs::read_to_string(file).map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => ConfigError::Unreadable(file.to_owned(), "save it as UTF-8".into()),
        _ => ConfigError::Unreadable(file.to_owned(), error.to_string()),
    })
}

/// A route is named after its path, so a file that later says `name: articles` keeps the keys of `--path /articles`.
fn route_for(path: Node) -> Node {
    let words = path.text().unwrap_or_default().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-").to_lowercase();
    let mut route = built_in("--path", "{ match: { method: POST }, once: {} }");
    route
        .entry("name")
        .into_iter()
        .for_each(|node| *node = Node::given("--path", "", if name.is_empty() { "root" } else { &name }));
    route.entry("match.path").into_iter().for_each(|node| *node = path.clone());
    route
}

/// A route of the user's with the name of a preset's replaces it; or, if it has no `match`, adjusts it in its place.
fn merge_preset(root: &mut Node, preset: &Preset, endpoint: Option<&Node>) -> Option<()> {
    let mut file = built_in(&format!("preset {}", preset.name), preset.yaml);
    if let Some(base) = file.child("preset").and_then(Node::text).and_then(|name| Preset::named(name).ok()) {
        merge_preset(&mut file, base, None);
    }
    let own_routes = root.entry("routes")?.items();
    let name = |route: &Node| route.child("name").and_then(Node::text).map(str::to_owned);
    for mut route in std::mem::take(file.entry("routes")?.items()) {
        for (rule, endpoint) in route.entry("match")?.items().iter_mut().zip(endpoint.into_iter().cycle()) {
            *rule.entry("path")? = endpoint.clone();
        }
        match own_routes.iter().position(|own| name(own) == name(&route)) {
            Some(index) if own_routes[index].child("match").is_some() => continue,
            Some(index) => adjust(&mut route, own_routes.remove(index), SETTINGS_DEPTH),
            None => {}
        }
        own_routes.push(route);
    }
    if let Value::Map(defaults) = &file.entry("idempotency_key")?.value {
        for (setting, default) in defaults {
            let own = root.entry(&format!("idempotency_key.{setting}"))?;
            if matches!(own.value, Value::Null) {
                *own = default.clone();
            }
        }
    }
    Some(())
}

/// A route, its `once`, and that one's `lookup`. Anything deeper, such as `verify`, is one setting.
const SETTINGS_DEPTH: usize = 3;

fn adjust(base: &mut Node, changes: Node, depth: usize) {
    match (&mut base.value, changes) {
        (Value::Map(members), Node { value: Value::Map(changes), .. }) if depth > 0 => {
            for (name, change) in changes {
                match members.iter_mut().find(|(own, _)| *own == name) {
                    Some((_, member)) => adjust(member, change, depth - 1),
                    None => members.push((name, change)),
                }
            }
        }
        (_, changes) => *base = changes,
    }
}

fn built_in(name: &str, text: &str) -> Node {
    yaml::parse(name, text, &mut Vec::new()).expect("built-in YAML is valid")
}
