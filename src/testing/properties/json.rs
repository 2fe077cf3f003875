use proptest::prelude::*;
use serde_json::Value;

use super::{fixed_seed, random_json_text, value};
use crate::document::{Field, FieldPath, Json, PathStep};

fn assert_reads_as(json: &Json, expected: &Value) {
    let child = |name: String| json.select(&FieldPath::default().then(PathStep::Name(name)));
    let children: Vec<_> = match expected {
        Value::Null => return assert_eq!(json.field(), Field::Null),
        Value::String(text) => return assert_eq!(json.field(), Field::Text(text.clone())),
        Value::Bool(_) | Value::Number(_) => return assert_eq!(json.field(), Field::Text(expected.to_string())),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (child(index.to_string()), item)).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (child(name.clone()), member)).collect(),
    };
    assert_eq!(json.items().len(), children.len());
    for (found, expected) in children {
        assert_eq!(found.len(), 1);
        assert_reads_as(&found[0], expected);
    }
}

fn canonical(text: String) -> Vec<u8> {
    let mut out = Vec::new();
    Json::parse(&text.into()).unwrap().canonicalize(&[], &mut out);
    out
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn every_field_reads_as_serde_json_reads_it(value in value(), seed: u64) {
        let text = random_json_text(&value, seed);
        assert_reads_as(&Json::parse(&text.clone().into()).unwrap(), &serde_json::from_str(&text).unwrap());
    }

    #[test]
    fn spelling_never_counts(value in value(), seed: u64) {
        prop_assert_eq!(canonical(random_json_text(&value, seed)), canonical(value.to_string()));
    }

    #[test]
    fn an_edit_counts_exactly_when_it_changes_the_meaning(value in value()) {
        let (text, before) = (value.to_string(), canonical(value.to_string()));
        for (at, letter) in text.char_indices() {
            let edited = [&text[..at], &text[at + letter.len_utf8()..]].concat();
            let Ok(meaning) = serde_json::from_str::<Value>(&edited) else { continue };
            // The canonical form keeps a number's digits and repeated names, so skip edits that serde_json normalises.
            let rewritten = meaning.to_string();
            if rewritten == edited {
                prop_assert_eq!(canonical(edited) == before, meaning == value);
            }
        }
    }
}
