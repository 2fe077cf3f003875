//! Turns a request into a stored payload, and back. SealedCredentials are never stored in plain text: the signature
//! or token is blanked, and other credentials are encrypted under the route's secret, which the store never sees.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{COOKIE, EXPECT},
};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};

use crate::{
    inbox::Payload,
    ledger::raw::{from_latin1, to_latin1},
    problem::Problem,
    random::random,
    request::{IDEMPOTENCY_KEY, Request, is_credential_name},
    signature::Signer,
    upstream::Outgoing,
};

/// A stored format: a nonce, followed by this as encrypted JSON.
#[derive(Default, Serialize, Deserialize)]
struct SealedCredentials {
    /// The whole target, if its query has credentials.
    target: Option<String>,
    headers: Vec<(String, String)>,
}

pub struct Unpacked {
    pub outgoing: Outgoing,
    /// The index of the secret that the sender used, or 0 if the route no longer has that secret.
    pub secret: usize,
    pub lacks_credentials: bool,
}

pub fn pack(Request { head, sent, .. }: &Request, signer: &Signer, secret: usize) -> Result<Payload, Problem> {
    let (mut headers, mut credentials) = (Vec::new(), SealedCredentials::default());
    for (name, value) in head.headers.iter().filter(|(name, _)| *name != EXPECT) {
        if signer.is_signature(name) {
            headers.push((name.to_string(), signer.blanked(value).to_owned()));
        } else if name == COOKIE || is_credential_name(name.as_str()) {
            credentials.headers.push((name.to_string(), to_latin1(value.as_bytes())));
        } else {
            headers.push((name.to_string(), to_latin1(value.as_bytes())));
        }
    }
    if !head.headers.contains_key(IDEMPOTENCY_KEY) {
        headers.push((IDEMPOTENCY_KEY.to_string(), hex::encode(random::<16>())));
    }
    let whole = to_latin1(&head.target);
    let target = without_credentials(&whole);
    credentials.target = if target == whole { None } else { Some(whole) };

    let key = &signer.keys()[secret];
    let has_credentials = credentials.target.is_some() || !credentials.headers.is_empty();
    let sealed = if has_credentials { seal(&credentials, key, random()) } else { Bytes::new() };
    Ok(Payload { method: head.method.to_string(), target, headers, body: sent.clone(), secret_hint: hint(key), sealed })
}

/// `None` if the payload is not a request.
pub fn unpack(payload: Payload, signer: &Signer) -> Option<Unpacked> {
    let credentials = signer.keys().iter().find_map(|key| unseal(&payload.sealed, key));
    let lacks_credentials = credentials.is_none() && !payload.sealed.is_empty();
    let credentials = credentials.unwrap_or_default();
    let mut headers = HeaderMap::new();
    for (name, value) in payload.headers.iter().chain(&credentials.headers) {
        headers
            .try_append(name.parse::<HeaderName>().ok()?, HeaderValue::from_bytes(&from_latin1(value)).ok()?)
            .ok()?;
    }
    let target = from_latin1(&credentials.target.unwrap_or(payload.target)).into_owned().into();
    Some(Unpacked {
        outgoing: Outgoing {
            spool: None,
            method: payload.method.parse().ok()?,
            target,
            headers,
            spellings: Default::default(),
            body: payload.body,
        },
        secret: signer.keys().iter().position(|key| hint(key) == payload.secret_hint).unwrap_or(0),
        lacks_credentials,
    })
}

fn without_credentials(target: &str) -> String {
    let Some((path, query)) = target.split_once('?') else { return target.to_owned() };
    let is_plain = |pair: &&str| !form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| is_credential_name(&name));
    format!("{path}?{}", query.split('&').filter(is_plain).collect::<Vec<_>>().join("&"))
}

fn seal(credentials: &SealedCredentials, key: &[u8], nonce: [u8; NONCE_LEN]) -> Bytes {
    let mut text = serde_json::to_vec(credentials).expect("strings can be written as JSON");
    let sealed = cipher(key).seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text);
    sealed.expect("headers are far below the cipher's limit");
    [&nonce[..], &text].concat().into()
}

fn unseal(sealed: &[u8], key: &[u8]) -> Option<SealedCredentials> {
    let (nonce, text) = sealed.split_first_chunk()?;
    let mut text = text.to_vec();
    let opened = cipher(key).open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut text).ok()?;
    serde_json::from_slice(opened).ok()
}

fn cipher(key: &[u8]) -> LessSafeKey {
    let key = blake3::derive_key("oncegate 1 webhook credentials", key);
    LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &key).expect("the key has 32 bytes"))
}

fn hint(key: &[u8]) -> u16 {
    let [high, low, ..] = blake3::derive_key("oncegate 1 webhook secret hint", key);
    u16::from_be_bytes([high, low])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_first_release_sealed_still_opens_under_its_secret_alone() {
        let credentials = SealedCredentials { target: None, headers: vec![("cookie".into(), "a=1".into())] };
        assert_eq!(
            (hex::encode(seal(&credentials, b"secret", [7; NONCE_LEN])).as_str(), hint(b"secret")),
            (SEALED, 41419)
        );
        let sealed = hex::decode(SEALED).unwrap();
        assert_eq!(unseal(&sealed, b"secret").unwrap().headers, credentials.headers);
        assert!(unseal(&sealed, b"another").is_none());
    }

    const SEALED: &str = "070707070707070707070707b8877b834143890860d6c2a4d18c588b08873ed78714d56319ca9aeaa8949077\
                          5eed834b43583355575ecd94b172ca5e65f649c7305ee84a5d2c8dc4";
}
