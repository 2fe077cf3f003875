//! Collects what is wrong with a configuration, through the checks that several kinds of setting share.

use super::{Expectations, RouteSettings, Span, Status};
use crate::{
    ledger::Compare,
    template::{Source, Template},
};

pub const REQUEST: &[&str] = &["body", "query", "header", "path", "host", "fingerprint", "caller"];
pub const NAMES: &[&str] = &["key", "namespace", "alias", "host"];

/// Collects dotted paths of settings, each with what is wrong there.
#[derive(Default)]
pub struct Diagnostics(pub Vec<(String, String)>);

impl Diagnostics {
    pub fn require(&mut self, holds: bool, path: impl Into<String>, message: impl Into<String>) {
        if !holds {
            self.0.push((path.into(), message.into()));
        }
    }

    /// Requires that `template` names only values with the `allowed` roots, and captures that `route` has.
    pub fn values(&mut self, template: &Template, allowed: &[&[&str]], route: &RouteSettings, path: &str) {
        let allowed = allowed.concat();
        for source in template.sources().filter(|source| !matches!(source, Source::Literal(_))) {
            let message = format!("`{source}` is not known at this point; use {}", allowed.join(", "));
            self.require(allowed.contains(&source.root()), path, message);
            if let Source::Path(name) = source {
                self.require(
                    route.rules.iter().any(|rule| rule.has_capture(name)),
                    path,
                    format!("add `{{{name}}}` to the route's path"),
                );
            }
        }
    }

    pub fn target(&mut self, template: &Template, allowed: &[&[&str]], route: &RouteSettings, path: &str) {
        self.values(template, allowed, route, path);
        self.require(template.to_string().starts_with('/'), path, "start it with `/`; it goes to the upstream");
    }

    pub fn expectations(
        &mut self,
        expectations: &Expectations,
        allowed: &[&[&str]],
        route: &RouteSettings,
        path: &str,
    ) {
        for expect in expectations.values() {
            for template in expect.condition.iter().chain([&expect.value]) {
                self.values(template, allowed, route, path);
            }
            let is_object =
                matches!(expect.value.sole_choice().map(|choice| choice.sources()), Some([Source::Body(_)]));
            self.require(
                expect.compare != Compare::EqualIfShown || is_object,
                path,
                "give `members` one object, such as {body.meta}",
            );
        }
    }

    /// A status that is taken for absence lets a request through again.
    pub fn absence(&mut self, statuses: &[Status], path: String) {
        let mut unclear = [200, 401, 408, 429].into_iter().chain(500..600);
        if let Some(code) = unclear.find(|&code| statuses.iter().any(|status| status.fits(code))) {
            self.0.push((path, format!("a {code} is no proof that the record is absent; list statuses such as [404]")));
        }
    }

    pub fn search(
        &mut self,
        get: &Template,
        matches: &Expectations,
        verify: &Expectations,
        route: &RouteSettings,
        at: &str,
    ) {
        let path = |setting: &str| format!("{at}.{setting}");
        self.target(get, &[REQUEST, NAMES], route, &path("get"));
        let varies = matches.values().any(|expect| expect.value.sources().next().is_some());
        self.require(
            varies,
            path("match"),
            "give `match` the fields that make a record this key's, as in { alias: \"{alias}\" }",
        );
        self.expectations(matches, &[REQUEST, NAMES], route, &path("match"));
        self.expectations(verify, &[REQUEST, NAMES], route, &path("verify"));
    }

    pub fn positive(&mut self, span: Span, path: impl Into<String>) {
        self.require(!span.0.is_zero(), path, "make it longer than zero");
    }
}
