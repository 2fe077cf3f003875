//! Takes a batch apart into the requests that its items would be alone, and puts a batch and its answer together again.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method,
    header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION},
};
use serde_json::{Value, json};

use super::{Content, Credentials, Head, IDEMPOTENCY_KEY, METHOD_OVERRIDES, Methods, Request};
use crate::{
    config::{Batch, BatchOf, Size},
    document::{Json, PathStep},
    route::Captures,
};

pub struct BatchRequest {
    pub settings: Arc<Batch>,
    pub is_atomic: bool,
    request: Request,
    document: Json,
    list: Json,
    items: Vec<Json>,
    prefix: String,
}

impl Batch {
    /// The request's list of items, if it has one.
    pub fn list_in(&self, request: &Request) -> Option<Json> {
        let Content::Json(document) = &request.content else { return None };
        document.select(&self.items).pop().filter(Json::is_list)
    }
}

impl BatchRequest {
    /// `None` unless the body has a list of items.
    pub fn new(settings: Arc<Batch>, request: Request, captures: &Captures) -> Option<Self> {
        let (Content::Json(document), Some(list)) = (request.content.clone(), settings.list_in(&request)) else {
            return None;
        };
        let values = (&request, captures);
        let prefix = settings.prefix.as_ref().map_or(Some(String::new()), |prefix| prefix.render_target(&values))?;
        let is_atomic =
            settings.of == BatchOf::Records || settings.atomic_if.iter().any(|condition| condition.fits(&values));
        let prefix = prefix.trim_end_matches('/').to_owned();
        Some(Self { settings, is_atomic, request, document, items: list.items(), list, prefix })
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The item as a request of its own, with the batch's credentials. `None` if it has no path.
    pub fn alone(&self, index: usize) -> Option<Request> {
        let (item, outer) = (&self.items[index], &self.request.head);
        let (method, target, body, own_key) = match self.settings.of {
            BatchOf::Records => (outer.method.clone(), outer.target.clone(), Some(item.clone()), None),
            BatchOf::Requests => (
                text(item, "method").and_then(|name| Methods::parse(name.as_bytes())).unwrap_or(Method::POST),
                Credentials::added_to(&format!("{}{}", self.prefix, text(item, "path")?), outer).into(),
                item.member("body"),
                header_in(item, IDEMPOTENCY_KEY.as_str()),
            ),
        };
        let is_kept =
            |name: &str| !name.starts_with("content-") && !METHOD_OVERRIDES.contains(&&*name.replace('_', "-"));
        let kept = outer.headers.iter().filter(|(name, _)| is_kept(name.as_str()));
        let mut headers: HeaderMap = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let derived_key = || Some(format!("{}#{index}", outer.idempotency_key().ok()??));
        if let Some(key) = own_key.or_else(derived_key) {
            headers.insert(IDEMPOTENCY_KEY, HeaderValue::from_bytes(key.as_bytes()).ok()?);
        }
        let head = Head { spellings: outer.spellings.clone(), ..Head::new(method, &target, headers) };
        Some(Request::new(head, body.map(|body| body.bytes().clone()).unwrap_or_default(), Size(usize::MAX)))
    }

    /// The batch with only the `kept` items. One that comes with a request has been stamped, and is rewritten.
    pub fn with_only(&self, kept: &[(usize, Option<&Request>)]) -> Request {
        if kept.len() == self.items.len() && kept.iter().all(|(_, stamped)| stamped.is_none()) {
            return self.request.clone();
        }
        let item = |&(index, stamped): &(usize, Option<&Request>)| {
            let Some(stamped) = stamped else { return self.items[index].bytes().clone() };
            if self.settings.of == BatchOf::Records {
                return stamped.sent.clone();
            }
            let path = String::from_utf8_lossy(&stamped.head.target[self.prefix.len()..]);
            let item = replace(&self.items[index], self.items[index].member("body"), &stamped.sent);
            let item = Json::parse(&item).unwrap_or_else(|_| self.items[index].clone());
            replace(&item, item.member("path"), json!(path).to_string().as_bytes())
        };
        let body = replace(&self.document, Some(self.list.clone()), &list_of(kept.iter().map(item)));
        let mut head = self.request.head.clone();
        for outdated in [CONTENT_ENCODING.as_str(), "content-md5", "content-digest", "digest"] {
            head.headers.remove(outdated);
        }
        // The body is in UTF-8 now, whatever it was.
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Request::new(head, body, Size(usize::MAX))
    }

    /// The list of answers in the CMS's `document`.
    pub fn answers_in(&self, document: &Json) -> Option<Vec<Json>> {
        Some(document.select(&self.settings.answers).pop().filter(Json::is_list)?.items())
    }

    /// The CMS's `document`, or a new one, with `answers` as its list.
    pub fn merge(&self, document: Option<&Json>, answers: Vec<Bytes>) -> Bytes {
        let list = list_of(answers);
        if let Some(document) = document {
            return replace(document, document.select(&self.settings.answers).pop(), &list);
        }
        self.wrap(list)
    }

    /// A document with `value` where the list of answers goes. With one record there, it is the answer to a single create.
    pub fn wrap(&self, value: Vec<u8>) -> Bytes {
        let wrap = |inner: Vec<u8>, step: &PathStep| match step {
            PathStep::Name(name) => [format!("{{{}:", json!(name)).as_bytes(), &inner, b"}"].concat(),
            _ => inner,
        };
        self.settings.answers.steps().iter().rev().fold(value, wrap).into()
    }
}

/// The status, headers and body of one answer in a batch. `None` if it has no status.
pub fn read_answer(answer: &Json) -> Option<(u16, HeaderMap, Bytes)> {
    let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    headers.extend(
        header_in(answer, LOCATION.as_str())
            .and_then(|url| Some((LOCATION, HeaderValue::from_bytes(url.as_bytes()).ok()?))),
    );
    Some((
        text(answer, "status")?.parse().ok()?,
        headers,
        answer.member("body").map(|body| body.bytes().clone()).unwrap_or_default(),
    ))
}

pub fn write_answer(status: u16, headers: &HeaderMap, body: &Bytes) -> Bytes {
    let location =
        headers.get(LOCATION).map(|url| ("Location".to_owned(), Value::from(String::from_utf8_lossy(url.as_bytes()))));
    let headers = Value::Object(location.into_iter().collect());
    let body = Json::parse_after_noise(body).map_or_else(|_| "null".into(), |body| body.bytes().clone());
    [b"{\"body\":", &body[..], format!(",\"status\":{status},\"headers\":{headers}}}").as_bytes()].concat().into()
}

fn text(object: &Json, name: &str) -> Option<String> {
    object.member(name)?.field().text().map(str::to_owned)
}

fn header_in(item: &Json, name: &str) -> Option<String> {
    let headers: serde_json::Map<_, _> = serde_json::from_slice(item.member("headers")?.bytes()).ok()?;
    let (_, value) = headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
    value.as_str().or(value[0].as_str()).map(str::to_owned)
}

fn replace(whole: &Json, part: Option<Json>, with: &[u8]) -> Bytes {
    let Some(span) = part.map(|part| part.span_in(whole.bytes())) else { return whole.bytes().clone() };
    [&whole.bytes()[..span.start], with, &whole.bytes()[span.end..]].concat().into()
}

fn list_of(items: impl IntoIterator<Item = Bytes>) -> Vec<u8> {
    [b"[", &items.into_iter().collect::<Vec<_>>().join(&b","[..])[..], b"]"].concat()
}
