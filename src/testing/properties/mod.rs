//! Properties that hold for any request, tried on generated ones. The seed is fixed; `PROPTEST_CASES` asks for more.

mod identity;
mod json;
mod paths;
pub mod samples;
mod stamps;
mod templates;

use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// Short text, rich in what means something to one of the formats.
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
fn spell(value: &Value, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let space = ["", " ", "\r\n\t"][random.usize(..3)];
    let spelling = match value {
        Value::String(text) if random.bool() => {
            format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
        }
        Value::Array(items) => {
            format!("[{}{space}]", items.iter().map(|item| spell(item, random.u64(..))).collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => {
            let mut spell = |value: &Value| spell(value, random.u64(..));
            let mut members: Vec<_> = members
                .iter()
                .map(|(name, value)| format!("{}:{}", spell(&name.as_str().into()), spell(value)))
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
