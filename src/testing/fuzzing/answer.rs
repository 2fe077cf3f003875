//! What a CMS answers to a create, a query or a batch, and the batches that clients send.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{HeaderMap, Method};
use serde_json::Value;

use super::{load, parse_message, request_of};
use crate::{
    canary::{self, Record},
    config::{Action, AnswerShape, Config, Query},
    document::Json,
    ledger::{LookupResult, SendOutcome},
    once::{
        GuardedRequest, identify,
        parsers::{answers_by_record, classify, resources_in},
    },
    request::{BatchRequest, Request, read_answer, write_answer},
    route::{self, Matched},
    upstream::Answer,
};

static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| {
    load(
        r#"
upstream: { url: 'http://cms.example' }
routes:
  - { name: requests, match: { method: POST, path: /requests }, batch: { items: requests, answers: responses, prefix: /api } }
  - { name: records, match: { method: POST, path: /records }, batch: { of: records, answers: data } }
  - name: articles
    match: { method: POST, path: /articles }
    once:
      lookup: { get: "/articles?alias={alias}", verify: { title: { html: "{body.title}" } }, total_header: x-total }
      recheck: { get: "/articles/{id}" }
  - name: notes
    match: { method: POST, path: /notes }
    once:
      alias: "{fingerprint}"
      lookup:
        records: data
        newest: { get: "/notes?page={page}", match: { "*": { members: "{body.note}" } } }
        details: { get: "/notes/{id}", record: data }
  - name: mutations
    match: { method: POST, path: /graphql, graphql: createArticle }
    once: { alias: "{graphql.args.slug}", id: "{response.data.*.id}" }
"#,
    )
});
const CREATES: [(&str, &str); 3] = [
    ("/articles", r#"{"alias": "a", "title": "Hello"}"#),
    ("/notes", r#"{"note": {"text": "Storm hits the coast", "at": "2026-01-01", "price": 1.5}}"#),
    ("/graphql", r#"{"query": "mutation { createArticle(slug: \"a\") { id } }"}"#),
];

/// The first line is a status. Headers and a body follow. The body is also sent as a batch.
pub fn answer(input: &[u8]) {
    static REQUESTS: LazyLock<[GuardedRequest; 3]> = LazyLock::new(|| CREATES.map(|(path, body)| guarded(path, body)));

    let (line, headers, body) = parse_message(input);
    let Some(status @ 200..600) = str::from_utf8(line).ok().and_then(|line| line.parse().ok()) else { return };
    let is_framed = headers.contains_key("content-length");
    let answer = Answer { status, headers, body, is_framed, rest: None }.decompressed(64 << 10);
    answer.retry_after();
    for request in &*REQUESTS {
        check_create(request, &answer);
        let lookup = request.plan.lookup.iter();
        let queries = lookup.flat_map(|it| [Some(&it.query), it.newest.as_ref(), it.details.as_ref()]).flatten();
        queries.chain(&request.plan.recheck).for_each(|query| check_query(request, query, &answer));
    }
    for path in ["/requests", "/records"] {
        let Some(batch) = batch_of(post(path, answer.body.clone())) else { continue };
        check_batch(&batch);
        let items = [(&REQUESTS[1], None), (&REQUESTS[1], Some("7"))];
        assert_eq!(answers_by_record(&batch, &answer, &items, 2).len(), 2, "an item has no answer");
    }
    if let Some(json) = answer.json() {
        check_entry(&answer, &json);
        if let Some(record) = Record::of(&json, "hello") {
            canary::reply_for(&json, &json, Some(&record), &record.json);
        }
    }
}

fn check_create(request: &GuardedRequest, answer: &Answer) {
    match classify(request, answer.copy()).outcome {
        SendOutcome::Created(resource) => {
            assert!(answer.is_acknowledgement(), "a failure passes for a create");
            assert_eq!((resource.answer.status, &resource.answer.body), (answer.status, &answer.body));
        }
        SendOutcome::NotApplied(_) => {
            assert!((300..500).contains(&answer.status), "a key is freed although the CMS may have written");
        }
        _ => {}
    }
}

fn check_query(request: &GuardedRequest, query: &Query, answer: &Answer) {
    let result = resources_in(query, answer.copy());
    assert!(answer.status < 500 || matches!(result, LookupResult::Unavailable(_)), "a server's error is evidence");
    if let (AnswerShape::List { at: None, .. }, 200) = (&query.shape, answer.status)
        && let Ok(Value::Array(list)) = serde_json::from_slice(&answer.body)
    {
        match &result {
            LookupResult::Empty => assert!(list.is_empty(), "a list of records passes for an empty one"),
            LookupResult::Found(resources) => assert_eq!(resources.len(), list.len().min(10_000)),
            _ => {}
        }
    }
    if let LookupResult::Found(resources) = result {
        for spec in request.lookup().into_iter().chain(request.among_newest()) {
            spec.pick_existing(resources.clone());
            let has_match = resources.iter().any(|resource| spec.has_content(resource));
            assert!(!has_match || spec.pick_newer(resources.clone()) != LookupResult::Empty, "a match is overlooked");
        }
    }
}

/// A batch without every second item has the others as they were, and a merged answer has what was put into it.
fn check_batch(batch: &BatchRequest) {
    let kept: Vec<_> = (0..batch.len().min(8)).step_by(2).map(|index| (index, None)).collect();
    let rest = batch_of(batch.with_only(&kept)).expect("what is left is a batch");
    assert_eq!(rest.len(), kept.len());
    let parts = |request: Request| (request.head.method, request.head.target, request.sent);
    for (place, &(index, _)) in kept.iter().enumerate() {
        assert_eq!(rest.alone(place).map(parts), batch.alone(index).map(parts), "an item has changed");
    }
    let answers = vec![Bytes::from_static(b"null"), Bytes::from_static(b"{\"status\":201}")];
    let merged = Json::parse(&batch.merge(None, answers.clone())).expect("a merged answer is JSON");
    let read = batch.answers_in(&merged).expect("a merged answer has a list");
    assert!(read.iter().map(Json::bytes).eq(&answers));
}

/// Reads `json` as an item's entry in the answer to a batch, and writes the whole answer as one.
fn check_entry(answer: &Answer, json: &Json) {
    read_answer(json);
    // An entry is one level deeper than its body, so it can be beyond the limit.
    let Ok(entry) = Json::parse(&write_answer(answer.status, &answer.headers, json.bytes())) else {
        return assert!(json.bytes().len() > 1000, "an entry is not JSON");
    };
    let (status, _, body) = read_answer(&entry).expect("it has a status");
    assert_eq!((status, &body), (answer.status, json.bytes()));
}

fn guarded(path: &str, body: &'static str) -> GuardedRequest {
    let request = post(path, body.into());
    let Matched { route, captures } = route::by_request(&CONFIG, &request).expect("it has a route");
    let plan = route.once().expect("the route is for creates").clone();
    let identity = identify(&plan, &request, &captures, &[7; 32]).unwrap_or_else(|_| panic!("{path} has no key"));
    GuardedRequest::new(CONFIG.clone(), plan, captures, request, identity)
}

fn batch_of(request: Request) -> Option<BatchRequest> {
    let Matched { route, captures } = route::by_request(&CONFIG, &request)?;
    let Action::Batch(settings) = &route.action else { return None };
    BatchRequest::new(settings.clone(), request, &captures)
}

fn post(path: &str, body: Bytes) -> Request {
    request_of(Method::POST, path.as_bytes(), HeaderMap::new(), body)
}
