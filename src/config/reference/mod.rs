//! Keeps `docs/settings.md` in step with the types, and the docs' examples in step with the reader.

mod page;

use std::path::{Path, PathBuf};

use super::ConfigLoader;

#[test]
fn the_reference_is_current() {
    let page = page::write(page::OUTLINE).unwrap_or_else(|error| panic!("src/config/reference/outline.md: {error}"));
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/settings.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(file).unwrap() == page;
    assert!(is_current, "docs/settings.md is stale; run UPDATE_DOCS=1 cargo test --lib reference");
}

#[test]
fn each_setting_must_be_in_exactly_one_group() {
    let without = page::OUTLINE.replace(" fold_case ", " ");
    assert_eq!(page::write(&without).unwrap_err(), "no group has routes.once.fold_case");
    let twice = format!("{}@routes.once: alias", page::OUTLINE);
    assert_eq!(page::write(&twice).unwrap_err(), "routes.once.alias is no setting, or is in an earlier group");
}

#[test]
fn whole_configurations_in_the_docs_are_valid() {
    let pages = pages_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs"));
    let blocks =
        pages.iter().flat_map(|page| page.split("```yaml\n").skip(1)).filter_map(|rest| rest.split("```").next());
    let whole = regex::Regex::new(r"^(#.*\n)*upstream:").unwrap();
    let examples: Vec<_> = blocks.filter(|block| whole.is_match(block)).collect();
    assert!(examples.len() >= 2);
    let variable = regex::Regex::new(r"\$\{([A-Z_]+|file:[^}]*)\}").unwrap();
    for example in examples {
        let example = example.replace("${GHOST_ADMIN_API_KEY}", "id:00ff");
        let example = variable.replace_all(&example, "bWFkZS11cA==");
        if let Err(error) = ConfigLoader::default().load_text("example", &example) {
            panic!("{error}\n{example}");
        }
    }
}

fn pages_in(folder: &Path) -> Vec<String> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| {
        if path.is_dir() { pages_in(&path) } else { std::fs::read_to_string(path).into_iter().collect() }
    };
    paths.flat_map(read).collect()
}
