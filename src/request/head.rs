//! A request's method, target and headers.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{AUTHORIZATION, AsHeaderName, HOST},
};

use crate::{
    document::{Field, Form, Json},
    ledger::host_name,
    problem::{Code, Problem},
    template::{Source, Values, header_fields},
};

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
const MAX_IDEMPOTENCY_KEY_LENGTH: usize = 255;

#[derive(Clone, Debug)]
pub struct Head {
    pub method: Method,
    /// The path and query, as the client sent them.
    pub target: Bytes,
    pub headers: HeaderMap,
    pub query: Form,
    pub spellings: HeaderSpellings,
    /// Credentials from the body, by the name of their field. A query by POST needs them when the body is gone.
    pub body_credentials: Vec<(String, String)>,
    /// What the request wants its answer to show, once its route is known.
    pub view: super::View,
}

/// Header names as the client wrote them. Old software looks for `Authorization` and misses `authorization`.
#[derive(Clone, Debug, Default)]
pub struct HeaderSpellings(pub Vec<Bytes>);

/// What a CMS might take a request's method to be.
#[derive(Clone, Debug)]
pub struct Methods {
    pub sent: Method,
    /// The overrides in the query, then those in headers.
    pub overrides: Vec<Method>,
    /// The overrides in a form's `_method` fields, which are known only once the body is read.
    pub in_form: Vec<Method>,
}

impl Head {
    pub fn new(method: Method, target: &[u8], mut headers: HeaderMap) -> Self {
        let (authority, target) = split_absolute(target);
        if let Some(host) = authority.and_then(|authority| HeaderValue::from_bytes(authority).ok()) {
            headers.insert(HOST, host);
        }
        let end = memchr::memchr(b'#', &target).unwrap_or(target.len());
        let query = memchr::memchr(b'?', &target[..end]).map(|start| target.slice(start + 1..end)).unwrap_or_default();
        Self {
            method,
            target,
            headers,
            query: Form::url_encoded(&query).unwrap_or_default(),
            spellings: HeaderSpellings::default(),
            body_credentials: Vec::new(),
            view: super::View::default(),
        }
    }

    pub fn path(&self) -> &[u8] {
        &self.target[..memchr::memchr2(b'?', b'#', &self.target).unwrap_or(self.target.len())]
    }

    /// The `Host` header, including any port.
    pub fn host(&self) -> &str {
        self.text(HOST).unwrap_or_default()
    }

    /// A `Host` that is not ASCII would be read as none, so two sites would share keys and a lookup would reach neither.
    pub fn require_ascii_host(&self) -> Result<(), Problem> {
        if self.headers.get(HOST).is_none_or(|host| host.as_bytes().is_ascii()) {
            return Ok(());
        }
        let detail = "The Host header is not ASCII. Nothing was sent. Write the name in Punycode, as in `xn--…`.";
        Err(Problem::new(Code::KeyInvalid, detail))
    }

    fn claim(&self, name: &str) -> Option<Field> {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(self.text(AUTHORIZATION)?.split('.').nth(1)?).ok()?;
        Some(Json::parse(&claims.into()).ok()?.member(name)?.field())
    }

    pub fn scheme(&self) -> &str {
        self.text("x-forwarded-proto").unwrap_or("http")
    }

    pub fn methods(&self) -> Methods {
        let in_query =
            self.query.entries.iter().rev().filter(|entry| entry.is_named("_method")).map(|entry| &entry.value[..]);
        // CGI treats `x-a` and `x_a` as the same header.
        let is_override = |name: &HeaderName| {
            resembles_override(name) && METHOD_OVERRIDES.contains(&&*name.as_str().replace('_', "-"))
        };
        let in_headers = self.headers.iter().filter(|(name, _)| is_override(name)).map(|(_, value)| value.as_bytes());
        let overrides = in_query.chain(in_headers).filter_map(Methods::parse).collect();
        // WordPress, for one, reads `post` as POST.
        let sent = Methods::parse(self.method.as_ref().as_bytes()).unwrap_or_else(|| self.method.clone());
        Methods { sent, overrides, in_form: Vec::new() }
    }

    /// The `Idempotency-Key` without its quotes, if there is one.
    pub fn idempotency_key(&self) -> Result<Option<String>, Problem> {
        let invalid = |cause: &str| {
            let remedy = format!("Send one key of 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} characters, such as a UUID.");
            Problem::new(Code::KeyInvalid, format!("The Idempotency-Key header {cause}. {remedy}"))
        };
        let mut keys = self.headers.get_all(IDEMPOTENCY_KEY).iter().map(|value| unquote(value.as_bytes()));
        let Some(first) = keys.next() else { return Ok(None) };
        if keys.any(|other| other != first) {
            return Err(invalid("is given twice with different values"));
        }
        match first {
            None => Err(invalid("is not UTF-8 text, or its quotes are not closed")),
            Some(key) if key.trim().is_empty() => Err(invalid("is empty")),
            Some(key) if key.chars().count() > MAX_IDEMPOTENCY_KEY_LENGTH => Err(invalid("is too long")),
            key => Ok(key),
        }
    }

