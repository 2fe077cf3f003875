//! Takes a request, written as text, through routing to its identity.

use bytes::Bytes;

use crate::{
    config::{Config, ConfigLoader, Size},
    once::{Identity, identify},
    request::{Head, Request},
    route,
};

/// One route called `a` with these `once` settings, and `Idempotency-Key` for other paths.
pub fn config(once: &str) -> Config {
    let rules = "[{ method: POST, path: /a }, { method: POST, path: '/sites/{site}/{*rest}' }]";
    let text = format!(
        "upstream: {{ url: 'http://cms.example' }}\nidempotency_key: {{ enabled: true }}\n\
         routes: [{{ name: a, match: {rules}, once: {{ {once} }} }}]"
    );
    ConfigLoader::default().load_text("gate.yaml", &text).unwrap()
}

/// `head` is the method and the target, then a header on each line.
pub fn request(head: &str, body: impl AsRef<[u8]>) -> Request {
    let mut lines = head.lines();
    let (method, target) = lines.next().unwrap().split_once(' ').unwrap();
    let headers = lines.map(|line| line.split_once(": ").unwrap());
    let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let head = Head::new(method.parse().unwrap(), target.as_bytes(), headers);
    Request::new(head, Bytes::copy_from_slice(body.as_ref()), Size(1 << 24))
}

pub fn identity(config: &Config, head: &str, body: impl AsRef<[u8]>) -> Identity {
    let request = request(head, body);
    let matched = route::by_request(config, &request).expect("a route matches");
    let once = matched.route.once().unwrap();
    identify(once, &request, &matched.captures, &[7; 32]).map_err(|problem| problem.detail).unwrap()
}
