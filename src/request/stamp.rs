//! Writes a stamp into one field of a body or a query, and leaves every other byte as it was.

use std::ops::Range;

use http::header::CONTENT_ENCODING;

use super::{Content, Head, Request};
use crate::{
    config::Size,
    document::{Field, FieldPath, Form, Json, PathStep, Placement, XmlRpc},
    template::{Source, Values},
};

/// A range of the body, and the bytes that replace it.
type Edit = (Range<usize>, Vec<u8>);

impl Request {
    /// The request with `stamp` in `field`. `None` if the field is taken, or the stamp could not be read back from it.
    pub fn stamped(&self, field: &FieldPath, stamp: &str, placement: Placement) -> Option<Self> {
        // A CMS that prefers the body to the query would let the stamp replace the client's value.
        if !self.head.query.fields(field).is_empty() {
            return None;
        }
        // The client's bytes keep their charset, so the stamp's place is found in those.
        let unconverted = self.is_converted.then(|| match Content::parse_plainly(&self.head.headers, &self.decoded) {
            Content::Form(form) => Content::Form(Form { reads_json: true, ..form }),
            content => content,
        });
        let (span, text) = match unconverted.as_ref().unwrap_or(&self.content) {
            _ if XmlRpc::has_root(&self.decoded, "methodCall") => {
                let edit = XmlRpc::parse(&self.decoded).ok()?.stamp(field, stamp, placement)?;
                (edit.0, edit.1.into())
            }
            Content::Json(json) => edit_json(json, &self.decoded, field, stamp, placement)?,
            Content::Form(form) => edit_form(form, &self.decoded, field, stamp, placement)?,
            Content::Empty | Content::Unreadable(_) => return None,
        };
        let body = [&self.decoded[..span.start], &text, &self.decoded[span.end..]].concat();
        let mut head = self.head.clone();
        for outdated in [CONTENT_ENCODING.as_str(), "content-md5", "content-digest", "digest"] {
            head.headers.remove(outdated);
        }
        let stamped = Self::new(head, body.into(), Size(usize::MAX)).with_spool(self.spool.clone());
        // A canary's name replaces a field, and its ASCII start is all that has to survive.
        if placement == Placement::Replace {
            return Some(stamped);
        }
        // A field in another charset may garble the stamp.
        let has_stamp =
            |value: &Field| matches!(value, Field::Text(text) | Field::Garbled(text) if text.ends_with(stamp));
        stamped.get(&Source::Body(field.clone())).iter().any(has_stamp).then_some(stamped)
    }

    /// The request with `stamp` in the query's `field`, or `None` if the query or the body has that field already.
    pub fn stamped_in_query(&self, field: &FieldPath, stamp: &str, placement: Placement) -> Option<Self> {
        if !self.get(&Source::Body(field.clone())).is_empty() {
            return None;
        }
        let path = self.head.path();
        let query = self.head.target[path.len()..].strip_prefix(b"?").unwrap_or_default();
        let query = query.split(|&byte| byte == b'#').next()?;
        let (span, text) = edit_form(&self.head.query, query, field, stamp, placement)?;
        let text = if query.is_empty() { text.strip_prefix(b"&")? } else { &text };
        let target = [path, b"?", &query[..span.start], text, &query[span.end..]].concat();
        let head = Head::new(self.head.method.clone(), &target, self.head.headers.clone());
        Some(Self { head: Head { spellings: self.head.spellings.clone(), ..head }, ..self.clone() })
    }
}

fn edit_json(json: &Json, body: &[u8], field: &FieldPath, stamp: &str, placement: Placement) -> Option<Edit> {
    let quoted = serde_json::Value::from(stamp).to_string();
    let (mut value, mut steps) = (json.clone(), field.steps());
    // Follow the path as far as the body has it. The remaining steps name objects that must be added.
    while let [step, rest @ ..] = steps
        && let Some(child) = value.select(&FieldPath::default().then(step.clone())).pop()
    {
        (value, steps) = (child, rest);
    }
    let span = value.span_in(body);
    match steps {
        [] if !value.field().is_present() || placement == Placement::Replace => Some((span, quoted.into())),
        [] if placement == Placement::Append && value.bytes().starts_with(b"\"") => {
            Some((span.end - 1..span.end, quoted.as_bytes()[1..].to_vec()))
        }
        [_, ..] if value.is_object() => {
            let nested = names(steps)?
                .iter()
                .rev()
                .fold(quoted, |inner, &name| format!("{{{}:{inner}}}", serde_json::Value::from(name)));
            // The new member replaces the object's closing brace, so `nested` loses its opening brace.
            let is_empty = value.bytes()[1..].trim_ascii_start().starts_with(b"}");
            Some((span.end - 1..span.end, format!("{}{}", if is_empty { "" } else { "," }, &nested[1..]).into()))
        }
        _ => None,
    }
}

