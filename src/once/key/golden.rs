//! Stores hold these values, so a change that fails a test here would let every repeat through again.
//! The hashes were computed apart from this code, with Python's `blake3` package. Never update one.

use crate::{
    ledger::{Caller, Check, Compare},
    testing::properties::samples::{config, identity},
};

const HELLO: &str = r#"{"alias":"hello"}"#;
const KEYED: &str = "POST /a\nidempotency-key: k";

#[track_caller]
fn key_is(once: &str, head: &str, body: &str, expected: &str) {
    assert_eq!(identity(&config(once), head, body).key.to_string(), expected);
}

#[track_caller]
fn fingerprint_is(once: &str, head: &str, body: &str, expected: &str) {
    assert_eq!(identity(&config(once), head, body).fingerprint.to_string(), expected);
}

#[track_caller]
fn caller_is(once: &str, head: &str, expected: &str) {
    assert_eq!(identity(&config(once), head, HELLO).caller.to_string(), expected);
}

#[test]
fn keys_of_aliases() {
    key_is("", "POST /a", HELLO, "5dff21be29bdb4c130854cd515193ae4f41a244a406ae6bf7cae303ae82a40e3");
    key_is(
        "",
        "POST /a",
        r#"{"alias":" Cafe\u0301\n"}"#,
        "fe117145d08aaed50922af2758a8f06e319702f210e8db8e0011e0015ee8c60d",
    );
    key_is(
        "",
        "POST /a",
        r#"{"alias":12345678901234567890123}"#,
        "1d878c3e100591053215ec570e34f9f92cca8ccfd6fa0bb510a1ec0b2a0ea1e7",
    );
    key_is(
        "",
        "POST /sites/Site%20%C3%89/X/y",
        HELLO,
        "27520c3a1ced5fea00e5bf85589405251b35a33cc7d572b894108e457885be6e",
    );
    key_is(
        "fold_case: true",
        "POST /a",
        r#"{"namespace":"Blog","alias":"CAFÉ"}"#,
        "995b5aabc328a6a420ed9959b9a445dda9820d6ead2201c295da49d2798e4272",
    );
}

#[test]
fn keys_with_namespaces() {
    let in_blog = r#"{"namespace":"blog","alias":"hello"}"#;
    key_is("", "POST /a", in_blog, "8c86f708acd1ccbd7611f0e630af767a45f59e82a9712eb4a1c2686cde21c8cf");
    key_is(
        "no_namespace: [blog]",
        "POST /a",
        in_blog,
        "5dff21be29bdb4c130854cd515193ae4f41a244a406ae6bf7cae303ae82a40e3",
    );
    key_is("namespace: main", "POST /a", HELLO, "2216cf9a03d9ab29aedbd22ef1287045dba4de5f016878bade7bee5f43233d46");
    key_is(
        "namespace: '{host}/{body.section}', alias: '{query.lang}-{body.alias}'",
        "POST /a?lang=en\nhost: CMS.example:8080",
        HELLO,
        "489590632f03c69c0cf83b44d7cb7c4627d9f54ec8be91c1091714eea700d487",
    );
}

#[test]
fn keys_of_idempotency_keys() {
    key_is(
        "fold_case: true",
        "POST /a\nidempotency-key: \"Order-7\"",
        "{}",
        "fabd14e14724fd2fc32f3bbe32a4b590e01f13c5c981abb7b0537b35243de7e4",
    );
    key_is(
        "",
        "PUT /other\nidempotency-key: Order-7",
        HELLO,
        "4d858aec643fe36313c7734c4b2970aeae591cadce3c8c46a61a64f3f0209a4a",
    );
}

