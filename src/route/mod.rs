//! Which route a request belongs to.
//!
//! Doubt is settled on the safe side: a request that might be a guarded write is guarded, and one that might
//! not be harmless is not repeated.

mod explain;
mod path;

use std::sync::Arc;

pub use explain::why_not;
use http::{Method, header::UPGRADE};
pub use path::Captures;
use path::NormalizedPath;

use crate::{
    config::{Action, Condition, Config, PathPattern, Route, Rule},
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
    /// The route depends on the body, which has not been read yet.
    NeedsBody,
}

/// How much of the body is known.
#[derive(Clone, Copy)]
enum BodyState<'a> {
    Pending,
    Read(&'a Request),
    TooLarge,
}

/// Whether any route could match a read that has this method and no method override.
pub fn may_match_read(config: &Config, method: &Method) -> bool {
    config.routes.iter().flat_map(|route| &route.rules).any(|rule| rule.has_method(method))
}

/// The route of a request whose body has not been read.
pub fn by_head(config: &Config, head: &Head) -> Routing {
    find(config, head, BodyState::Pending)
}

/// The route of a request that has been read whole.
pub fn by_request(config: &Config, request: &Request) -> Option<Matched> {
    find(config, &request.head, BodyState::Read(request)).matched()
}

/// The route of a request whose body is too large to hold. That route must refuse it, or it would pass unguarded.
pub fn of_oversized(config: &Config, head: &Head) -> Option<Matched> {
    find(config, head, BodyState::TooLarge).matched()
}

impl Routing {
    fn matched(self) -> Option<Matched> {
        if let Self::To(matched) = self { Some(matched) } else { None }
    }
}

fn find(config: &Config, head: &Head, body: BodyState) -> Routing {
    let matcher = Matcher::new(head, body);
    for route in &config.routes {
        let is_retry = route.action.lifts_guard();
        for rule in &route.rules {
            let Some(mut captures) = matcher.address_fits(rule) else { continue };
            let action_fits = match (&route.action, body) {
                (Action::Batch(_), BodyState::Pending) => None,
                (Action::Batch(_), BodyState::TooLarge) => Some(false),
                (Action::Batch(batch), BodyState::Read(request)) => Some(batch.list_in(request).is_some()),
                _ => Some(true),
            };
            let mut fits = matcher.conditions_fit(rule, &captures, is_retry);
            if fits == Some(true) {
                fits = matcher.mutation_fits(rule, &mut captures, is_retry);
            }
            match if fits == Some(true) { action_fits } else { fits } {
                Some(true) => return Routing::To(Matched { route: route.clone(), captures }),
                Some(false) => {}
                None => return Routing::NeedsBody,
            }
        }
    }
    let writes = |method: &Method| matches!(*method, Method::POST | Method::PUT | Method::PATCH | Method::DELETE);
    let is_query =
        |request: &Request| request.is_graphql() && request.graphql().is_ok_and(|it| it.mutations.is_empty());
    let is_read = matches!(body, BodyState::Read(request) if is_query(request));
    let is_keyed = head.headers.contains_key(IDEMPOTENCY_KEY) && matcher.methods.all().any(writes) && !is_read;
    match &config.keyed_route {
        Some(route) if is_keyed => Routing::To(Matched { route: route.clone(), captures: Captures::default() }),
        _ => Routing::Unmatched,
    }
}

/// The captures without `{_}`, if they fit the rule's expressions.
fn allowed(rule: &Rule, mut captures: Captures) -> Option<Captures> {
    let is_allowed = |(name, value): &(String, String)| {
        rule.captures.get(name).is_none_or(|allowed| allowed.matches(&value.to_lowercase()))
    };
    let are_allowed = captures.0.iter().all(is_allowed);
    captures.0.retain(|(name, _)| name != "_");
    are_allowed.then_some(captures)
}

/// Tests one request against rules.
///
/// A test that gives `Option<bool>` gives `None` if it needs the body, and the body has not been read.
/// `is_retry` says that the rule is that of a `retry` or `pass` route, for which doubt means no match.
struct Matcher<'a> {
    head: &'a Head,
    body: BodyState<'a>,
    path: NormalizedPath,
    methods: Methods,
}

impl<'a> Matcher<'a> {
    fn new(head: &'a Head, body: BodyState<'a>) -> Self {
        let methods = if let BodyState::Read(request) = body { request.methods() } else { head.methods() };
        Self { head, body, path: NormalizedPath::new(head.path()), methods }
    }

    /// The path's captures, if path, host and query all fit.
    fn address_fits(&self, rule: &Rule) -> Option<Captures> {
        let mut captures = self.path_fits(rule).filter(|_| self.host_fits(rule))?;
        for (name, expected) in &rule.query {
            captures.0.extend(self.parameter_fits(rule, name, expected)?.0);
        }
        Some(captures)
    }

