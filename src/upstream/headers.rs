//! What a proxy does to headers, for both ways through the gate.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{CONNECTION, CONTENT_LENGTH, HOST},
};

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The headers present that concern only one connection.
pub fn hop_by_hop(headers: &HeaderMap) -> Vec<HeaderName> {
    let connection = headers.get_all(CONNECTION);
    let nominated = || connection.iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    let is_nominated = |name: &HeaderName| {
        name != HOST
            && name != CONTENT_LENGTH
            && nominated().any(|token| token.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
    };
    headers.keys().filter(|name| HOP_BY_HOP.contains(&name.as_str()) || is_nominated(name)).cloned().collect()
}

pub fn strip_hop_by_hop(headers: &mut HeaderMap) {
    for name in hop_by_hop(headers) {
        headers.remove(name);
    }
}

/// The `X-Forwarded-*` headers to set. Host and scheme from an ingress in front are kept.
pub fn forwarded(
    headers: &HeaderMap,
    client: Option<&HeaderValue>,
) -> impl Iterator<Item = (HeaderName, HeaderValue)> + use<> {
    let chain = client.and_then(|client| {
        let mut chain = Vec::new();
        for earlier in headers.get_all(FORWARDED_FOR) {
            chain.extend_from_slice(earlier.as_bytes());
            chain.extend_from_slice(b", ");
        }
        if chain.is_empty() {
            return Some(client.clone());
        }
        chain.extend_from_slice(client.as_bytes());
        HeaderValue::from_bytes(&chain).ok()
    });
    let host = headers.get(HOST).filter(|_| !headers.contains_key(FORWARDED_HOST)).cloned();
    let proto = (!headers.contains_key(FORWARDED_PROTO)).then(|| HeaderValue::from_static("http"));
    [(FORWARDED_FOR, chain), (FORWARDED_HOST, host), (FORWARDED_PROTO, proto)]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
}