#[test]
fn fingerprints_of_bodies() {
    let json = format!(r#"{{"text": "{}", "n": [1.50, true, null, {{}}], "alias": "\u00e9"}}"#, "x".repeat(256));
    fingerprint_is("", "POST /a", &json, "5f26e8c39e4de8c7dbc777e07d31309925fb503db9f615621ef496c6b73a12b5");
    fingerprint_is(
        "",
        "POST /a\ncontent-type: application/x-www-form-urlencoded",
        "tags[]=2&alias=a+b&tags%5B%5D=1",
        "ec5110e26443632d678ee5ee606732bb4e53324a498e0deb89073a62532d6e88",
    );
    let parts = "--b\r\nContent-Disposition: form-data; name=\"image\"; filename=\"a.png\"\r\n\r\nPNG\r\n\
        --b\r\nContent-Disposition: form-data; name=\"alias\"\r\n\r\na\r\n--b--\r\n";
    fingerprint_is(
        "",
        "POST /a\ncontent-type: multipart/form-data; boundary=b",
        parts,
        "15574e41bad632b8b50d869325e18b6a22c88d61501a0a691121b8f75ecddb23",
    );
    fingerprint_is(
        "namespace: main, alias: '{query.slug}'",
        KEYED,
        "<post/>",
        "c6a6cb3db99bfd88c527dd461e2fae0ae27cf4a3dfe8c30ac2cf13d0084a965f",
    );
}

#[test]
fn fingerprints_of_huge_lists_and_objects() {
    fingerprint_is(
        "",
        KEYED,
        &format!("[{}]", ["0"; 30_000].join(",")),
        "8f777b9cd53e491394c04d5d914f098edd1824ab0d0cf194a752214b57b4c100",
    );
    let members: Vec<_> = (0..=65_536).rev().map(|name| format!("\"{name:05x}\":0")).collect();
    fingerprint_is(
        "",
        KEYED,
        &format!("{{{}}}", members.join(",")),
        "8aa657d6d7761d7d26ded31c1e485795035c26062c46beb469cdbe252eca0bf5",
    );
}

#[test]
fn fingerprints_of_queries_and_addresses() {
    fingerprint_is(
        "",
        "POST /a?lang=de&token=t&a=1&_method=POST\nidempotency-key: k",
        "",
        "b075ed510092361cc7372ca7dfb1a07d362ec233070644e1db8265633ae6ecb5",
    );
    fingerprint_is(
        "",
        "PUT /other/7\nidempotency-key: k",
        r#"{"alias":"a"}"#,
        "b44d25cb15488198ffa97c3ceafa938974c525a840bbe7e2090ec05373f11eb4",
    );
    fingerprint_is(
        "ignore: [body.at, query.nonce]",
        "POST /a?nonce=1",
        r#"{"alias":"a","at":1}"#,
        "73d421911ebf7621da2d53ba6811502160fb4a5cf0a7af2c4757c8ff4877f742",
    );
}

#[test]
fn callers() {
    caller_is(
        "",
        "POST /a\nauthorization: Bearer t\ncookie: s=1\nidempotency-key: k",
        "20673873e7e55ec656c7c12ba5e1f040c7d90ce67242ea01baae313cae1bd0a5",
    );
    caller_is(
        "",
        "POST /a?access_token=q&author=7\nx-api-key: k\nauthorization: Bearer t",
        "04378a1a76fb37b9ff912dc5508588764a26ca7afa9b83e381e5433b212fa39d",
    );
    caller_is("", "POST /a\ncookie: s=1", "3ef8f58054203252a4d8c0a90608e375a023b7c8d03e2e5552fc1265b3aa6b17");
    caller_is(
        "caller_headers: [X-User]",
        "POST /a\nx-user: u\nauthorization: Bearer t",
        "afb7156d61de6c17f9abd834b11a889f0d2c684cb93e16d368cb22e425d64fd0",
    );
    caller_is("", "POST /a", &"0".repeat(64));
    caller_is("caller_headers: []", "POST /a\nauthorization: Bearer t", &Caller::ANONYMOUS.to_string());
}

#[test]
fn checks_as_claims_store_them() {
    let (kept, long) = ("x".repeat(200), "x".repeat(201));
    for (compare, name, value, stored) in [
        (Compare::Equal, "equal", " Cafe\u{301} ", "Café"),
        (Compare::Equal, "equal", &kept, &kept),
        (Compare::Equal, "equal", &long, "blake3:797a6886ee23af6719817aacb898d54a4656a575c3cd9113d3027b4f60b891ee"),
        (Compare::EqualIfShown, "equal_if_shown", " Cafe\u{301} ", "Café"),
        (Compare::Caseless, "caseless", " CAFE\u{301} ", "café"),
        (Compare::Contains, "contains", &long, &long),
        (Compare::Slug, "slug", "Crème_brûlée, %D0%AF 2!", "cremebruleeя2"),
        (Compare::AnyOf, "any_of", " Cafe\u{301} ", "Café"),
        (Compare::Html, "html", "<p class='a'>Q&amp;A &#233;&mdash;<!-- c --> $1.50<br />", "QAé$1.50"),
        (
            Compare::Html,
            "html",
            "<a class=b href='/buy?x=1'>Buy</a><img src=a.png> <!-- <b>open",
            "buy?x=1Buya.png!--open",
        ),
    ] {
        let check = Check::new("a.*.b".parse().unwrap(), compare, &[value.into()]);
        let expected = serde_json::json!({ "field": "a.*.b", "compare": name, "expected": [stored] });
        assert_eq!(serde_json::to_value(check).unwrap(), expected);
    }
}

/// These were taken from the code when each was added.
#[test]
fn later_additions() {
    let stored = |compare, value: &str| Check::new("a".parse().unwrap(), compare, &[value.into()]).expected;
    assert_eq!(stored(Compare::Text, "<p>It&#8217;s <a href='/x'>OK</a>!"), ["itsok"]);
    assert_eq!(stored(Compare::Content, "<a href='https://cms.example/x'>Go</a>"), ["xGo"]);
    assert_eq!(stored(Compare::Content, r#"{ "b": "\u00e9", "a": "http://cms.example:80/x" }"#), ["a:x,b:é"]);
    assert_eq!(stored(Compare::File, "Straße Я 2.final.PNG"), ["stra", "e", "я", "2", "final"]);

    let settings = config(
        "credentials: [body.password], user: '{body.user}', attempt_time: [body.at], lookup: { get: '/a?b={alias}' }",
    );
    let body = r#"{"alias":"a","user":"u","password":"p","at":"2026-01-02T03:04:05"}"#;
    let derived = identity(&settings, "POST /a", body);
    let signed = identity(&config(""), "POST /a?nonce=1&ts=2&a=3", HELLO);
    let values = [
        derived.caller.to_string(),
        derived.user.unwrap().to_string(),
        derived.date.unwrap().undated_fingerprint.to_string(),
        crate::once::locate::archive_key(derived.key, derived.fingerprint).to_string(),
        signed.fingerprint.to_string(),
        settings.routes[0].once().unwrap().settings_digest(crate::ledger::Audited::Lookup).unwrap().to_owned(),
    ];
    assert_eq!(
        values.map(|value| value[..16].to_owned()),
        [
            "a43549fb12396796",
            "420b0958f0b4b1eb",
            "ed7770ea35bb04f0",
            "878e1eeb756071d9",
            "9a558dfe645446a0",
            "45d8356ad1c4defd"
        ]
    );
}

#[test]
fn keys_by_content_and_callers_with_a_view() {
    let lookup = "lookup: { get: '/a?b={alias}', reply: { get: '/a/{id}' } }";
    let settings = config(&format!("on_missing_key: content, user: '{{jwt.id}}', view: [query.fields], {lookup}"));
    let by_caller = identity(&settings, "POST /a?fields=id\nauthorization: Bearer t", r#"{"vote":1}"#);
    let [mut by_user, refreshed] = ["a", "b"].map(|signature| {
        identity(&settings, &format!("POST /a\nauthorization: Bearer e30.eyJpZCI6N30.{signature}"), r#"{"vote":1}"#)
    });
    assert_eq!((by_user.key, by_user.fingerprint), (refreshed.key, by_caller.fingerprint));
    by_user.set_occurrence(1);
    let values =
        [by_caller.key.to_string(), by_caller.caller.to_string(), refreshed.key.to_uuid(), by_user.key.to_string()];
    assert_eq!(
        values.map(|value| value[..18].to_owned()),
        ["b430206ac747228d20", "9ba7c9e61be169ac0e", "130bd394-eee0-4cd1", "2288b761494df8ec27"]
    );
}
