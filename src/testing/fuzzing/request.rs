//! Bodies, request heads and paths.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::Method;
use opentelemetry::trace::TraceContextExt;
use serde_json::{Value, json};

use super::{load, parse_message, request_of};
use crate::{
    canary::{Collection, Sample, Secrets},
    config::Config,
    document::{FieldPath, Form, Json, ResourceAddress, XmlRpc},
    ledger::{Check, Compare},
    once::{GuardedRequest, identify, parsers::seconds_of},
    request::{Content, Credentials, Placement, Request, may_override_method},
    route::{self, Routing},
    telemetry::traces::trace_in,
    template::{Source, Values},
};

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
    let request = request_of(Method::POST, b"/", headers, sent.clone());
    assert_form_agrees_with_library(&sent);
    assert_xmlrpc_keeps(&String::from_utf8_lossy(&sent));
    let source = Source::Body(field.clone());
    request.get(&source);
    if let Some(selection) = request.graphql().ok().and_then(|graphql| graphql.selection.as_ref()) {
        selection.query("a");
    }
    request.fingerprint(&[source], &Credentials::of(&request.head, None), false);
    if let Content::Json(json) = &request.content {
        assert_agrees_with_serde(json);
        json.field().text().map(seconds_of);
        for compare in COMPARISONS {
            let texts: Vec<_> = json.fields(&field).iter().filter_map(|field| field.text().map(Into::into)).collect();
            assert!(Check::new(field.clone(), compare, &texts).passes(json), "a record fails its own {compare:?}");
        }
    }
    // A stamp's field comes from the configuration, so only short and simple paths are tried.
    if field.steps().len() < 8 && field.to_string().bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.') {
        for placement in [Placement::Set, Placement::Append] {
            assert_stamp_changes_nothing_else(&request, &field, placement);
        }
    }
    assert_canary_is_readable(request);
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
        Ok(mut object @ Value::Object(_)) => {
            for (name, value) in object.as_object().into_iter().flatten().take(16) {
                let read = json.member(name).and_then(|member| serde_json::from_slice::<Value>(member.bytes()).ok());
                assert_eq!(read.as_ref(), Some(value), "the member {name} is misread");
            }
            let compact = canonical(object.to_string());
            object.sort_all_objects();
            assert_eq!(canonical(format!("{object:#}")), compact, "order or white space changes the fingerprint");
        }
        _ => {}
    }
}

fn canonical(json: String) -> Vec<u8> {
    let mut canonical = Vec::new();
    Json::parse(&json.into()).expect("it was written as JSON").canonicalize(&[], &mut canonical);
    canonical
}

fn assert_form_agrees_with_library(body: &Bytes) {
    let Ok(form) = Form::url_encoded(body) else { return };
    let read = form.entries.iter().map(|it| (String::from_utf8_lossy(&it.name), String::from_utf8_lossy(&it.value)));
    assert!(read.eq(form_urlencoded::parse(body)), "a form is misread");
}

fn assert_xmlrpc_keeps(text: &str) {
    let call = json!({ "method": "call", "params": [text, { "list": [text] }] });
    let read = XmlRpc::parse(XmlRpc::write(&call).as_bytes()).and_then(|read| read.to_json()).expect("it is XML-RPC");
    assert_eq!(serde_json::from_slice::<Value>(read.bytes()).ok(), Some(call));
}

/// `drill` and `learn` make canaries from a user's sample.
fn assert_canary_is_readable(sample: Request) {
    Secrets::of(&sample, &[]);
    let is_readable = |request: &Request| !matches!(request.content, Content::Unreadable(_));
    if let Ok(sample) = Sample::new(sample, "drill", Vec::new()) {
        assert!(
            is_readable(&sample.canary().request) || !is_readable(&sample.request),
            "a canary's name broke the body"
        );
    }
}

fn assert_stamp_changes_nothing_else(request: &Request, field: &FieldPath, placement: Placement) {
    let Some(stamped) = request.stamped(field, MARK, placement) else { return };
    let (Content::Form(before), Content::Form(after)) = (&request.content, &stamped.content) else { return };
    let entries = |form: &Form| -> Vec<_> {
        form.entries.iter().map(|entry| (entry.name.clone(), entry.filename.clone(), entry.value.clone())).collect()
    };
    let after = entries(after);
    let changed = entries(before).iter().filter(|entry| !after.contains(entry)).count();
    assert!(changed <= 1, "a stamp changed another field");
}

/// The input is an HTTP request whose lines end in a line feed, and whose first line has no version.
pub fn head(input: &[u8]) {
    static ROUTES: LazyLock<Arc<Config>> = LazyLock::new(|| load(CONFIG));

    let (line, headers, sent) = parse_message(input);
    let Some((method, target)) = memchr::memchr(b' ', line).map(|at| (&line[..at], &line[at + 1..])) else { return };
    let Ok(method) = Method::from_bytes(method) else { return };
    let may_override = may_override_method(target, &headers);
    let request = request_of(method, target, headers, sent);
    ResourceAddress::all_in(&String::from_utf8_lossy(target));
    assert!(!Collection::of(&request.head).path.contains('?'));
    let _ = (request.head.basic_credentials(), request.head.idempotency_key(), request.head.scheme());
    let trace = trace_in(&request.head.headers).span().span_context().clone();
    assert!(!trace.is_valid() || request.head.headers.contains_key("traceparent"));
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
