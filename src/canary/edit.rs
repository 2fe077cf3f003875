//! Changes one value of a sample request.

use http::{HeaderValue, header::CONTENT_DISPOSITION};
use serde_json::Value;

use crate::{
    config::Size,
    request::{Content, Head, Placement, Request},
    template::{Source, Values},
};

/// `None` if the request has no place for `source`.
pub fn with_text(request: &Request, source: &Source, text: &str) -> Option<Request> {
    let old = || Some(request.get(source).pop()?.text()?.to_owned());
    match source {
        Source::Body(field) => request.stamped(field, text, Placement::Replace),
        Source::Query(field) => request.stamped_in_query(field, text, Placement::Replace),
        Source::Header(name) => {
            let mut changed = request.clone();
            changed.head.headers.insert(name, HeaderValue::from_bytes(text.as_bytes()).ok()?);
            Some(changed)
        }
        Source::Graphql(_) => {
            let mut body: Value = serde_json::from_slice(&request.decoded).ok()?;
            replace_argument(&mut body, &old()?, text);
            Some(with_body(request, body.to_string().into()))
        }
        Source::FileName => with_file_name(request, &old()?, text),
        _ => None,
    }
}

/// Writes a value that need not be text. Outside a JSON body, it goes in as it reads.
pub fn with_json(request: &Request, source: &Source, json: &str) -> Option<Request> {
    const PLACEHOLDER: &str = "oncegate-placeholder";
    if request.is_converted || !matches!((source, &request.content), (Source::Body(_), Content::Json(_))) {
        return with_text(request, source, json.trim_matches('"'));
    }
    let body = with_text(request, source, PLACEHOLDER)?.decoded;
    Some(with_body(request, replaced(&body, &format!("\"{PLACEHOLDER}\""), json)?))
}

pub fn with_target(request: &Request, target: &str) -> Request {
    let head = Head::new(request.head.method.clone(), target.as_bytes(), request.head.headers.clone());
    let mut changed = request.clone();
    changed.head = Head { spellings: request.head.spellings.clone(), ..head };
    changed
}

fn with_body(request: &Request, body: Vec<u8>) -> Request {
    Request::new(request.head.clone(), body.into(), Size(usize::MAX))
}

/// An argument is either a variable or a string within the query's text.
fn replace_argument(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text == old => *text = new.into(),
        Value::String(text) => *text = text.replace(&Value::from(old).to_string(), &Value::from(new).to_string()),
        Value::Array(items) => items.iter_mut().for_each(|item| replace_argument(item, old, new)),
        Value::Object(members) => members.values_mut().for_each(|member| replace_argument(member, old, new)),
        _ => {}
    }
}

fn with_file_name(request: &Request, old: &str, new: &str) -> Option<Request> {
    match request.head.headers.get(CONTENT_DISPOSITION) {
        Some(header) => {
            let header = String::from_utf8(replaced(header.as_bytes(), old, new)?).ok()?;
            with_text(request, &Source::Header(CONTENT_DISPOSITION), &header)
        }
        None => {
            let parameter = |name| format!("filename=\"{name}\"");
            Some(with_body(request, replaced(&request.decoded, &parameter(old), &parameter(new))?))
        }
    }
}

fn replaced(bytes: &[u8], old: &str, new: &str) -> Option<Vec<u8>> {
    let at = memchr::memmem::find(bytes, old.as_bytes())?;
    Some([&bytes[..at], new.as_bytes(), &bytes[at + old.len()..]].concat())
}
