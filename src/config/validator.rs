//! Collects the errors that validation finds, and has the checks that several kinds of setting share.

use http::HeaderName;

use super::{Call, Expectations, HumanDuration, RouteSettings, Status, pasted};
use crate::{
    ledger::Compare,
    template::{Source, Template},
};

/// The roots of the template values that are known before a request has a key.
pub const RULE_VALUES: &[&str] = &["body", "query", "header", "path", "graphql", "file", "basic", "jwt", "host"];
/// The roots of the template values that come from a request.
pub const REQUEST_VALUES: &[&str] = &[
    "body",
    "query",
    "header",
    "path",
    "graphql",
    "file",
    "basic",
    "jwt",
    "host",
    "fingerprint",
    "caller",
    "alias_field",
];
/// The roots of the template values that are stored with a key.
pub const KEY_VALUES: &[&str] = &["key", "uuid", "namespace", "alias", "host"];

/// The errors so far, each as a setting's dotted path and a message.
#[derive(Default)]
pub struct Validator(pub Vec<(String, String)>);

impl Validator {
    pub fn require(&mut self, holds: bool, path: impl Into<String>, message: impl Into<String>) {
        if !holds {
            self.0.push((path.into(), message.into()));
        }
    }

    /// Reports the error of `result`, if it has one.
    pub fn accept(&mut self, result: Result<(), impl Into<String>>, path: impl Into<String>) {
        if let Err(message) = result {
            self.0.push((path.into(), message.into()));
        }
    }

    pub fn check_header_name(&mut self, name: &str, path: impl Into<String>) {
        let parsed = name.parse::<HeaderName>().map_err(|_| "write a header's name alone, such as x-api-key");
        self.accept(parsed.and_then(|name| pasted::IN_HEADER_NAME.check(name.as_str())), path);
    }

    /// Requires that `template` names only values with the `allowed` roots, and captures that `route` has.
    pub fn check_template(&mut self, template: &Template, allowed: &[&[&str]], route: &RouteSettings, path: &str) {
        self.check_fields(template.sources(), path);
        self.check_roots(template, allowed, route, path);
    }

    /// Only a comparison with the whole record can use the whole body.
    pub fn check_fields<'a>(&mut self, sources: impl IntoIterator<Item = &'a Source>, path: &str) {
        let is_whole = sources.into_iter().any(Source::is_whole_body);
        self.require(!is_whole, path, "`body` is not a value; name a field, as in body.slug");
    }

    fn check_roots(&mut self, template: &Template, allowed: &[&[&str]], route: &RouteSettings, path: &str) {
        let allowed = allowed.concat();
        for source in template.sources().filter(|source| !matches!(source, Source::Literal(_))) {
            let message = format!("`{source}` is not known at this point; use {}", allowed.join(", "));
            self.require(allowed.contains(&source.root()), path, message);
            if let Source::Path(name) = source {
                self.require(name != "_", path, "`{_}` keeps no value; give the capture a name");
                self.require(
                    route.rules.iter().any(|rule| rule.has_capture(name)),
                    path,
                    format!("add `{{{name}}}` to the route's path"),
                );
            }
        }
    }

    /// Checks a template for a path and query on the upstream.
    pub fn check_target(&mut self, template: &Template, allowed: &[&[&str]], route: &RouteSettings, path: &str) {
        self.check_template(template, allowed, route, path);
        self.require(template.to_string().starts_with('/'), path, "start it with `/`; it goes to the upstream");
        self.accept(pasted::IN_TARGET.check(&template.outline()), path);
        let message = "an address takes one value, so only the last would be asked for; replace `*` with an index";
        self.require(!template.sources().any(Source::is_plural), path, message);
    }

    /// The body may also name the route's `credentials`, which are not stored.
    pub fn check_call(&mut self, call: &Call, allowed: &[&[&str]], route: &RouteSettings, path: &str) {
        self.check_target(&call.target, allowed, route, path);
        let is_graphql_reply = path.ends_with("reply.get") && route.rules.iter().all(|rule| rule.graphql.is_some());
        let message =
            "`graphql` goes only in the `reply` of a route that matches by `graphql`; write the query in `json`";
        self.require(call.graphql.is_none() || is_graphql_reply, path, message);
        let credentials = route.credentials();
        let message = "an address is stored and logged, so it cannot hold one of `credentials`; use `post`";
        self.require(!call.target.sources().any(|source| credentials.contains(source)), path, message);
        let is_credential = |template: &&Template| template.sources().all(|source| credentials.contains(source));
        for template in call.templates().into_iter().skip(1).filter(|template| !is_credential(template)) {
            self.check_template(template, allowed, route, path);
        }
    }

    pub fn check_expectations(
        &mut self,
        expectations: &Expectations,
        allowed: &[&[&str]],
        route: &RouteSettings,
        path: &str,
    ) {
        for (field, expect) in expectations {
            let is_of_whole = field.is_whole() && expect.is_of_members();
            self.check_roots(&expect.value, allowed, route, path);
            self.check_fields(expect.value.sources().filter(|_| !is_of_whole), path);
            if let Some(template) = &expect.condition {
                self.check_template(template, allowed, route, path);
            }
            let is_object = match expect.value.sole_choice().map(|choice| choice.sources()) {
                Some(sources) if field.is_whole() => sources.iter().all(|source| source.in_body().is_some()),
                sources => matches!(sources, Some([Source::Body(_)])),
            };
            let needs_whole = expect.compare == Compare::Shown || !expect.except.is_empty();
            self.require(field.is_whole() || !needs_whole, path, "`names` and `except` go only with the field \"*\"");
            self.require(!expect.is_of_members() || is_object, path, "give `members` one object, such as {body.meta}");
        }
    }

    /// A status that is taken to mean "absent" lets a request be sent again, so an ambiguous one is refused.
    pub fn check_absent_statuses(&mut self, statuses: &[Status], path: String) {
        let mut unclear = [200, 401, 408, 429].into_iter().chain(500..600);
        if let Some(code) = unclear.find(|&code| statuses.iter().any(|status| status.fits(code))) {
            self.0.push((path, format!("a {code} is no proof that the record is absent; list statuses such as [404]")));
        }
    }

    /// Checks the settings that `lookup`, `existing` and `newest` share.
    pub fn check_query(
        &mut self,
        get: &Call,
        matches: &Expectations,
        verify: &Expectations,
        paging: &[&str],
        route: &RouteSettings,
        at: &str,
    ) {
        let path = |setting: &str| format!("{at}.{setting}");
        self.check_call(get, &[REQUEST_VALUES, KEY_VALUES, paging], route, &path("get"));
        let varies = matches.values().any(|expect| expect.value.sources().next().is_some());
        self.require(
            varies,
            path("match"),
            "give `match` the fields that make a record this key's, as in { alias: \"{alias}\" }",
        );
        self.check_expectations(matches, &[REQUEST_VALUES, KEY_VALUES], route, &path("match"));
        self.check_expectations(verify, &[REQUEST_VALUES, KEY_VALUES], route, &path("verify"));
    }

    pub fn require_positive(&mut self, duration: HumanDuration, path: impl Into<String>) {
        self.require(!duration.0.is_zero(), path, "make it longer than zero");
    }
}
