//! Configuration files, and the small languages inside them.

use crate::{
    config::{ConfigLoader, PathPattern},
    document::Field,
    template::{Source, Template, Values},
};

/// The text is read as a file, and its first line as a template and as a path pattern.
pub fn config(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Err(error) = ConfigLoader::default().load_text("gate.yaml", text) {
        assert!(error.to_string().lines().count() > 1, "a refusal names no problem");
    }
    let line = text.lines().next().unwrap_or_default();
    let _ = line.parse::<PathPattern>();
    if let Ok(template) = line.parse::<Template>() {
        let _ = (
            template.to_string(),
            template.render_each(&ConstantValues(text)),
            template.key_pieces(&ConstantValues(text)),
        );
        let target = template.render_target(&ConstantValues(text)).unwrap_or_default();
        assert!(target.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#'), "{target}");
    }
}

struct ConstantValues<'a>(&'a str);

impl Values for ConstantValues<'_> {
    fn get(&self, _: &Source) -> Vec<Field> {
        vec![Field::Text(self.0.chars().take(40).collect())]
    }
}
