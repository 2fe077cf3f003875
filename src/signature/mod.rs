//! Checks a sender's signature, and writes a fresh one for the handler.

mod canonical;
mod scheme;
mod senders;
#[cfg(test)]
mod tests;

use std::{fmt, time::Duration};

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, HeaderName, HeaderValue};
use scheme::{Encoding, HeaderLayout, Scheme, SignedContent, TimeUnit};
pub use senders::Sender;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::ledger::Timestamp;

const BEARER: &str = "Bearer ";

/// A route's scheme with its secrets.
pub struct Signer {
    /// `None` if the header holds the secret itself.
    scheme: Option<Scheme>,
    /// The possible names of the signature header. The first one that a request has is verified.
    names: Vec<HeaderName>,
    keys: Vec<Vec<u8>>,
    window: Duration,
}

pub struct SignedRequest<'a> {
    pub method: &'a str,
    pub target: &'a str,
    pub headers: &'a HeaderMap,
    /// The body as it was sent, still compressed if it was.
    pub body: &'a [u8],
}

#[derive(Debug)]
pub struct Verified {
    /// The index of the secret that matched.
    pub secret: usize,
    /// A hash of the signed bytes, if they include a time. It identifies a replay even if the header is respelled.
    pub signed: Option<[u8; 32]>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSignature {
    #[error("the `{0}` header is missing; set the secret at the sender, and check the route's `sender` and `header`")]
    Missing(HeaderName),
    #[error("the `{0}` header has no signature or no time in this sender's form; check the route's `sender`")]
    Malformed(HeaderName),
    #[error("the `{0}` header fits none of the route's `secrets`; check them, and that nothing alters the request")]
    Wrong(HeaderName),
    #[error(
        "the signed time is {} away from the gate's, and the route's `window` is {}; check both clocks",
        humantime::format_duration(Duration::from_secs(.off_by.as_secs())),
        humantime::format_duration(*.window)
    )]
    OutsideWindow { off_by: Duration, window: Duration },
}

