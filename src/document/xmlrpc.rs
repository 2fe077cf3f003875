//! XML-RPC, read as JSON so that every path and check works on it. Fingerprints depend on the JSON, so it must never change.
//!
//! A call is `{"method", "params"}`, and a response `{"result"}` or `{"fault"}`. A date is `{"dateTime"}`, and binary
//! data `{"base64", "size"}` with a digest in place of the data.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use quick_xml::{
    Reader,
    escape::{escape, resolve_xml_entity},
    events::Event,
};
use serde_json::{Map, Value, json};

use super::{FieldPath, Json, PathStep, Placement};

const MAX_DEPTH: usize = 128;
const MAX_ELEMENTS: usize = 100_000;

/// The root of a call or a response.
#[derive(Default)]
pub struct XmlRpc {
    name: String,
    text: String,
    children: Vec<XmlRpc>,
    /// Where the content lies between the element's tags. `<empty/>` has no such place.
    content: Option<Range<usize>>,
}

impl XmlRpc {
    pub const MEDIA_TYPE: &'static str = "text/xml; charset=UTF-8";

    /// Whether `bytes` begin like XML with this root element.
    pub fn has_root(bytes: &[u8], root: &str) -> bool {
        let start = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes).trim_ascii_start();
        let tag = format!("<{root}");
        start.starts_with(b"<") && memchr::memmem::find(&start[..start.len().min(1024)], tag.as_bytes()).is_some()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let start = memchr::memchr(b'<', bytes).unwrap_or(0);
        let mut reader = Reader::from_str(str::from_utf8(&bytes[start..]).map_err(|_| "its XML is not in UTF-8")?);
        let invalid = |error: quick_xml::Error| format!("it is not valid XML: {error}");
        let (mut open, mut current, mut elements) = (Vec::new(), Self::default(), 0);
        loop {
            let before = start + reader.buffer_position() as usize;
            let event = reader.read_event().map_err(invalid)?;
            let after = start + reader.buffer_position() as usize;
            match event {
                Event::Start(tag) => {
                    let child = Self { name: tag.name().0.into(), content: Some(after..after), ..Self::default() };
                    open.push(std::mem::replace(&mut current, child));
                    elements += 1;
                }
                Event::Empty(tag) => {
                    current.children.push(Self { name: tag.name().0.into(), ..Self::default() });
                    elements += 1;
                }
                Event::End(_) => {
                    current.content = current.content.map(|content| content.start..before);
                    let parent = open.pop().ok_or("its XML closes an element that is not open")?;
                    let child = std::mem::replace(&mut current, parent);
                    current.children.push(child);
                }
                Event::Text(text) => current.text += &text.xml10_content(),
                Event::CData(text) => current.text += &text.xml10_content(),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(invalid)? {
                    Some(character) => current.text.push(character),
                    None => current.text += resolve_xml_entity(&name).ok_or("its XML has an entity of its own")?,
                },
                Event::DocType(_) => return Err("its XML has a DOCTYPE, which XML-RPC does not allow".into()),
                Event::Eof => break,
                _ => {}
            }
            if open.len() > MAX_DEPTH || elements > MAX_ELEMENTS {
                return Err(format!("its XML has more than {MAX_ELEMENTS} elements or {MAX_DEPTH} levels"));
            }
        }
        current.children.pop().filter(|_| open.is_empty()).ok_or_else(|| "its XML is cut off".into())
    }

    pub fn to_json(&self) -> Result<Json, String> {
        let mut params = self.params().map(Self::value);
        let document = match (self.child("methodName"), self.child("fault").and_then(|fault| fault.child("value"))) {
            (Some(method), _) => json!({ "method": method.text.trim(), "params": params.collect::<Vec<_>>() }),
            (None, Some(fault)) => json!({ "fault": fault.value() }),
            (None, None) => json!({ "result": params.next().ok_or("its XML-RPC has neither a method nor a result")? }),
        };
        Json::parse(&document.to_string().into()).map_err(|error| error.to_string())
    }

    /// The edit that puts `stamp` into a call's `field`, such as `params.3.guid`.
    pub fn stamp(&self, field: &FieldPath, stamp: &str, placement: Placement) -> Option<(Range<usize>, String)> {
        let names: Vec<_> = field.steps().iter().map(PathStep::name).collect::<Option<_>>()?;
        let ["params", index, names @ ..] = &names[..] else { return None };
        let (mut value, mut names) = (self.params().nth(index.parse().ok()?)?, names);
        while let [name, rest @ ..] = names
            && let Some(inner) = value.inner(name)
        {
            (value, names) = (inner, rest);
        }
        let typed = value.children.first().unwrap_or(value);
        match (names, typed.name.as_str()) {
            ([], "string" | "value") if typed.text.trim().is_empty() || placement == Placement::Replace => {
                Some((value.content.clone()?, format!("<string>{}</string>", escape(stamp))))
            }
            ([], "string" | "value") if placement == Placement::Append => {
                typed.content.clone().map(|it| (it.end..it.end, escape(stamp).into()))
            }
            ([name, inner @ ..], "struct") => {
                let nested = inner.iter().rev().fold(json!(stamp), |nested, &name| json!({ name: nested }));
                typed.content.clone().map(|it| (it.end..it.end, write_member(name, &nested)))
            }
            _ => None,
        }
    }

    /// Writes the XML that reads as `document`.
    pub fn write(document: &Value) -> String {
        let param = |value| format!("<param>{}</param>", write_value(value));
        let root = match (document["method"].as_str(), document.get("fault")) {
            (Some(method), _) => {
                let params: String = document["params"].as_array().into_iter().flatten().map(param).collect();
                format!("<methodCall><methodName>{}</methodName><params>{params}</params></methodCall>", escape(method))
            }
            (None, Some(fault)) => format!("<methodResponse><fault>{}</fault></methodResponse>", write_value(fault)),
            (None, None) => format!("<methodResponse><params>{}</params></methodResponse>", param(&document["result"])),
        };
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{root}\n")
    }

    fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    fn params(&self) -> impl Iterator<Item = &Self> {
        self.child("params").into_iter().flat_map(|params| &params.children).filter_map(|param| param.child("value"))
    }

    /// The members of a `<value>` that holds a struct.
    fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let members = self.child("struct").into_iter().flat_map(|own| &own.children);
        members.filter_map(|member| Some((member.child("name")?.text.trim(), member.child("value")?)))
    }

    /// The items of a `<value>` that holds an array.
    fn items(&self) -> impl Iterator<Item = &Self> {
        self.child("array").and_then(|array| array.child("data")).into_iter().flat_map(|data| &data.children)
    }

    fn inner(&self, name: &str) -> Option<&Self> {
        let member = self.members().filter(|(own, _)| *own == name).last();
        member.map(|(_, value)| value).or_else(|| self.items().nth(name.parse().ok()?))
    }

    fn value(&self) -> Value {
        let Some(typed) = self.children.first() else { return self.text.clone().into() };
        let text = typed.text.trim();
        match typed.name.as_str() {
            "struct" => self.members().map(|(name, value)| (name.into(), value.value())).collect::<Map<_, _>>().into(),
            "array" => self.items().map(Self::value).collect(),
            "int" | "i4" | "i8" | "double" => text.parse().map_or_else(|_| text.into(), Value::Number),
            "boolean" => matches!(text, "1" | "true").into(),
            "nil" => Value::Null,
            "dateTime.iso8601" => json!({ "dateTime": text }),
            "base64" => {
                let encoded: Vec<u8> =
                    text.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=').collect();
                let data = BASE64_STANDARD_NO_PAD.decode(&encoded).unwrap_or(encoded);
                json!({ "base64": blake3::hash(&data).to_string(), "size": data.len() })
            }
            _ => typed.text.clone().into(),
        }
    }
}