    /// The captures of the first of the rule's paths that fits. A rule without a path takes any.
    fn path_fits(&self, rule: &Rule) -> Option<Captures> {
        if rule.path.is_empty() {
            return Some(Captures::default());
        }
        rule.path.iter().find_map(|pattern| allowed(rule, self.path.captures(pattern)?))
    }

    fn host_fits(&self, rule: &Rule) -> bool {
        rule.host.iter().all(|host| host_name(&host.0).eq_ignore_ascii_case(host_name(self.head.host())))
    }

    /// The captures in the parameter's value, if it fits.
    fn parameter_fits(&self, rule: &Rule, name: &str, expected: &str) -> Option<Captures> {
        self.head.query.entries.iter().rev().filter(|entry| entry.is_named(name)).find_map(|entry| {
            if let Some(pattern) = PathPattern::in_parameter(expected) {
                return allowed(rule, NormalizedPath::new(&entry.value).captures(&pattern)?);
            }
            let fits = if expected.starts_with('/') {
                NormalizedPath::new(&entry.value).is_same_path(&NormalizedPath::new(expected.as_bytes()))
            } else {
                entry.value.eq_ignore_ascii_case(expected.as_bytes())
            };
            fits.then(Captures::default)
        })
    }

    /// Tests `method`, `has`, `lacks` and `where`.
    fn conditions_fit(&self, rule: &Rule, captures: &Captures, is_retry: bool) -> Option<bool> {
        if is_retry && (matches!(self.body, BodyState::TooLarge) || self.head.headers.contains_key(UPGRADE)) {
            return Some(false);
        }
        let presence =
            rule.has.iter().map(|choice| (choice, true)).chain(rule.lacks.iter().map(|choice| (choice, false)));
        let tests = presence.map(|(choice, wanted)| self.presence_fits(choice, wanted, is_retry));
        let tests = tests.chain(rule.conditions.iter().map(|condition| self.value_fits(condition, captures)));
        let mut is_certain = true;
        for test in std::iter::once(self.method_fits(rule, is_retry)).chain(tests) {
            match test {
                Some(false) => return Some(false),
                Some(true) => {}
                None => is_certain = false,
            }
        }
        is_certain.then_some(true)
    }

    /// Tests `graphql`, and adds its captures. A request that cannot be read may hold any mutation.
    fn mutation_fits(&self, rule: &Rule, captures: &mut Captures, is_retry: bool) -> Option<bool> {
        let Some(field) = &rule.graphql else { return Some(true) };
        let mutations = match self.body {
            BodyState::Pending => return None,
            BodyState::Read(request) => request.graphql().ok().map(|graphql| &graphql.mutations),
            BodyState::TooLarge => None,
        };
        let Some(mutations) = mutations else { return Some(!is_retry) };
        let fitting: Vec<_> = mutations.iter().filter_map(|name| field.groups(name)).collect();
        let fits = !fitting.is_empty() && (!is_retry || fitting.len() == mutations.len());
        captures.0.extend(fitting.into_iter().next().unwrap_or_default());
        Some(fits)
    }

    fn method_fits(&self, rule: &Rule, is_retry: bool) -> Option<bool> {
        if rule.obeys_override {
            return Some(rule.has_method(&self.head.obeyed_method()));
        }
        if is_retry {
            return Some(self.methods.all().all(|method| rule.has_method(method)));
        }
        if self.methods.all().any(|method| rule.has_method(method)) {
            return Some(true);
        }
        let is_posted_form = self.methods.sent == Method::POST && ContentType::of(&self.head.headers).is_form();
        // A form may still override the method, with a `_method` field.
        if is_posted_form && matches!(self.body, BodyState::Pending) { None } else { Some(false) }
    }

    fn value_fits(&self, condition: &Condition, captures: &Captures) -> Option<bool> {
        let needs_body = |source: &Source| matches!(source.root(), "body" | "graphql" | "file");
        match self.body {
            _ if !condition.value.sources().any(needs_body) => Some(condition.fits(&(self.head, captures))),
            BodyState::Pending => None,
            // An upload is routed again once it has been spooled.
            BodyState::TooLarge => Some(condition.value.sources().any(|source| source.root() == "file")),
            BodyState::Read(request) => Some(condition.fits(&(request, captures))),
        }
    }

    /// Tests one entry of `has`, for which `wanted` is true, or of `lacks`.
    fn presence_fits(&self, choice: &Choice, wanted: bool, is_retry: bool) -> Option<bool> {
        let in_head = choice.is_present(self.head);
        if in_head || !choice.sources().iter().any(|source| matches!(source, Source::Body(_))) {
            return Some(in_head == wanted);
        }
        match self.body {
            BodyState::Pending => None,
            BodyState::TooLarge | BodyState::Read(Request { content: Content::Unreadable(_), .. }) => Some(!is_retry),
            BodyState::Read(request) => Some(choice.is_present(request) == wanted),
        }
    }
}
