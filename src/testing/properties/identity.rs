use std::{io::Write, sync::LazyLock};

use proptest::prelude::*;
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use super::{
    fixed_seed, multipart, random_json_text,
    samples::{config, identity},
    text, url_encoded, value, word,
};
use crate::{config::Config, document::normalize, once::Identity};

static PLAIN: LazyLock<Config> = LazyLock::new(|| config("ignore: [body.sent_at]"));
static JOINED: LazyLock<Config> = LazyLock::new(|| config("alias: '{body.a}{body.b}'"));

fn json_identity(body: serde_json::Value) -> Identity {
    identity(&PLAIN, "POST /a", body.to_string())
}

proptest! {
    #![proptest_config(fixed_seed())]

    #[test]
    fn a_key_depends_on_nothing_but_its_names(namespace in text(), alias in word(), rest in value(), seed: u64) {
        let first = json_identity(json!({ "namespace": namespace, "alias": alias }));
        let alias = format!(" {}\n", alias.nfd().collect::<String>());
        let body = random_json_text(&json!({ "namespace": namespace, "alias": alias, "rest": rest }), seed);
        let head = "POST /A/?page=2\nhost: other.example\nauthorization: Bearer t\nidempotency-key: k";
        prop_assert_eq!(identity(&PLAIN, head, format!("\u{feff}{body}")).key, first.key);
    }

    #[test]
    fn another_name_is_another_key(alias in word(), more in text()) {
        let longer = format!("{alias}{more}");
        let is_same = json_identity(json!({ "alias": alias })).key == json_identity(json!({ "alias": longer })).key;
        prop_assert_eq!(is_same, normalize(&alias) == normalize(&longer));
    }

    #[test]
    fn neighbouring_names_never_run_together(a in word(), b in word(), c in word()) {
        let splits = [(format!("{a}{b}"), c.clone()), (a, format!("{b}{c}"))];
        let [left, right] = splits.clone().map(|(namespace, alias)| json_identity(json!({ "namespace": namespace, "alias": alias })));
        prop_assert_ne!(left.key, right.key);
        let [left, right] = splits.map(|(a, b)| identity(&JOINED, "POST /a", json!({ "a": a, "b": b }).to_string()));
        prop_assert_ne!(left.key, right.key);
    }

    #[test]
    fn every_format_gives_one_identity(alias in word(), title in text(), boundary in "[a-z]{12}") {
        let expected = json_identity(json!({ "alias": alias, "title": title }));
        let fields = [("title", &*title), ("alias", &*alias)];
        let as_form = "POST /a\ncontent-type: application/x-www-form-urlencoded";
        prop_assert_eq!(&identity(&PLAIN, as_form, url_encoded(&fields)), &expected);

        let as_parts = format!("POST /a\ncontent-encoding: gzip\ncontent-type: multipart/form-data; boundary={boundary}");
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(multipart(&fields, &boundary).as_bytes()).unwrap();
        prop_assert_eq!(identity(&PLAIN, &as_parts, gzip.finish().unwrap()), expected);
    }

    #[test]
    fn a_fingerprint_covers_all_but_what_is_ignored(one in value(), other in value()) {
        let fingerprint = |rest, sent_at| json_identity(json!({ "alias": "a", "rest": rest, "sent_at": sent_at })).fingerprint;
        prop_assert_eq!(fingerprint(&one, &one), fingerprint(&one, &other));
        prop_assert_eq!(fingerprint(&one, &one) == fingerprint(&other, &one), one == other);
    }
}
