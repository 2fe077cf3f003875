//! Configuration files, and the small languages inside them.

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use crate::{
    config::{Address, ConfigLoader, Host, HumanDuration, PathPattern, Retention, Size, Status, Url},
    document::{Field, FieldPath},
    template::{Source, Template, Values},
};

/// The text is read as a file, and its first line as a template, a path pattern and each kind of scalar.
pub fn config(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    // A fuzzer must not open whichever file it happens to spell.
    let names_files = text.contains("tls") || text.contains("ca_file");
    if !names_files && let Err(error) = ConfigLoader::default().load_text("gate.yaml", text) {
        assert!(error.to_string().lines().count() > 1, "a refusal names no problem");
    }
    let line = text.lines().next().unwrap_or_default();
    let _ = (line.parse::<PathPattern>(), line.parse::<Host>(), FieldPath::from_setting(line));
    assert_round_trip::<Address>(line);
    assert_round_trip::<FieldPath>(line);
    assert_round_trip::<HumanDuration>(line);
    assert_round_trip::<Retention>(line);
    assert_round_trip::<Size>(line);
    assert_round_trip::<Status>(line);
    assert_round_trip::<Url>(line);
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

fn assert_round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value), "{text:?} is shown as another value");
    }
}

struct ConstantValues<'a>(&'a str);

impl Values for ConstantValues<'_> {
    fn get(&self, _: &Source) -> Vec<Field> {
        vec![Field::Text(self.0.chars().take(40).collect())]
    }
}
