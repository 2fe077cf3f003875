//! The credentials in a sample: how to keep them out of all output, and how to make wrong ones.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    edit::with_text,
    fields::{SHORTEST_TOKEN, SampleField},
};
use crate::{
    request::{Credentials, Request, is_credential_name},
    template::{Source, Values},
};

const SCRAMBLED_LENGTH: usize = 12;
/// Hiding a shorter text would garble ordinary words.
const SHORTEST_HIDDEN: usize = 4;
const ORDINARY_HEADERS: [&str; 12] = [
    "accept",
    "content-",
    "host",
    "user-agent",
    "origin",
    "referer",
    "idempotency",
    "x-forwarded",
    "x-request",
    "sec-",
    "cache-",
    "prefer",
];

/// The texts that no output may have, the longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// `in_body` are the fields that a route calls credentials.
    pub fn of(request: &Request, in_body: &[Source]) -> Self {
        let mut texts = Vec::new();
        for SampleField { text, .. } in credentials(request, in_body) {
            let whole = [wrong(&text), basic_pair(&text).map(|(_, password)| password).unwrap_or_default(), text];
            for text in whole {
                // The word before a token, and the name of a cookie, are no secret.
                let values = text.split(';').map(|cookie| match cookie.trim_end_matches('=').split_once('=') {
                    Some((name, _)) => &cookie[name.len() + 1..],
                    None => cookie.rsplit(' ').next().unwrap_or_default(),
                });
                texts.extend(values.filter(|value| value.len() * 2 >= SCRAMBLED_LENGTH).map(str::to_owned));
                texts.push(form_urlencoded::byte_serialize(text.as_bytes()).collect());
                texts.push(text);
            }
        }
        texts.retain(|text| text.len() >= SHORTEST_HIDDEN);
        texts.sort_by_key(|text| std::cmp::Reverse(text.len()));
        Self(texts)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

/// `request` with every credential changed; `None` if it has none.
pub fn with_wrong_credentials(request: &Request, in_body: &[Source]) -> Option<Request> {
    let all = Some(credentials(request, in_body)).filter(|all| !all.is_empty())?;
    all.iter().try_fold(request.clone(), |request, it| with_text(&request, &it.source, &wrong(&it.text)))
}

/// The headers that may be credentials, although the gate would not take their names for such.
pub fn unrecognised_credentials(request: &Request) -> Vec<String> {
    let is_ordinary = |name: &str| name == "cookie" || ORDINARY_HEADERS.iter().any(|own| name.starts_with(own));
    let long = request.head.headers.iter().filter(|(_, value)| value.len() >= SHORTEST_TOKEN);
    let names = long.map(|(name, _)| name.to_string());
    names.filter(|name| !is_ordinary(name) && !is_credential_name(name)).collect()
}

fn credentials(request: &Request, in_body: &[Source]) -> Vec<SampleField> {
    let unrecognised = unrecognised_credentials(request).into_iter().map(|name| format!("header.{name}"));
    let names = Credentials::of(&request.head, None).names().into_iter().chain(unrecognised);
    let named = names.chain(["header.cookie".into()]).filter_map(|name| name.parse().ok());
    let by_name = SampleField::all_of(request).into_iter().filter(SampleField::is_secret).map(|field| field.source);
    let mut all = Vec::new();
    for source in named.chain(in_body.iter().cloned()).chain(by_name) {
        let text = request.get(&source).pop().and_then(|field| field.text().map(str::to_owned));
        all.extend(text.map(|text| SampleField { source, text }).filter(|field| !all.contains(field)));
    }
    all
}

/// A credential of the same form that is not valid.
fn wrong(text: &str) -> String {
    // A wrong password could lock the real user out, so it is the user that is changed.
    if basic_pair(text).is_some() {
        return format!("Basic {}", BASE64_STANDARD.encode("oncegate-nobody:wrong-password"));
    }
    scrambled(text)
}

/// `text` with other last characters of the same kinds.
pub fn scrambled(text: &str) -> String {
    let scramble = |value: &str| {
        let after_name = value.trim_end_matches('=').rfind([' ', '=']).map_or(0, |at| at + 1);
        let start = after_name.max(value.len().saturating_sub(SCRAMBLED_LENGTH));
        value.char_indices().map(|(at, letter)| if at < start { letter } else { next_of_kind(letter) }).collect()
    };
    text.split(';').map(scramble).collect::<Vec<String>>().join(";")
}

/// A hexadecimal token stays hexadecimal, so that it is refused as wrong and not as malformed.
fn next_of_kind(letter: char) -> char {
    let kinds = ['0'..='9', 'a'..='f', 'g'..='z', 'A'..='F', 'G'..='Z'];
    let kind = kinds.into_iter().find(|kind| kind.contains(&letter));
    kind.map_or(letter, |kind| kind.clone().find(|own| *own > letter).unwrap_or(*kind.start()))
}

fn basic_pair(header: &str) -> Option<(String, String)> {
    let (_, encoded) = header.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    pair.split_once(':').map(|(user, password)| (user.into(), password.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{config::Size, request::Head};

    #[test]
    fn every_credential_is_hidden_and_changed_wherever_it_is() {
        let headers = [
            ("authorization", "Basic YW5uOnMzY3JldCE="),
            ("cookie", "a=1; sid=cookie-value"),
            ("x-pass", "0123456789abcdef"),
        ];
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let head = Head::new(http::Method::POST, b"/a?api_key=query%2Fvalue", headers.into_iter().collect());
        let request = Request::new(head, r#"{"url_key": "kept", "token": "body-value"}"#.into(), Size(usize::MAX));
        let shown = "s3cret! YW5uOnMzY3JldCE= cookie-value 0123456789abcdef query%2Fvalue query/value body-value kept";
        assert_eq!(Secrets::of(&request, &[]).hide(shown), "*** *** *** *** *** *** *** kept");

        let changed = with_wrong_credentials(&request, &[]).unwrap();
        assert_eq!(changed.head.headers["x-pass"], "012356789 0bcdefa".replace(' ', ""));
        let same = credentials(&changed, &[]).into_iter().filter(|field| credentials(&request, &[]).contains(field));
        assert_eq!(same.count(), 0);
    }
}
