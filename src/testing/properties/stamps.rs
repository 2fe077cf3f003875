use proptest::prelude::*;
use serde_json::{Value, json};

use super::{fixed_seed, multipart, random_json_text, samples::request, text, url_encoded, value, word};
use crate::request::Placement;

type WriteForm = fn(&[(&str, &str)]) -> String;

fn stamp(content_type: &str, body: String, field: &str, mark: &str, placement: Placement) -> Option<String> {
    let request = request(&format!("POST /a\ncontent-type: {content_type}"), body);
    Some(String::from_utf8(request.stamped(&field.parse().unwrap(), mark, placement)?.sent.into()).unwrap())
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn a_stamp_changes_one_field_of_json(rest in value(), content in word(), mark in word(), seed: u64) {
        let body = random_json_text(&json!({ "rest": rest, "posts": [{ "content": content }] }), seed);
        let stamp = |field, placement| {
            stamp("application/json", body.clone(), field, &mark, placement).map(|body| body.parse::<Value>().unwrap())
        };
        let set = json!({ "rest": rest, "posts": [{ "content": content, "meta": { "id": mark } }] });
        prop_assert_eq!(stamp("posts.0.meta.id", Placement::Set), Some(set));
        let appended = json!({ "rest": rest, "posts": [{ "content": format!("{content}{mark}") }] });
        prop_assert_eq!(stamp("posts.0.content", Placement::Append), Some(appended));
        prop_assert_eq!(stamp("posts.0.content", Placement::Set), None);
    }

    #[test]
    fn a_stamp_changes_one_field_of_a_form(title in text(), content in word(), mark in word()) {
        let as_parts = |fields: &[(&str, &str)]| multipart(fields, "boundary");
        let formats: [(_, WriteForm); 2] =
            [("application/x-www-form-urlencoded", url_encoded), ("multipart/form-data; boundary=boundary", as_parts)];
        for (content_type, write) in formats {
            let body = write(&[("content", &content), ("title", &title)]);
            let stamp = |field, placement| stamp(content_type, body.clone(), field, &mark, placement);
            let set = write(&[("content", &content), ("title", &title), ("meta[id]", &mark)]);
            prop_assert_eq!(stamp("meta.id", Placement::Set), Some(set));
            let appended = write(&[("content", &format!("{content}{mark}")), ("title", &title)]);
            prop_assert_eq!(stamp("content", Placement::Append), Some(appended));
            prop_assert_eq!(stamp("content", Placement::Set), None);
        }
    }
}