fn edit_form(form: &Form, body: &[u8], field: &FieldPath, stamp: &str, placement: Placement) -> Option<Edit> {
    let encode = |text: &str| {
        if form.is_multipart() { text.to_owned() } else { form_urlencoded::byte_serialize(text.as_bytes()).collect() }
    };
    if let Some((entry, json, inner)) = form.json_on_way_to(field) {
        let (span, text) = edit_json(&json, &entry.value, &inner, stamp, placement)?;
        let value = [&entry.value[..span.start], &text, &entry.value[span.end..]].concat();
        let encoded = || form_urlencoded::byte_serialize(&value).collect::<String>().into();
        return Some((entry.span.clone()?, if form.is_multipart() { value.clone() } else { encoded() }));
    }
    if let Some(existing) = form.fields(field).pop() {
        let span = form.entries.iter().rfind(|entry| entry.is_at(field))?.span.clone()?;
        if !existing.is_present() || placement == Placement::Replace {
            // A part that ends with its headers has no line break before the next delimiter.
            let is_bare = form.delimiter.as_ref().is_some_and(|it| body[span.end..].starts_with(&it.text));
            return Some((span, (encode(stamp) + if is_bare { "\r\n" } else { "" }).into()));
        }
        if placement == Placement::Set || existing == Field::Compound {
            return None;
        }
        return Some((span.end..span.end, encode(stamp).into()));
    }
    let names = names(field.steps())?;
    let name = names[1..].iter().fold(names[0].to_owned(), |name, inner| format!("{name}[{inner}]"));
    Some(match &form.delimiter {
        Some(delimiter) => {
            let part = format!("\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{stamp}\r\n");
            // A CMS that streams an upload reads only the fields before the file.
            let at = delimiter.before_files;
            (at..at, [&delimiter.text, part.as_bytes()].concat())
        }
        None => (body.len()..body.len(), format!("&{}={}", encode(&name), encode(stamp)).into()),
    })
}

/// The name of each step, or `None` if a step is a wildcard.
fn names(steps: &[PathStep]) -> Option<Vec<&str>> {
    steps.iter().map(PathStep::name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(content_type: &'static str, body: &'static str, field: &str, placement: Placement) -> Option<String> {
        let headers =
            [(http::header::CONTENT_TYPE, http::HeaderValue::from_static(content_type))].into_iter().collect();
        let request = Request::new(Head::new(http::Method::POST, b"/?taken=1", headers), body.into(), Size(1000));
        let stamped = request.stamped(&field.parse().unwrap(), "m\"", placement)?;
        Some(String::from_utf8(stamped.sent.to_vec()).unwrap())
    }

    #[test]
    fn json_keeps_its_other_bytes() {
        let set = |body, field| stamp("application/json", body, field, Placement::Set);
        assert_eq!(set("{ \"n\": 1.50 }\n", "id").unwrap(), "{ \"n\": 1.50 ,\"id\":\"m\\\"\"}\n");
        assert_eq!(set(r#"{"p":[{ }]}"#, "p.0.a.b").unwrap(), r#"{"p":[{ "a":{"b":"m\""}}]}"#);
        assert_eq!(set(r#"{"id":null}"#, "id").unwrap(), r#"{"id":"m\""}"#);
        assert_eq!(set(r#"{"id":"own"}"#, "id"), None);
        assert_eq!(set("{}", "taken"), None);
        assert_eq!(
            stamp("application/json", r#"{"c":"\u00e9"}"#, "c", Placement::Append).unwrap(),
            r#"{"c":"\u00e9m\""}"#
        );
    }

    #[test]
    fn forms_are_stamped_too() {
        let form = "application/x-www-form-urlencoded";
        assert_eq!(stamp(form, "c=a+b&d=1", "c", Placement::Append).unwrap(), "c=a+bm%22&d=1");
        assert_eq!(stamp(form, "a=%7B%7D&d=1", "a.b", Placement::Set).unwrap(), "a=%7B%22b%22%3A%22m%5C%22%22%7D&d=1");
        assert_eq!(stamp(form, "d=1", "a.b", Placement::Set).unwrap(), "d=1&a%5Bb%5D=m%22");
        assert_eq!(
            stamp("multipart/form-data; boundary=b", "--b--", "id", Placement::Set).unwrap(),
            "--b\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\nm\"\r\n--b--"
        );
        let upload = "--b\r\nContent-Disposition: form-data; name=f; filename=a\r\n\r\nbytes\r\n--b--";
        let stamped = stamp("multipart/form-data; boundary=b", upload, "id", Placement::Set).unwrap();
        assert_eq!(
            stamped.strip_suffix(upload),
            Some("--b\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\nm\"\r\n")
        );
    }
}
