//! Bodies, request heads and paths.

use std::sync::{Arc, LazyLock};

use http::Method;

use super::parse_message;
use crate::{
    config::{Config, ConfigLoader, Size},
    document::{FieldPath, Json},
    ledger::{Check, Compare},
    once::{GuardedRequest, identify},
    request::{Content, Credentials, Head, Placement, Request, may_override_method},
    route::{self, Routing},
    template::{Source, Values},
};

const LIMIT: Size = Size(64 * 1024);
const MARK: &str = "<!-- mark \"é\" & -->";
const COMPARISONS: [Compare; 9] = [
    Compare::Equal,
    Compare::Caseless,
    Compare::Contains,
    Compare::Slug,
    Compare::Html,
    Compare::AnyOf,
    Compare::Text,
    Compare::Content,
    Compare::Value,
];
const CONFIG: &str = "
upstream: { url: 'http://cms.example' }
preset: wordpress
routes:
  - name: sites
    match: { method: POST, path: '/sites/{site}/{*rest}', lacks: [body.revision] }
    once: { namespace: '{host}/{header.x-site}', alias: '{query.slug|body.slug}', ignore: [query.nonce] }
";

/// The first line names a field. Headers and a body follow.
pub fn body(input: &[u8]) {
    let (field, headers, sent) = parse_message(input);
    let Ok(field) = String::from_utf8_lossy(field).parse::<FieldPath>() else { return };
    let _ = Json::parse_after_noise(&sent);
    let request = Request::new(Head::new(Method::POST, b"/", headers), sent, LIMIT);
    let source = Source::Body(field.clone());
    request.get(&source);
    if let Some(selection) = request.graphql().ok().and_then(|graphql| graphql.selection.as_ref()) {
        selection.query("a");
    }
    request.fingerprint(&[source], &Credentials::of(&request.head, None), false);
    if let Content::Json(json) = &request.content {
        assert_agrees_with_serde(json);
        for compare in COMPARISONS {
            let texts: Vec<_> = json.fields(&field).iter().filter_map(|field| field.text().map(Into::into)).collect();
            assert!(Check::new(field.clone(), compare, &texts).passes(json), "a record fails its own {compare:?}");
        }
    }
    // A stamp's field comes from the configuration, so only short and simple paths are tried.
    if field.steps().len() < 8 && field.to_string().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.') {
        for placement in [Placement::Set, Placement::Append] {
            assert_stamp_is_readable(&request, &field, placement);
        }
    }
}

fn assert_agrees_with_serde(json: &Json) {
    match serde_json::from_slice(json.bytes()) {
        Ok(serde_json::Value::Array(items)) => {
            let read: Vec<serde_json::Value> = json
                .items()
                .iter()
                .map(|item| serde_json::from_slice(item.bytes()).expect("an item is JSON"))
                .collect();
            assert!(items.starts_with(&read) && read.len() == items.len().min(10_000));
        }
        Ok(serde_json::Value::String(text)) => assert_eq!(json.field(), crate::document::Field::Text(text)),
        _ => {}
    }
}

fn assert_stamp_is_readable(request: &Request, field: &FieldPath, placement: Placement) {
    let Some(stamped) = request.stamped(field, MARK, placement) else { return };
    assert!(!matches!(stamped.content, Content::Unreadable(_)), "a stamp broke the body");
    let fields = stamped.get(&Source::Body(field.clone()));
    assert!(
        fields.iter().filter_map(|field| field.text()).any(|text| text.ends_with(MARK)),
        "a stamp is not in its field"
    );
}

/// The input is an HTTP request whose lines end in a line feed, and whose first line has no version.
pub fn head(input: &[u8]) {
    static ROUTES: LazyLock<Arc<Config>> =
        LazyLock::new(|| ConfigLoader::default().load_text("gate.yaml", CONFIG).expect("it is valid").into());

    let (line, headers, sent) = parse_message(input);
    let Some((method, target)) = memchr::memchr(b' ', line).map(|at| (&line[..at], &line[at + 1..])) else { return };
    let Ok(method) = Method::from_bytes(method) else { return };
    let may_override = may_override_method(target, &headers);
    let request = Request::new(Head::new(method, target, headers), sent, LIMIT);
    assert!(may_override || request.head.methods().overrides.is_empty(), "the quick test missed an override");
    route::of_oversized(&ROUTES, &request.head);

    let matched = route::by_request(&ROUTES, &request);
    let name = matched.as_ref().map(|matched| &matched.route.name);
    match route::by_head(&ROUTES, &request.head) {
        Routing::Unmatched => assert_eq!(name, None, "a guarded request would be streamed through"),
        Routing::To(_) | Routing::NeedsBody => {}
    }
    let Some(route::Matched { route, captures }) = matched else { return };
    let Some(plan) = route.once() else { return };
    let Ok(identity) = identify(plan, &request, &captures, &[7; 32]) else { return };
    if let Some(lookup) = GuardedRequest::new(ROUTES.clone(), plan.clone(), captures, request, identity).lookup() {
        assert!(lookup.get.bytes().all(|byte| byte.is_ascii_graphic()), "request text broke out of {}", lookup.get);
    }
}
