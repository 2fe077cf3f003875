use serde_json::Value;

use super::*;

fn read(body: Value) -> Result<GraphQl, GraphQlError> {
    GraphQl::read(&Json::parse(&body.to_string().into()).unwrap())
}

#[test]
fn arguments_are_the_same_however_they_are_written() {
    let data = json!({ "slug": "é😀", "n": [1.5, null, true], "kind": "NEWS" });
    let inline = r#"create(data: { slug: "\u00e9\ud83d\ude00", n: [1.5 , null, true ], kind: NEWS }) { id }"#;
    let in_variables = "mutation Save($d: In!, $unset: ID) { create(data: $d, locale: $unset) { id } }";
    for body in [
        json!({ "query": format!("mutation {{ {inline} }}") }),
        json!({ "query": format!("\u{feff}# A comment\r\nmutation {{ __typename mine: {inline} }}") }),
        json!({ "query": format!("mutation {{ ...F ...F }} fragment F on Mutation {{ ... {{ {inline} }} ...F }}") }),
        json!({ "query": format!("query A {{ a }} mutation B {{ {inline} other @skip(if: true) }}"), "operationName": "B" }),
        json!({ "query": in_variables, "variables": { "d": data } }),
        json!({ "query": in_variables, "variables": json!({ "d": data }).to_string() }),
        json!({ "query": r#"mutation($s: String = """é😀""", $on: Boolean!) {
            create(data: { slug: $s, n: [1.5, $none, $on], kind: NEWS }) @include(if: $on) { id } }"#, "variables": { "on": true } }),
    ] {
        let summary: Value = serde_json::from_slice(read(body.clone()).unwrap().summary.bytes()).unwrap();
        assert_eq!(summary, json!({ "operation": "mutation", "field": "create", "args": { "data": data } }), "{body}");
    }
}

#[test]
fn only_a_lone_mutation_has_arguments() {
    for (body, mutations) in [
        (json!({ "query": "{ create }" }), vec![]),
        (json!({ "query": "mutation { a: create { id } b: create { id } }" }), vec!["create", "create"]),
        (json!([{ "query": "{ a }" }, { "query": "mutation { create }" }]), vec!["create"]),
    ] {
        let read = read(body).unwrap();
        assert_eq!(read.mutations, mutations);
        assert!(read.selection.is_none() && read.summary.member("args").is_none());
    }
}

#[test]
fn what_cannot_be_read_is_named() {
    let deep = format!("mutation {{ a(b: {}1{}) }}", "[".repeat(5000), "]".repeat(5000));
    let repeated = format!("mutation($a: String) {{ a(b: [{}]) }}", "$a ".repeat(2000));
    for (body, cause) in [
        (json!({ "extensions": { "persistedQuery": {} } }), "persisted"),
        (json!({ "query": "mutation { a(" }), "at byte"),
        (json!({ "query": "mutation A { a } mutation B { b }" }), "operationName"),
        (json!({ "query": deep }), "levels"),
        (json!({ "query": repeated, "variables": { "a": "x".repeat(1000) } }), "large variable"),
    ] {
        let error = read(body).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_query_takes_only_the_fragments_and_variables_of_the_selection() {
    let query =
        "mutation($d: In, $n: Int = 2) { ...Root } fragment Root on Mutation { mine: create(data: $d) { ...A } }
                 fragment A on T { tags(first: $n) { ...B } } fragment B on Tag { id }";
    let selection = read(json!({ "query": query, "variables": { "d": {}, "n": 3 } })).unwrap().selection.unwrap();
    let written: Value = serde_json::from_str(&selection.query("one(id: 1)")).unwrap();
    assert_eq!(written["variables"], json!({ "n": 3 }));
    assert_eq!(
        written["query"].as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" "),
        "query($n: Int = 2 ) { mine: one(id: 1) { ...A } } fragment A on T { tags(first: $n) { ...B } } fragment B on Tag { id }"
    );
}

#[test]
fn errors_say_nothing_of_the_write_unless_there_is_a_result() {
    for (answer, failure) in [
        (json!({ "data": { "a": { "id": 1 } }, "errors": [] }), None),
        (json!({ "data": null }), Some(Failure::Errors)),
        (json!({ "data": { "a": null }, "errors": [{ "path": ["a"] }] }), Some(Failure::Errors)),
        (json!({ "data": null, "errors": [{ "path": ["a", "author"] }] }), Some(Failure::AfterWrite)),
        (json!([{ "data": { "a": 1 } }, { "errors": [{}] }]), Some(Failure::AfterWrite)),
    ] {
        assert_eq!(Failure::of(&Json::parse(&answer.to_string().into()).unwrap()), failure, "{answer}");
    }
}
