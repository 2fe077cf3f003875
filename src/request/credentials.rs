//! Which parts of a request say who sent it. Stored callers depend on this, so it must never change.

use http::header::{AUTHORIZATION, COOKIE};

use super::Head;
use crate::{document::push_prefixed, ledger::Caller};

const MARKS: [&str; 7] = ["auth", "authorization", "authentication", "key", "token", "secret", "oauth"];
/// For names written as one word, such as `apikey`.
const ENDINGS: [&str; 7] = ["token", "secret", "apikey", "authkey", "accesskey", "secretkey", "appkey"];
/// Keys that name a request, not its sender.
const NOT_CREDENTIALS: [&str; 3] = ["idempotency", "websocket", "oncegate"];

/// Names and values, each list sorted by name.
pub struct Credentials<'a> {
    headers: Vec<(&'a str, &'a [u8])>,
    query: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Credentials<'a> {
    /// `listed` is the route's `caller_headers`.
    pub fn of(head: &'a Head, listed: Option<&[String]>) -> Self {
        let headers_where = |counts: &dyn Fn(&str) -> bool| {
            let all = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
            let mut headers: Vec<_> = all.filter(|(name, value)| !value.is_empty() && counts(name)).collect();
            headers.sort_by_key(|(name, _)| *name);
            headers
        };
        if let Some(listed) = listed {
            let headers = headers_where(&|name| listed.iter().any(|own| own.eq_ignore_ascii_case(name)));
            return Self { headers, query: Vec::new() };
        }
        let query = Self::in_query(head);
        let mut headers = headers_where(&|name| name == AUTHORIZATION.as_str() || marks_a_credential(name));
        if headers.is_empty() && query.is_empty() {
            headers = headers_where(&|name| name == COOKIE.as_str());
        }
        Self { headers, query }
    }

    pub fn in_query(head: &'a Head) -> Vec<(&'a [u8], &'a [u8])> {
        let all = head.query.entries.iter().map(|entry| (&entry.name[..], &entry.value[..]));
        let mut query: Vec<_> = all
            .filter(|(name, value)| !value.is_empty() && marks_a_credential(&String::from_utf8_lossy(name)))
            .collect();
        query.sort_by_key(|(name, _)| *name);
        query
    }

    pub fn caller(&self, secret: &[u8; 32]) -> Caller {
        let headers = self.headers.iter().map(|(name, value)| (b'h', name.as_bytes(), *value));
        let mut material = Vec::new();
        for (place, name, value) in headers.chain(self.query.iter().map(|(name, value)| (b'q', *name, *value))) {
            material.push(place);
            push_prefixed(&mut material, name);
            push_prefixed(&mut material, value);
        }
        if material.is_empty() { Caller::ANONYMOUS } else { Caller(blake3::keyed_hash(secret, &material).into()) }
    }

    pub fn has_parameter(&self, name: &[u8]) -> bool {
        self.query.iter().any(|(own, _)| *own == name)
    }

    /// What counted, as `header.NAME` and `query.NAME`.
    pub fn names(&self) -> Vec<String> {
        let headers = self.headers.iter().map(|(name, _)| format!("header.{name}"));
        headers.chain(self.query.iter().map(|(name, _)| format!("query.{}", String::from_utf8_lossy(name)))).collect()
    }
}

/// Goes by whole words, so that `author` and `keyword` are not credentials.
pub fn marks_a_credential(name: &str) -> bool {
    let mut spaced = String::with_capacity(name.len() + 4);
    let mut after_lower_case = false;
    for letter in name.chars() {
        if after_lower_case && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower_case = letter.is_ascii_lowercase();
        spaced.push(letter.to_ascii_lowercase());
    }
    let is_mark = |word: &str| MARKS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    spaced.split(|c: char| !c.is_ascii_alphabetic()).any(is_mark)
        && !NOT_CREDENTIALS.iter().any(|word| spaced.contains(word))
}

#[cfg(test)]
mod tests {
    use super::marks_a_credential;

    #[test]
    fn names_are_read_as_words() {
        for name in ["x-api-key", "apikey", "accessToken", "x-auth", "client_secret", "x-csrftoken", "apiKey"] {
            assert!(marks_a_credential(name), "{name}");
        }
        for name in ["author", "keyword", "monkey", "idempotency-key", "x-idempotency-key", "sec-websocket-key"] {
            assert!(!marks_a_credential(name), "{name}");
        }
    }
}
