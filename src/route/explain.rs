//! Says in words why a route does not take a request.

use super::{BodyState, Matcher};
use crate::{
    config::{Route, Rule},
    request::Request,
};

/// How far a request got with a rule, in the order of the tests.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Nothing,
    Path,
    Query,
    Host,
    Method,
}

/// What stopped the request at the rule that it came closest to matching. `None` if the route matches.
pub fn why_not(route: &Route, request: &Request) -> Option<String> {
    let matcher = Matcher::new(&request.head, BodyState::Read(request));
    let is_retry = route.action.lifts_guard();
    let failures: Vec<_> = route.rules.iter().map(|rule| failure(&matcher, rule, is_retry)).collect::<Option<_>>()?;
    // Of rules that came equally close, this picks the first.
    failures.into_iter().rev().max_by_key(|(progress, _)| *progress).map(|(_, reason)| reason)
}

/// The last test of `rule` that the request passed, and why it failed the next. `None` if the rule matches.
fn failure(matcher: &Matcher, rule: &Rule, is_retry: bool) -> Option<(Progress, String)> {
    if matcher.path_fits(rule).is_none() {
        return Some((Progress::Nothing, format!("the path is not {}", any_of(&rule.path))));
    }
    if let Some((name, value)) =
        rule.query.iter().find(|(name, value)| matcher.parameter_fits(rule, name, value).is_none())
    {
        let progress = if rule.path.is_empty() { Progress::Nothing } else { Progress::Path };
        return Some((progress, format!("the query lacks {name}={value}")));
    }
    if let Some(host) = &rule.host
        && !matcher.host_fits(rule)
    {
        return Some((Progress::Query, format!("the host is not {host}")));
    }
    if matcher.method_fits(rule, is_retry) != Some(true) {
        return Some((Progress::Host, format!("the method is not {}", any_of(&rule.method))));
    }
    if let Some(choice) = rule.has.iter().find(|choice| matcher.presence_fits(choice, true, is_retry) != Some(true)) {
        return Some((Progress::Method, format!("the request lacks {choice}")));
    }
    if let Some(choice) = rule.lacks.iter().find(|choice| matcher.presence_fits(choice, false, is_retry) != Some(true))
    {
        return Some((Progress::Method, format!("the request has {choice}")));
    }
    let mut captures = matcher.address_fits(rule).unwrap_or_default();
    if let Some(condition) = rule.conditions.iter().find(|it| matcher.value_fits(it, &captures) != Some(true)) {
        return Some((Progress::Method, format!("{} does not fit `{}`", condition.value, condition.matches)));
    }
    if matcher.conditions_fit(rule, &captures, is_retry) != Some(true) {
        return Some((Progress::Method, "an upgrade is never repeated".into()));
    }
    let field = rule.graphql.as_ref().filter(|_| matcher.mutation_fits(rule, &mut captures, is_retry) != Some(true))?;
    Some((Progress::Method, format!("the request has no mutation `{field}`")))
}

fn any_of(options: &[impl ToString]) -> String {
    options.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
}
