//! Property tests on generated requests. The seed is fixed, and `PROPTEST_CASES` sets the number of cases.

mod identity;
mod json;
mod paths;
pub mod samples;
mod stamps;
mod templates;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;

fn fixed_seed() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Short text with many characters that are special in JSON, forms, paths or templates.
fn text() -> impl Strategy<Value = String> + Clone {
    let marks: Vec<char> = "ab AB1\"\\/{}[],:;.&=+%#?-\n\té\u{301}я😀".chars().collect();
    let letter = prop_oneof![4 => prop::sample::select(marks), 1 => any::<char>()];
    prop::collection::vec(letter, 0..8).prop_map(String::from_iter)
}

/// Text that is not blank.
fn word() -> impl Strategy<Value = String> {
    (text(), text()).prop_map(|(before, after)| format!("{before}x{after}"))
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-9..9).prop_map(|halves| Value::from(f64::from(halves) / 2.0)),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// `value` as JSON, with the white space, escapes and member order that `seed` picks.
fn random_json_text(value: &Value, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let space = ["", " ", "\r\n\t"][random.usize(..3)];
    let spelling = match value {
        Value::String(text) if random.bool() => {
            format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
        }
        Value::Array(items) => {
            format!(
                "[{}{space}]",
                items.iter().map(|item| random_json_text(item, random.u64(..))).collect::<Vec<_>>().join(",")
            )
        }
        Value::Object(members) => {
            let mut write = |value: &Value| random_json_text(value, random.u64(..));
            let mut members: Vec<_> = members
                .iter()
                .map(|(name, value)| format!("{}:{}", write(&name.as_str().into()), write(value)))
                .collect();
            random.shuffle(&mut members);
            format!("{{{space}{}}}", members.join(","))
        }
        scalar => scalar.to_string(),
    };
    format!("{space}{spelling}{space}")
}

fn url_encoded(fields: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn multipart(fields: &[(&str, &str)], boundary: &str) -> String {
    let part = |(name, value): &(&str, &str)| {
        format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    format!("{}--{boundary}--\r\n", fields.iter().map(part).collect::<String>())
}
