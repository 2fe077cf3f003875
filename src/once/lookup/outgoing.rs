//! The request that carries a question to the CMS, and whose credentials it has.

use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, HOST},
};
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::LookupRequest;
use crate::{
    config::Written,
    ledger::{KeyMetadata, host_name},
    request::{Credentials, Head, METHOD_OVERRIDES},
    upstream::{
        Outgoing,
        headers::{FORWARDED_HOST, FORWARDED_PROTO},
    },
};

pub fn build(request: LookupRequest, target: &str, body: Option<Written>) -> Outgoing {
    let KeyMetadata { host, scheme, .. } = request.metadata;
    let (target, mut headers, spellings) = match request.credentials {
        Some(head) => (Credentials::added_to(target, head), callers_headers(head, host), head.spellings.clone()),
        None => (target.to_owned(), own_headers(request), Default::default()),
    };
    for (name, value) in [(ACCEPT_ENCODING, "identity"), (CACHE_CONTROL, "no-cache"), (HOST, host)] {
        if let Ok(value) = HeaderValue::from_str(value) {
            headers.insert(name, value);
        }
    }
    for (name, default) in [(ACCEPT, "application/json"), (FORWARDED_PROTO, scheme), (FORWARDED_HOST, host)] {
        if !default.is_empty()
            && let Ok(default) = HeaderValue::from_str(default)
        {
            headers.entry(name).or_insert(default);
        }
    }
    let method = if body.is_some() { Method::POST } else { Method::GET };
    headers.extend(body.as_ref().map(|(content_type, _)| (CONTENT_TYPE, HeaderValue::from_static(content_type))));
    Outgoing { method, target: target.into(), headers, spellings, body: body.unwrap_or_default().1.into(), spool: None }
}

/// The caller's headers, without those that describe its write. The rest may choose the site or the API's version.
fn callers_headers(head: &Head, first_host: &str) -> HeaderMap {
    let describes_the_write = |name: &str| {
        name.starts_with("content-")
            || name.starts_with("if-")
            || name.contains("idempotency")
            || ["accept", "digest", "prefer", "range"].contains(&name)
            || METHOD_OVERRIDES.contains(&&*name.replace('_', "-"))
    };
    let kept = head.headers.iter().filter(|(name, _)| !describes_the_write(name.as_str()));
    let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    // A CMS may choose the site by this header, and the lookup must go to the first request's site.
    if !host_name(head.host()).eq_ignore_ascii_case(host_name(first_host)) {
        headers.remove(FORWARDED_HOST);
    }
    headers
}

fn own_headers(request: LookupRequest) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, template) in &request.plan.own_headers {
        let Some(text) = template.render(&request) else { continue };
        let value = utf8_percent_encode(&text, CONTROLS).to_string();
        if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
            headers.append(name, value);
        }
    }
    if let Some(Ok(token)) = request.plan.own_token.authorization().map(|token| token.parse()) {
        headers.entry(AUTHORIZATION).or_insert(token);
    }
    headers
}
