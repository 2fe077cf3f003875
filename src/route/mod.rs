//! Which route a request belongs to.
//!
//! Doubt is settled on the safe side: a request that might be a guarded write is guarded, and one that might
//! not be harmless is not repeated.

mod path;
mod why;

use std::sync::Arc;

use http::{Method, header::UPGRADE};
pub use path::Captures;
use path::Readings;
pub use why::why_not;

use crate::{
    config::{Action, Config, Route, Rule},
    document::ContentType,
    ledger::host_name,
    request::{Content, Head, IDEMPOTENCY_KEY, Methods, Request},
    template::{Choice, Source},
};

#[derive(Clone, Debug)]
pub struct Matched {
    pub route: Arc<Route>,
    pub captures: Captures,
}

pub enum Routing {
    To(Matched),
    Unmatched,
    /// Only the body can tell.
    NeedsBody,
}

/// How much of the body is known.
#[derive(Clone, Copy)]
enum Body<'a> {
    Pending,
    Read(&'a Request),
    TooLarge,
}

/// Whether any route could match a plain read, one with this method and no override.
pub fn may_match_read(config: &Config, method: &Method) -> bool {
    config.routes.iter().flat_map(|route| &route.rules).any(|rule| rule.lists(method))
}

pub fn by_head(config: &Config, head: &Head) -> Routing {
    find(config, head, Body::Pending)
}

pub fn by_request(config: &Config, request: &Request) -> Option<Matched> {
    find(config, &request.head, Body::Read(request)).matched()
}

/// The route that a request would need if its body could be held, and that must therefore refuse it.
pub fn of_oversized(config: &Config, head: &Head) -> Option<Matched> {
    find(config, head, Body::TooLarge).matched()
}

impl Routing {
    fn matched(self) -> Option<Matched> {
        if let Self::To(matched) = self { Some(matched) } else { None }
    }
}

fn find(config: &Config, head: &Head, body: Body) -> Routing {
    let methods = if let Body::Read(request) = body { request.methods() } else { head.methods() };
    let candidate = Candidate { head, body, path: Readings::of(head.path()), methods };
    for route in &config.routes {
        for rule in &route.rules {
            let repeats = matches!(route.action, Action::Retry(_));
            let Some(captures) = candidate.address_fits(rule) else { continue };
            match candidate.rest_fits(rule, repeats) {
                Some(true) => return Routing::To(Matched { route: route.clone(), captures }),
                Some(false) => {}
                None => return Routing::NeedsBody,
            }
        }
    }
    let writes = |method: &Method| matches!(*method, Method::POST | Method::PUT | Method::PATCH | Method::DELETE);
    let is_keyed = head.headers.contains_key(IDEMPOTENCY_KEY) && candidate.methods.all().any(writes);
    match &config.keyed_route {
        Some(route) if is_keyed => Routing::To(Matched { route: route.clone(), captures: Captures::default() }),
        _ => Routing::Unmatched,
    }
}

struct Candidate<'a> {
    head: &'a Head,
    body: Body<'a>,
    path: Readings,
    methods: Methods,
}

impl Candidate<'_> {
    fn address_fits(&self, rule: &Rule) -> Option<Captures> {
        let query_fits = || rule.query.iter().all(|(name, value)| self.has_parameter(name, value));
        self.path_fits(rule).filter(|_| self.host_fits(rule) && query_fits())
    }

    fn path_fits(&self, rule: &Rule) -> Option<Captures> {
        let mut captures =
            rule.path.as_ref().map_or(Some(Captures::default()), |pattern| self.path.captures(pattern))?;
        let fits = |(name, value): &(String, String)| {
            rule.captures.get(name).is_none_or(|allowed| allowed.matches(&value.to_lowercase()))
        };
        if !captures.0.iter().all(fits) {
            return None;
        }
        captures.0.retain(|(name, _)| name != "_");
        Some(captures)
    }

    fn host_fits(&self, rule: &Rule) -> bool {
        rule.host.iter().all(|host| host_name(host).eq_ignore_ascii_case(host_name(self.head.host())))
    }

    fn has_parameter(&self, name: &str, expected: &str) -> bool {
        self.head.query.entries.iter().filter(|entry| entry.is_named(name)).any(|entry| {
            if expected.starts_with('/') {
                Readings::of(&entry.value).is_same_path(&Readings::of(expected.as_bytes()))
            } else {
                entry.value.eq_ignore_ascii_case(expected.as_bytes())
            }
        })
    }

    /// `None` until the body is read.
    fn rest_fits(&self, rule: &Rule, repeats: bool) -> Option<bool> {
        if repeats && (matches!(self.body, Body::TooLarge) || self.head.headers.contains_key(UPGRADE)) {
            return Some(false);
        }
        let presence =
            rule.has.iter().map(|choice| (choice, true)).chain(rule.lacks.iter().map(|choice| (choice, false)));
        let tests = presence.map(|(choice, wanted)| self.presence_fits(choice, wanted, repeats));
        let mut is_certain = true;
        for test in std::iter::once(self.method_fits(rule, repeats)).chain(tests) {
            match test {
                Some(false) => return Some(false),
                Some(true) => {}
                None => is_certain = false,
            }
        }
        is_certain.then_some(true)
    }

    fn method_fits(&self, rule: &Rule, repeats: bool) -> Option<bool> {
        if rule.obeys_override {
            return Some(rule.lists(self.methods.effective()));
        }
        if repeats {
            return Some(self.methods.all().all(|method| rule.lists(method)));
        }
        let fits = self.methods.all().any(|method| rule.lists(method));
        let form_may_override = self.methods.sent == Method::POST && ContentType::of(&self.head.headers).is_form();
        (fits || !form_may_override || !matches!(self.body, Body::Pending)).then_some(fits)
    }

    fn presence_fits(&self, choice: &Choice, wanted: bool, repeats: bool) -> Option<bool> {
        let in_head = choice.is_present(self.head);
        if in_head || !choice.sources().iter().any(|source| matches!(source, Source::Body(_))) {
            return Some(in_head == wanted);
        }
        match self.body {
            Body::Pending => None,
            Body::TooLarge | Body::Read(Request { content: Content::Unreadable(_), .. }) => Some(!repeats),
            Body::Read(request) => Some(choice.is_present(request) == wanted),
        }
    }
}
