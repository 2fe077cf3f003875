use super::*;

fn json(text: &str) -> Json {
    Json::parse(&Bytes::copy_from_slice(text.as_bytes())).unwrap()
}

fn fields(text: &str, path: &str) -> Vec<Field> {
    json(text).fields(&path.parse().unwrap())
}

fn canonical(text: &str, ignored: &[&str]) -> Vec<u8> {
    let ignored: Vec<FieldPath> = ignored.iter().map(|path| path.parse().unwrap()).collect();
    let mut out = Vec::new();
    json(text).canonicalize(&ignored.iter().collect::<Vec<_>>(), &mut out);
    out
}

fn text(text: &str) -> Field {
    Field::Text(text.into())
}

#[test]
fn paths_reach_members_items_and_names() {
    let body =
        r#" { "posts" : [ {"slug":"a\"}]"}, {"sl\u0075g": 12345678901234567890123} ], "by": {"en": 1, "de": null} } "#;
    assert_eq!(fields(body, "posts.0.slug"), [text("a\"}]")]);
    assert_eq!(fields(body, "posts.*.slug"), [text("a\"}]"), text("12345678901234567890123")]);
    assert_eq!(fields(body, "by.~"), [text("en"), text("de")]);
    assert_eq!(fields(body, "by.de"), [Field::Null]);
    assert_eq!(fields(body, "posts"), [Field::Compound]);
    assert_eq!(fields(body, "posts.0.slug.deeper"), []);
}

#[test]
fn what_common_parsers_take_is_taken() {
    let body = "\u{feff}{\"cut\":\"\\ud83d\",\"big\":1e999,\"a\":1,\"a\":2}";
    assert!(matches!(fields(body, "cut")[..], [Field::Garbled(_)]));
    assert_eq!(fields(body, "a"), [text("1"), text("2")]);
    assert!(Json::parse(&Bytes::from_static(b"{\"latin1\":\"caf\xE9\"}")).is_ok());
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| "{\"a\":".repeat(depth) + "1" + &"}".repeat(depth);
    assert!(!canonical(&nested(MAX_DEPTH), &[]).is_empty());
    assert!(matches!(Json::parse(&nested(MAX_DEPTH + 1).into()), Err(JsonError::TooDeep)));
}

#[test]
fn only_meaning_counts_in_the_canonical_form() {
    let plain = canonical(r#"{"a":"é/","b":[1,2]}"#, &[]);
    assert_eq!(plain, canonical("{ \"b\": [1, 2],\r\n \"a\": \"\\u00e9\\/\" }", &[]));
    assert_eq!(plain, canonical(r#"{"a":"é/","at":{"x":1},"b":[1,2]}"#, &["at"]));
    for other in
        [r#"{"a":"é/","b":[2,1]}"#, r#"{"a":"é/","b":[1,2.0]}"#, r#"{"a":"é/","b":[1,"2"]}"#, r#"{"a":"é/","b":[12]}"#]
    {
        assert_ne!(plain, canonical(other, &[]), "{other}");
    }
    assert_eq!(canonical(r#"[{"t":1,"v":2}]"#, &["*.t"]), canonical(r#"[{"v":2,"t":9}]"#, &["*.t"]));
}

#[test]
fn the_canonical_form_of_many_small_values_takes_little_memory() {
    assert!(canonical(&format!("[{}]", ["{}"; 20_000].join(",")), &[]).capacity() < 200_000);
    assert!(canonical(&format!("{{{}}}", vec![r#""":0"#; 300_000].join(",")), &[]).capacity() < 400_000);
}

#[test]
fn an_answer_is_found_behind_php_notices() {
    let answer = Bytes::from_static(b"<b>Warning</b>: {\"odd in x.php\n{\"id\":7}");
    assert_eq!(Json::parse_after_noise(&answer), Ok(json("{\"id\":7}")));
}
