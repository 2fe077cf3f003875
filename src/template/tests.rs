use super::*;
use crate::document::Json;

struct JsonBody(&'static str);

impl Values for JsonBody {
    fn get(&self, source: &Source) -> Vec<Field> {
        match source {
            Source::Body(path) => Json::parse(&self.0.into()).unwrap().fields(path),
            _ => Vec::new(),
        }
    }
}

#[test]
fn the_first_present_value_counts() {
    let body = JsonBody(r#"{"a": null, "b": " ", "c": {}, "d": 7}"#);
    assert_eq!(Template::built_in("<{body.a|body.b|body.c|body.d}>").render(&body).unwrap(), "<7>");
    assert_eq!(Template::built_in("{body.a|'0'}").render(&body).unwrap(), "0");
    assert_eq!(Template::built_in("x{body.a}").render(&body), None);
}

#[test]
fn param_is_the_body_and_then_the_query() {
    let short = Template::built_in("{param.a.b|param.c|'x'}");
    assert_eq!(short.to_string(), "{body.a.b|query.a.b|body.c|query.c|'x'}");
}

#[test]
fn request_text_stays_text_in_a_target() {
    let template = Template::built_in("/a/{body.v}?v={body.v}&properties={id,name}&b={{x}}");
    let target = template.render_target(&JsonBody(r#"{"v": "a&b/#%,é"}"#)).unwrap();
    assert_eq!(target, "/a/a%26b%2F%23%25%2C%C3%A9?v=a%26b%2F%23%25%2C%C3%A9&properties={id,name}&b={x}");
    assert_eq!(template.render_target(&JsonBody(r#"{"v": ".."}"#)), None);
}

#[test]
fn a_segment_can_be_optional() {
    let target = |text, body| Template::built_in(text).render_target(&JsonBody(body)).unwrap();
    assert_eq!(target("/{body.site|''}/a?b={body.b|''}", r#"{"site": "blog"}"#), "/blog/a?b=");
    assert_eq!(target("/{body.site|''}/a", "{}"), "/a");
    assert_eq!(target("/{body.site|''}?a", "{}"), "/?a");
}

#[test]
fn a_star_gives_every_value() {
    let body = JsonBody(r#"{"languages": [{"code": "en"}, {"code": "de"}]}"#);
    assert_eq!(Template::built_in("{body.languages.*.code}").render_each(&body), ["en", "de"]);
}

#[test]
fn a_key_field_must_be_unambiguous() {
    let pieces = |body| Template::built_in("{body.a}").key_pieces(&JsonBody(body));
    assert_eq!(pieces(r#"{"a": 42, "a": " 42"}"#), Ok(vec![Piece::Value(Some("42".into()))]));
    assert_eq!(pieces(r#"{"a": "x", "a": null}"#), Err(KeyFault::Conflict("body.a".into())));
    assert_eq!(pieces(r#"{"a": "\ud800"}"#), Err(KeyFault::Garbled("body.a".into())));
    assert_eq!(pieces(r#"{"a": []}"#), Err(KeyFault::Compound("body.a".into())));
}

#[test]
fn errors_name_their_cause() {
    assert!("{bdy.alias}".parse::<Template>().unwrap_err().contains("`bdy.alias` is not a value"));
    assert!("{body.alias".parse::<Template>().unwrap_err().contains("never closed"));
}

#[test]
fn a_name_can_be_respelled() {
    for (name, kebab, camel) in [
        ("Article", "articles", "article"),
        ("PollEntry", "poll-entries", "pollEntry"),
        ("SalesPerson", "sales-people", "salesPerson"),
        ("Faq", "faqs", "faq"),
    ] {
        let template = Template::built_in("{id:kebab:plural} {id|'x':camel}");
        assert_eq!(template.render(&Known(Source::Id, Some(name))).unwrap(), format!("{kebab} {camel}"));
        assert_eq!(template.to_string(), "{id:kebab:plural} {id|'x':camel}");
    }
}
