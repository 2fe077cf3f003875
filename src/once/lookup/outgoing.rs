//! The request that carries a question to the CMS, and whose credentials it has.

use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, COOKIE, HOST},
};
use percent_encoding::percent_encode_byte;

use super::LookupRequest;
use crate::{
    config::Written,
    ledger::{KeyMetadata, host_name},
    request::{Credentials, Head, METHOD_OVERRIDES},
    template::{Source, Template},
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
    if request.is_lent && request.credentials.is_some() {
        add_site_headers(&mut headers, request);
    }
    for (name, value) in [(ACCEPT_ENCODING, "identity"), (CACHE_CONTROL, "no-cache"), (HOST, host)] {
        if let Ok(value) = HeaderValue::from_bytes(value.as_bytes()) {
            headers.insert(name, value);
        }
    }
    for (name, default) in [(ACCEPT, "application/json"), (FORWARDED_PROTO, scheme), (FORWARDED_HOST, host)] {
        if !default.is_empty()
            && let Ok(default) = HeaderValue::from_bytes(default.as_bytes())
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

/// An operator lends only credentials, and the lookup must still reach the site that the write went to.
fn add_site_headers(lent: &mut HeaderMap, request: LookupRequest) {
    let mut headers = own_headers(request);
    let namespace = request.plan.key.namespace.as_ref().and_then(Template::sole_choice);
    if let Some([Source::Header(name)]) = namespace.map(|choice| choice.sources())
        && let Some(Ok(value)) =
            request.metadata.namespace.as_ref().map(|name| HeaderValue::from_bytes(name.as_bytes()))
    {
        headers.entry(name).or_insert(value);
    }
    // A header such as `X-Site-Key` may well choose the site, so only those that always log someone in are left out.
    for (name, value) in headers.iter().filter(|(name, _)| ![AUTHORIZATION, COOKIE].contains(name)) {
        lent.entry(name).or_insert(value.clone());
    }
}

fn own_headers(request: LookupRequest) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for (name, template) in &request.plan.own_headers {
        let Some(text) = template.render(&request) else { continue };
        if let (Ok(name), Ok(value)) =
            (name.parse::<HeaderName>(), HeaderValue::from_bytes(escape_controls(&text).as_bytes()))
        {
            headers.append(name, value);
        }
    }
    if let Some(Ok(token)) =
        request.plan.own_token.authorization().map(|token| HeaderValue::from_bytes(token.as_bytes()))
    {
        headers.entry(AUTHORIZATION).or_insert(token);
    }
    headers
}

/// Only control characters are escaped, since the value may name the site, and another spelling would name another.
fn escape_controls(text: &str) -> String {
    let escape = |c: char| if c.is_ascii_control() { percent_encode_byte(c as u8).to_owned() } else { c.to_string() };
    text.chars().map(escape).collect()
}