    /// The method for a CMS that obeys `_method` and `X-HTTP-Method-Override`, and no other override.
    pub fn obeyed_method(&self) -> Method {
        let in_query = self.query.entries.iter().rev().filter(|entry| entry.is_named("_method"));
        let in_headers = self.headers.iter().filter(|(name, _)| name.as_str().replace('_', "-") == METHOD_OVERRIDES[0]);
        let mut named = in_query.map(|entry| &entry.value[..]).chain(in_headers.map(|(_, value)| value.as_bytes()));
        named.find_map(Methods::parse).unwrap_or_else(|| self.methods().sent)
    }

    /// The name and the password in HTTP Basic credentials.
    pub fn basic_credentials(&self) -> Option<(String, String)> {
        let (scheme, encoded) = self.text(AUTHORIZATION)?.split_once(' ')?;
        let pair = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        String::from_utf8_lossy(&pair).split_once(':').map(|(name, password)| (name.into(), password.into()))
    }

    fn text(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// A parameter that `target` has already is never replaced. Name and value must be percent-encoded.
pub fn add_parameter(target: &mut String, name: &str, value: &str) {
    if target.split(['?', '&']).skip(1).all(|pair| pair.split('=').next() != Some(name)) {
        let separator = if target.contains('?') { '&' } else { '?' };
        target.push_str(&format!("{separator}{name}={value}"));
    }
}

impl HeaderSpellings {
    pub fn of(&self, name: &HeaderName) -> Option<&Bytes> {
        self.0.iter().find(|written| written.eq_ignore_ascii_case(name.as_ref()))
    }
}

impl Values for Head {
    fn get(&self, source: &Source) -> Vec<Field> {
        match source {
            Source::Query(path) => self.query.fields(path),
            Source::Header(name) => header_fields(&self.headers, name),
            Source::BasicUser => self.basic_credentials().map(|(name, _)| Field::Text(name)).into_iter().collect(),
            Source::Claim(name) => self.claim(name).into_iter().collect(),
            Source::Host => vec![Field::Text(host_name(self.host()).to_lowercase())],
            _ => Vec::new(),
        }
    }
}

impl Methods {
    pub fn parse(name: &[u8]) -> Option<Method> {
        let name = name.trim_ascii();
        if name.iter().any(u8::is_ascii_lowercase) {
            return Method::from_bytes(&name.to_ascii_uppercase()).ok();
        }
        Method::from_bytes(name).ok()
    }

    pub fn all(&self) -> impl Iterator<Item = &Method> {
        self.overrides.iter().chain(&self.in_form).chain([&self.sent])
    }

    /// The method that a CMS uses if it obeys every kind of override.
    pub fn effective(&self) -> &Method {
        self.overrides.first().unwrap_or(&self.sent)
    }

    pub fn may_delete(&self) -> bool {
        self.all().any(|method| method == Method::DELETE)
    }

    /// Whether the request only reads, whichever of these methods the CMS uses.
    pub fn are_safe(&self) -> bool {
        self.all().all(|method| matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS))
    }
}

/// A quick test that lets plain reads skip all parsing. It may say yes for a request that has no override.
pub fn may_override_method(target: &[u8], headers: &HeaderMap) -> bool {
    let query = memchr::memchr(b'?', target).map_or(&[][..], |start| &target[start..]);
    let in_query = query.contains(&b'%') || query.windows(6).any(|word| word == b"method");
    in_query || headers.keys().any(resembles_override)
}

/// A cheap filter that every name in `METHOD_OVERRIDES` passes.
fn resembles_override(name: &HeaderName) -> bool {
    matches!(name.as_str().as_bytes(), [b'x', _, b'h' | b'm', ..]) && name.as_str().contains("method")
}

/// Splits `http://host/path` into its authority and its path. Any other target has no authority.
fn split_absolute(target: &[u8]) -> (Option<&[u8]>, Bytes) {
    let scheme_end =
        memchr::memmem::find(target, b"://").filter(|&end| target[..end].iter().all(u8::is_ascii_alphabetic));
    let Some(rest) = scheme_end.map(|end| &target[end + 3..]) else { return (None, Bytes::copy_from_slice(target)) };
    let (authority, path) = rest.split_at(memchr::memchr3(b'/', b'?', b'#', rest).unwrap_or(rest.len()));
    let slash: &[u8] = if path.starts_with(b"/") { b"" } else { b"/" };
    (authority.rsplit(|&byte| byte == b'@').next(), [slash, path].concat().into())
}

/// Reads a quoted string (RFC 8941). A key without quotes is returned as it is.
fn unquote(value: &[u8]) -> Option<String> {
    let text = std::str::from_utf8(value).ok()?.trim();
    let Some(quoted) = text.strip_prefix('"') else { return Some(text.to_owned()) };
    let (mut key, mut rest) = (String::new(), quoted.chars());
    loop {
        match rest.next()? {
            // Only parameters may follow the closing quote.
            '"' => return matches!(rest.next(), None | Some(';')).then_some(key),
            '\\' => key.push(rest.next()?),
            other => key.push(other),
        }
    }
}
