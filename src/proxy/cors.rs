//! Lets a browser read the responses that the gate makes itself, wherever the CMS allows the page's origin.
//!
//! The gate has no policy of its own. It repeats what the CMS last said to that origin at that address.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{
        ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS,
        ACCESS_CONTROL_REQUEST_METHOD, HOST, ORIGIN, VARY,
    },
};

use crate::{
    locked,
    upstream::{
        Outgoing, Upstream,
        headers::{FORWARDED_HOST, FORWARDED_PROTO},
    },
};

const PERMISSION_HEADERS: [HeaderName; 3] =
    [ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_EXPOSE_HEADERS];
const OWN_HEADERS: &str =
    "Location, Retry-After, Idempotent-Replayed, Oncegate-Outcome, Oncegate-Key, Oncegate-Mismatch";
/// After this long the CMS is asked again. If it does not answer, its last word stands.
const FRESH_FOR: Duration = Duration::from_secs(60);
const PREFLIGHT_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_ENTRIES: usize = 1024;
/// An origin, a host and a path, hashed because each is a client's text.
type Place = blake3::Hash;

#[derive(Default)]
pub struct Permissions(Mutex<HashMap<Place, Permission>>);

#[derive(Clone)]
struct Permission {
    headers: HeaderMap,
    learnt_at: Instant,
}

/// A request that has an `Origin`.
pub struct CrossOrigin {
    place: Place,
    preflight: Outgoing,
}

impl CrossOrigin {
    pub fn of(method: &Method, target: &[u8], headers: &HeaderMap) -> Option<Box<Self>> {
        let origin = headers.get(ORIGIN)?.as_bytes();
        let host = headers.get(HOST).map(HeaderValue::as_bytes).unwrap_or_default();
        let path = target.split(|&byte| byte == b'?').next().unwrap_or_default();
        let names = [ORIGIN, HOST, FORWARDED_HOST, FORWARDED_PROTO].into_iter();
        let mut asked: HeaderMap = names.filter_map(|name| Some((name.clone(), headers.get(name)?.clone()))).collect();
        asked.insert(ACCESS_CONTROL_REQUEST_METHOD, method.as_str().parse().ok()?);
        let preflight = Outgoing {
            method: Method::OPTIONS,
            target: Bytes::copy_from_slice(target),
            headers: asked,
            spellings: Default::default(),
            body: Bytes::new(),
            spool: None,
        };
        Some(Box::new(Self { place: blake3::hash(&[origin, host, path].join(&b'\n')), preflight }))
    }
}

impl Permissions {
    /// `answer` has the headers that the CMS gave to the request, or to its preflight.
    pub fn learn(&self, request: &CrossOrigin, answer: &HeaderMap) {
        let mut headers = HeaderMap::new();
        for (name, value) in answer.iter().filter(|(name, _)| PERMISSION_HEADERS.contains(name)) {
            // A copy, since the value would keep the whole of the answer's buffer alive.
            headers.extend(HeaderValue::from_bytes(value.as_bytes()).map(|value| (name.clone(), value)));
        }
        let mut known = locked(&self.0);
        if known.len() >= MOST_ENTRIES && !known.contains_key(&request.place) {
            let oldest = known.iter().min_by_key(|(_, it)| it.learnt_at).map(|(place, _)| *place);
            known.retain(|place, _| Some(*place) != oldest);
        }
        known.insert(request.place, Permission { headers, learnt_at: Instant::now() });
    }

    /// Gives a response that is not the CMS's answer to this very request the headers that the CMS would give it.
    pub async fn apply(&self, request: &CrossOrigin, response: &mut HeaderMap, upstream: &Upstream) {
        // A stored answer that allows this origin by name needs no other word from the CMS.
        if response.get(ACCESS_CONTROL_ALLOW_ORIGIN) != request.preflight.headers.get(ORIGIN) {
            let known = || locked(&self.0).get(&request.place).cloned();
            if known().is_none_or(|it| it.learnt_at.elapsed() > FRESH_FOR)
                && let Ok(answer) = upstream.send(&request.preflight, PREFLIGHT_TIMEOUT, 0).await
                && answer.status < 500
            {
                self.learn(request, &answer.headers);
            }
            if let Some(permission) = known().filter(|it| it.headers.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN)) {
                response.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
                response.extend(permission.headers);
                response.append(VARY, HeaderValue::from_static("Origin"));
            }
        }
        expose_own_headers(response);
    }
}

pub fn expose_own_headers(response: &mut HeaderMap) {
    if response.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN) {
        response.append(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(OWN_HEADERS));
    }
}
