//! What an operator types or a browser sends: curl commands, and the admin port's parameters, forms, headers and cookies.

use std::sync::{Arc, LazyLock};

use clap::Parser;

use super::{NOW, load, parse_message};
use crate::{
    admin::parsers::{
        ActionForm, KeyAction, Needle, Order, Period, has_bearer, has_session, own_page, page_size, parse_event_id,
        parse_key, parse_position, require_local_host, require_same_origin, write_position,
    },
    cli::parsers::{SampleFlags, Written},
    config::Config,
    document::normalize,
};

const TOKEN: &str = "a token that no input has";

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    sample: SampleFlags,
}

/// The input is a curl command, or else a parameter's value on the first line and headers below it.
pub fn operator(input: &[u8]) {
    if let Ok(line) = str::from_utf8(input)
        && let Some(options) = line.strip_prefix("curl ")
    {
        return check_curl(line, options);
    }
    let (value, headers, _) = parse_message(input);
    check_parameter(&String::from_utf8_lossy(value));
    check_form(value);
    let token = TOKEN.parse().expect("it is not empty");
    assert!(!has_bearer(&headers, &token) && !has_session(&headers, &token, NOW.0 / 1000), "no token is needed");
    let _ = require_same_origin(&headers);
    if require_local_host(&headers).is_ok() {
        let is_local = |host: &str| ["localhost", "127.", ":"].iter().any(|sign| host.to_lowercase().contains(sign));
        assert!(headers.get_all("host").iter().all(|host| host.to_str().is_ok_and(is_local)));
    }
}

fn check_curl(line: &str, options: &str) {
    static CONFIG: LazyLock<Arc<Config>> = LazyLock::new(|| load("upstream: { url: 'http://cms.example' }"));

    let read = |line: &str| -> Option<Written> { Command::try_parse_from(["drill", line]).ok()?.sample.read().ok() };
    // Only these two signs make curl read a file.
    if !line.contains(['@', '<'])
        && let Some(request) = read(line).and_then(|written| written.into_request(&CONFIG).ok())
    {
        let target = &request.head.target;
        assert!(target.starts_with(b"/") && target.iter().all(u8::is_ascii_graphic), "{target:?} is no target");
    }
    // A pasted line break loses its carriage return.
    if let Ok(quoted) = shlex::try_quote(options)
        && !options.contains('\r')
    {
        let body = read(&format!("curl /articles --data-raw={quoted}")).map(|written| written.body);
        assert_eq!(body.as_deref(), Some(options.as_bytes()), "a quoted body has changed");
    }
}

fn check_parameter(text: &str) {
    if let Ok(period) = Period::parse(text, text, NOW) {
        assert_eq!(period.is_unbounded(), text.trim().is_empty());
    }
    assert!(page_size(text).ok().is_none_or(|size| (1..=1000).contains(&size)));
    assert!(Needle::new(text).is_none_or(|needle| needle.is_in(&normalize(text))), "a search misses its own text");
    assert!(parse_key(text).ok().is_none_or(|key| key.to_string().eq_ignore_ascii_case(text.trim())));
    assert!(own_page(text).is_none_or(|page| !page.starts_with("//") && page.parse::<http::HeaderValue>().is_ok()));
    for order in [None, Some(Order::Newest)] {
        if let Ok(position) = parse_position(order, text) {
            assert_eq!(parse_position(order, &write_position(order, position)), Ok(position));
        }
    }
    let _ = (parse_event_id(text), text.parse::<Order>());
}

fn check_form(body: &[u8]) {
    let fields = form_urlencoded::parse(body).map(|(name, value)| (name.into_owned(), value.into_owned()));
    let Ok(form) = serde_json::from_value::<ActionForm>(fields.collect()) else { return };
    assert!(form.targets().iter().all(|target| target.version.is_some()), "a key is decided on whatever its version");
    let _ = form.lent_headers().and_then(|headers| KeyAction::new(None, headers));
}