impl Signer {
    /// The key that a secret stands for, or what is wrong with the secret.
    pub fn key(scheme: Option<Scheme>, secret: &str) -> Result<Vec<u8>, &'static str> {
        if secret.trim().is_empty() {
            return Err("is empty, which would let anyone sign; give the sender's secret");
        }
        match scheme {
            Some(scheme) => scheme.content.key(secret),
            None if secret.trim() == secret && HeaderValue::from_str(secret).is_ok() => Ok(secret.into()),
            None => Err("cannot stand in a header; remove line breaks, and spaces at either end"),
        }
    }

    /// `names` and `keys` must not be empty.
    pub fn new(scheme: Option<Scheme>, names: Vec<HeaderName>, keys: Vec<Vec<u8>>, window: Duration) -> Self {
        Self { scheme, names, keys, window }
    }

    pub fn keys(&self) -> &[Vec<u8>] {
        &self.keys
    }

    pub fn is_signature(&self, name: &HeaderName) -> bool {
        self.names.contains(name)
    }

    pub fn verify(&self, request: &SignedRequest, now: Timestamp) -> Result<Verified, BadSignature> {
        let header = self.names.iter().find(|name| request.headers.contains_key(*name));
        let header = header.ok_or_else(|| BadSignature::Missing(self.names[0].clone()))?;
        let wrong = || BadSignature::Wrong(header.clone());
        let Some(scheme) = self.scheme else {
            let (secret, _) = self.match_token(&request.headers[header]).ok_or_else(wrong)?;
            return Ok(Verified { secret, signed: None });
        };

        let (time, signatures) = scheme.layout.read(request.headers, header);
        let time = match scheme.content.time_header(header) {
            Some(name) => header_text(request.headers, &name).unwrap_or_default(),
            None => time.unwrap_or_default(),
        };
        let signed_at = scheme.content.unit().map(|unit| parse_time(time, unit));
        let signatures: Vec<_> = signatures.into_iter().filter_map(|text| scheme.encoding.decode(text)).collect();
        if signatures.is_empty() || signed_at == Some(None) {
            return Err(BadSignature::Malformed(header.clone()));
        }

        let (before, after) = scheme.content.around_body(request, header, time);
        let is_listed = |expected: Vec<u8>| signatures.iter().any(|given| bool::from(given.ct_eq(&expected)));
        let secret = self.keys.iter().position(|key| is_listed(mac(key, [&before, request.body, &after])));
        let secret = secret.ok_or_else(wrong)?;

        let Some(signed_at) = signed_at.flatten() else {
            return Ok(Verified { secret, signed: None });
        };
        let off_by = now.since(signed_at).max(signed_at.since(now));
        if off_by > self.window {
            return Err(BadSignature::OutsideWindow { off_by, window: self.window });
        }
        let signed = blake3::Hasher::new().update(&before).update(request.body).update(&after).finalize();
        Ok(Verified { secret, signed: Some(signed.into()) })
    }

    /// The index of the matching secret, and its prefix in the header. Comparing hashes hides the length of a secret.
    fn match_token(&self, value: &HeaderValue) -> Option<(usize, &'static str)> {
        ["", BEARER].into_iter().find_map(|prefix| {
            let given = blake3::hash(value.as_bytes().strip_prefix(prefix.as_bytes())?);
            self.keys.iter().position(|key| blake3::hash(key) == given).map(|secret| (secret, prefix))
        })
    }

    /// What may be stored in the place of a signature header's value: enough for `sign`, and nothing secret.
    pub fn blanked(&self, value: &HeaderValue) -> &'static str {
        if self.scheme.is_some() {
            return "";
        }
        self.match_token(value).map_or("", |(_, prefix)| prefix)
    }

    /// Fills in the blanked signature as the sender would now. It signs with `secret`, and also with the route's other
    /// secrets if the scheme allows several signatures.
    pub fn sign(
        &self,
        method: &str,
        target: &str,
        headers: &mut HeaderMap,
        body: &[u8],
        secret: usize,
        now: Timestamp,
    ) {
        let mut names: Vec<_> = self.names.iter().filter(|name| headers.contains_key(*name)).collect();
        if names.is_empty() {
            names.push(&self.names[0]);
        }
        let Some(scheme) = self.scheme else {
            let prefix = headers.get(names[0]).map(HeaderValue::as_bytes).filter(|blank| *blank == BEARER.as_bytes());
            let token = [prefix.unwrap_or_default(), &self.keys[secret]].concat();
            headers.insert(names[0], HeaderValue::from_bytes(&token).expect("tokens were checked"));
            return;
        };

        let time = scheme.content.unit().map_or(0, |unit| now.0 / unit as i64);
        let others = (0..self.keys.len()).filter(|&other| scheme.lists_several && other != secret);
        let keys: Vec<_> = [secret].into_iter().chain(others).map(|index| &self.keys[index]).collect();
        let verified_id = headers.get(scheme::related_header(names[0], "id")).cloned();
        for header in names {
            if let Some(name) = scheme.content.time_header(header) {
                headers.insert(name, time.into());
            }
            match (scheme.content, &verified_id) {
                (SignedContent::Request, _) => canonical::update_list(headers),
                // Only one family of headers (`webhook-` or `svix-`) was verified, so only its id may be signed.
                (SignedContent::IdTimeAndBody, Some(id)) => {
                    drop(headers.insert(scheme::related_header(header, "id"), id.clone()))
                }
                _ => {}
            }
            let (request, time) = (SignedRequest { method, target, headers, body }, time.to_string());
            let (before, after) = scheme.content.around_body(&request, header, &time);
            let signature = |key: &&Vec<u8>| scheme.encoding.encode(&mac(key, [&before, body, &after]));
            let value = scheme.layout.write(&time, &keys.iter().map(signature).collect::<Vec<_>>());
            headers.insert(header, value.parse().expect("signatures are printable"));
        }
    }
}

/// Leaves the keys out, since they are secret.
impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signer").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

fn mac(key: &[u8], pieces: [&[u8]; 3]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    pieces.into_iter().for_each(|piece| mac.update(piece));
    mac.finalize().into_bytes().to_vec()
}

/// Accepts only the canonical spelling. Where the time follows the body, a forger could otherwise move a zero from the
/// end of the body to the start of the time.
fn parse_time(text: &str, unit: TimeUnit) -> Option<Timestamp> {
    let count = text.parse::<i64>().ok().filter(|count| count.to_string() == text)?;
    Some(Timestamp(count.saturating_mul(unit as i64)))
}

fn header_text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
