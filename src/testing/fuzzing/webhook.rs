//! Signature headers, events, revisions and stored payloads.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use http::Method;

use super::{NOW, load, parse_message, request_of};
use crate::{
    config::{Config, Sender},
    inbox::Revision,
    request::Request,
    route::Captures,
    signature::{Scheme, SignedRequest, Signer},
    webhook::{pack_payload, read_event, unpack_payload},
};

const SECRETS: [&str; 2] = ["whsec_Zmlyc3Qgc2VjcmV0", "whsec_c2Vjb25kIHNlY3JldA"];

/// The first line is a sender, or a scheme as JSON, and a target. Headers and a body follow.
pub fn signature(input: &[u8]) {
    let (line, mut headers, body) = parse_message(input);
    if let Ok(revision) = String::from_utf8_lossy(&body).parse::<Revision>() {
        assert_eq!(revision.to_string().parse(), Ok(revision), "a stored revision reads as another");
    }
    let line = String::from_utf8_lossy(line);
    let Some((sender, target)) = line.rsplit_once(' ') else { return };
    let built_in = serde_json::from_value::<Sender>(sender.into()).map(|sender| sender.scheme().clone());
    let Ok(scheme) = built_in.or_else(|_| serde_json::from_str::<Scheme>(sender)) else { return };
    let Ok(names) = scheme.header.iter().map(|name| name.parse()).collect::<Result<Vec<_>, _>>() else { return };
    if names.is_empty() || !scheme.faults().is_empty() || names.iter().any(|name| scheme.reuses(name, &names)) {
        return;
    }
    let keys = SECRETS.map(|secret| scheme.key_of(secret).expect("they suit every sender"));
    let signer = Signer::new(scheme, names, keys.into(), Duration::from_secs(300));

    let request = request_of(Method::POST, target.as_bytes(), headers.clone(), body.clone());
    check_event(sender, &request);
    check_payload(&request, &signer);

    let verify = |headers: &_| signer.verify(&SignedRequest { method: "POST", target, headers, body: &body }, NOW);
    let _ = verify(&headers).map_err(|refusal| refusal.to_string());
    for (_, value) in headers.iter_mut().filter(|(name, _)| signer.is_signature(name)) {
        *value = http::HeaderValue::from_static(signer.blanked(value));
    }
    signer.sign("POST", target, &mut headers, &body, 1, NOW);
    // A list of signed headers that names the signature itself can never have been verified.
    let signs_itself = headers
        .get("x-contentful-signed-headers")
        .is_some_and(|list| list.to_str().is_ok_and(|list| list.contains("x-contentful-signature")));
    assert!(signs_itself || verify(&headers).is_ok(), "a fresh signature does not verify");
}

/// An event that arrives twice has the same digests.
fn check_event(sender: &str, request: &Request) {
    static ROUTES: LazyLock<Arc<Config>> = LazyLock::new(|| {
        let route = |sender| {
            let webhook = format!("{{ sender: {sender}, secrets: {} }}", SECRETS[0]);
            format!("{{ name: {sender}, match: {{ method: POST, path: /{sender} }}, webhook: {webhook} }}")
        };
        let routes = ["generic", "contentful", "ghost", "github", "sanity", "shopify", "standard", "stripe"].map(route);
        load(&format!("upstream: {{ url: 'http://cms.example' }}\nroutes: [{}]", routes.join(", ")))
    });

    let Some(webhook) = ROUTES.routes.iter().filter_map(|route| route.webhook()).find(|it| it.name == sender) else {
        return;
    };
    let read = || read_event(sender, webhook, request, &Captures::default(), None, 0).0;
    let (event, repeat) = (read(), read());
    assert!(event.digests().eq(repeat.digests()), "a repeat passes for a new event");
    assert!(!event.name.iter().chain(&event.delivery_id).any(|text| text.contains('\n')), "a name has two lines");
}

/// The handler gets the request that was stored, but for its signature.
fn check_payload(request: &Request, signer: &Signer) {
    let Ok(payload) = pack_payload(request, signer, 1) else { return };
    let unpacked = unpack_payload(payload, signer).expect("it is a request");
    let (stored, head) = (&unpacked.outgoing, &request.head);
    assert_eq!((&stored.target, &stored.body, unpacked.lacks_credentials), (&head.target, &request.sent, false));
    for name in head.headers.keys().filter(|name| !signer.is_signature(name) && *name != "expect") {
        assert!(stored.headers.get_all(name) == head.headers.get_all(name), "{name} has changed");
    }
}