fn write_member(name: &str, value: &Value) -> String {
    format!("<member><name>{}</name>{}</member>", escape(name), write_value(value))
}

fn write_value(value: &Value) -> String {
    let (kind, content) = match value {
        Value::Null => ("string", String::new()),
        Value::Bool(is_true) => ("boolean", u8::from(*is_true).to_string()),
        Value::Number(number) => (if number.is_f64() { "double" } else { "int" }, number.to_string()),
        Value::String(text) => ("string", escape(text.as_str()).into()),
        Value::Array(items) => ("array", format!("<data>{}</data>", items.iter().map(write_value).collect::<String>())),
        Value::Object(members) => match value["dateTime"].as_str().filter(|_| members.len() == 1) {
            Some(date) => ("dateTime.iso8601", escape(date).into()),
            None => ("struct", members.iter().map(|(name, value)| write_member(name, value)).collect()),
        },
    };
    format!("<value><{kind}>{content}</{kind}></value>")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALL: &str = "\u{feff}<?xml version='1.0'?><!-- a --><methodCall><methodName> m </methodName><params>
        <param><value>a &amp; &#233;<![CDATA[<b>]]></value></param>
        <param><value> <struct>
          <member><name>n</name><value><i4>7</i4></value></member>
          <member><name>text</name><value><string>x</string></value></member>
          <member><name>blank</name><value><string/></value></member>
          <member><name>list</name><value><array><data><value><boolean>1</boolean></value></data></array></value></member>
          <member><name>at</name><value><dateTime.iso8601>20260102T03:04:05</dateTime.iso8601></value></member>
        </struct> </value></param></params></methodCall>";

    fn read(xml: &str) -> Result<Value, String> {
        Ok(serde_json::from_slice(XmlRpc::parse(xml.as_bytes())?.to_json()?.bytes()).unwrap())
    }

    #[test]
    fn a_call_reads_as_json_and_is_written_back() {
        let fields =
            json!({ "n": 7, "text": "x", "blank": "", "list": [true], "at": { "dateTime": "20260102T03:04:05" } });
        let call = json!({ "method": "m", "params": ["a & é<b>", fields] });
        assert_eq!(read(CALL), Ok(call.clone()));
        for document in [call, json!({ "result": ["<&>"] }), json!({ "fault": { "faultCode": 403 } })] {
            assert_eq!(read(&XmlRpc::write(&document)), Ok(document));
        }
    }

    #[test]
    fn binary_data_is_its_digest_and_size_however_it_is_wrapped() {
        let call = |data: &str| CALL.replace("<i4>7</i4>", &format!("<base64>{data}</base64>"));
        let expected = json!({ "base64": blake3::hash(b"hello").to_string(), "size": 5 });
        for data in ["aGVsbG8=", "\naGVs\r\nbG8=\n"] {
            assert_eq!(read(&call(data)).unwrap()["params"][1]["n"], expected);
        }
    }

    #[test]
    fn entities_deep_nesting_and_cut_off_text_are_refused() {
        let with_entity = "<!DOCTYPE a [<!ENTITY e SYSTEM 'file:///nothing'>]><methodCall>&e;</methodCall>";
        assert!(read(with_entity).unwrap_err().contains("DOCTYPE"));
        assert!(read("<methodCall>&e;</methodCall>").unwrap_err().contains("entity"));
        assert!(read(&"<a>".repeat(100_000)).unwrap_err().contains("levels"));
        assert!(read(CALL.trim_end_matches("</methodCall>")).is_err());
    }

    #[test]
    fn a_stamp_sets_or_extends_one_field() {
        let stamped = |field: &str, placement| {
            let (span, text) =
                XmlRpc::parse(CALL.as_bytes()).unwrap().stamp(&field.parse().unwrap(), "<k>", placement)?;
            Some(read(&[&CALL[..span.start], &text, &CALL[span.end..]].concat()).unwrap()["params"][1].clone())
        };
        assert_eq!(stamped("params.1.new.inner", Placement::Set).unwrap()["new"], json!({ "inner": "<k>" }));
        assert_eq!(stamped("params.1.blank", Placement::Set).unwrap()["blank"], "<k>");
        assert_eq!(stamped("params.1.text", Placement::Append).unwrap()["text"], "x<k>");
        assert_eq!(stamped("params.1.text", Placement::Replace).unwrap()["text"], "<k>");
        assert_eq!(stamped("params.1.text", Placement::Set), None);
        assert_eq!(stamped("params.1.n", Placement::Append), None);
    }
}
