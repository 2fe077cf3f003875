//! Finds the errors that no single value shows: settings that contradict each other, or would leave a route unsafe.

use std::collections::HashSet;

use http::HeaderValue;
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{
    ActionSettings, AnswerRule, Config, Host, IdempotencyKey, KEYED_ROUTE, Lookup, LookupReply, OnMissingKey, Once,
    PathPattern, RouteSettings,
    coverage::RequestSet,
    pasted,
    validator::{KEY_VALUES, REQUEST_VALUES, Validator},
};
use crate::{
    ledger::{KeyEnds, OnMismatch},
    store::SHORTEST_LEASE,
    template::{Source, Template, Tree},
};

/// The roots of the template values that are known before a request has a key.
const RULE_VALUES: &[&str] = &["body", "query", "header", "path", "graphql", "file", "basic", "jwt", "host"];

pub fn validate(config: &Config) -> Validator {
    let mut validator = Validator::default();
    check_settings(config, &mut validator);
    if let keyed @ IdempotencyKey { enabled: true, .. } = &config.idempotency_key {
        check_shared_settings(
            keyed.caller_headers.as_deref(),
            keyed.created.as_deref(),
            "idempotency_key",
            &mut validator,
        );
    }
    let (mut names, mut key_names) = (HashSet::new(), HashSet::new());
    for (index, route) in config.route_settings.iter().enumerate() {
        let at = format!("routes.{index}");
        let is_plain = !route.name.is_empty() && route.name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        validator.require(is_plain, format!("{at}.name"), "use only letters, digits, `-`, `_` and `.` in the name");
        let is_new = names.insert(&route.name) && key_names.insert(route.key_name());
        validator.require(is_new, format!("{at}.name"), "another route has or had this name; give each its own");
        validator.require(
            ![&route.name, route.key_name()].contains(&KEYED_ROUTE),
            format!("{at}.name"),
            "this name is reserved; choose another",
        );
        check_rules(route, &at, &mut validator);
        for name in &route.takes_over {
            let is_known = name == KEYED_ROUTE || config.route_settings.iter().any(|other| other.name == *name);
            validator.require(is_known, format!("{at}.takes_over"), format!("there is no route `{name}`"));
        }
        match &route.action {
            ActionSettings::Once(once) => check_once(once, route, &format!("{at}.once"), &mut validator),
            ActionSettings::Webhook(webhook) => webhook.check(route, &format!("{at}.webhook"), &mut validator),
            ActionSettings::Batch(batch) => {
                let at = format!("{at}.batch");
                for template in batch.prefix.iter().chain(batch.atomic_if.iter().map(|condition| &condition.value)) {
                    validator.check_template(template, &[RULE_VALUES], route, &at);
                }
                validator.require((200..300).contains(&batch.status), format!("{at}.status"), "write 200 to 299");
            }
            ActionSettings::Pass => {}
            ActionSettings::Retry(retry) => {
                validator.require((1..=20).contains(&retry.attempts), format!("{at}.retry.attempts"), "write 1 to 20");
            }
        }
    }
    validator
}

/// The index of each route that no request can reach, with the message that says so.
pub fn hidden_routes(config: &Config) -> Vec<(usize, String)> {
    let routes = &config.route_settings;
    let requests: Vec<_> = routes.iter().map(|route| RequestSet::of_rules(&route.rules)).collect();
    let hidden = |index: usize| {
        let taker = |own| requests[..index].iter().position(|earlier| earlier.iter().any(|set| set.covers(own)));
        let takers: Vec<_> = requests[index].iter().map(taker).collect::<Option<_>>()?;
        let (name, earlier) = (&routes[index].name, &routes[*takers.first()?].name);
        let remedy = format!("move `{name}` above it, or narrow a `match`, or remove one of them");
        Some((index, format!("no request can reach `{name}`, since `{earlier}` matches first; {remedy}")))
    };
    (0..routes.len()).filter_map(hidden).collect()
}

fn check_settings(config: &Config, validator: &mut Validator) {
    let Config { upstream, admin, store, limits, .. } = config;
    validator.require(upstream.url.target.is_none(), "upstream.url", "take the path out; requests keep their own");
    let is_host = |host: &String| host.parse::<Host>().is_ok();
    validator.require(upstream.host.iter().all(is_host), "upstream.host", "write a host name, such as cms.example");
    let can_sign = upstream.jwt.key.is_none() || upstream.jwt.authorization().is_some();
    validator.require(can_sign, "upstream.jwt.key", "write it as ID:SECRET, with the secret in hexadecimal");
    if let Some(file) = &upstream.ca_file {
        let problem = ca_file_problem(file);
        validator.require(problem.is_none(), "upstream.ca_file", problem.unwrap_or_default());
    }

    let is_private = admin.token.is_some() || admin.listen.0.ip().is_loopback();
    validator.require(is_private, "admin.listen", "off loopback the admin API needs a token; set `admin.token`");
    let is_sendable = admin.token.iter().all(|token| token.expose().bytes().all(|byte| byte.is_ascii_graphic()));
    validator.require(is_sendable, "admin.token", "use printable ASCII without spaces or line ends");

    validator.require(store.sled.is_none() || store.postgres.is_none(), "store", "give `sled` or `postgres`, not both");
    validator.require(store.sled.iter().all(|path| !path.as_os_str().is_empty()), "store.sled", "name a directory");
    validator.require_positive(store.lease, "store.lease");
    let is_long_enough = store.postgres.is_none() || store.lease.0 >= SHORTEST_LEASE;
    validator.require(is_long_enough, "store.lease", format!("make it at least {SHORTEST_LEASE:?}"));
    validator.require_positive(upstream.timeout, "upstream.timeout");
    validator.require_positive(limits.body_timeout, "limits.body_timeout");
    validator.require_positive(limits.header_timeout, "limits.header_timeout");
    validator.require_positive(limits.idle_timeout, "limits.idle_timeout");
}

/// Why `file` is no usable list of CA certificates. It is checked here because pingora would panic on it.
pub fn ca_file_problem(file: &std::path::Path) -> Option<String> {
    let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    match certificates.map(|all| rustls::RootCertStore::empty().add_parsable_certificates(all)) {
        Ok((1.., 0)) => None,
        Ok(_) => Some("it holds no certificate, or a damaged one; give a PEM file of CA certificates".into()),
        Err(error) => Some(format!("cannot read it ({error}); give a PEM file of CA certificates")),
    }
}

fn check_rules(route: &RouteSettings, at: &str, validator: &mut Validator) {
    validator.require(!route.rules.is_empty(), format!("{at}.match"), "give at least one rule");
    for (index, rule) in route.rules.iter().enumerate() {
        let at = format!("{at}.match.{index}");
        validator.require(!rule.method.is_empty(), format!("{at}.method"), "give at least one method");
        validator.require(!rule.path.is_empty() || !rule.query.is_empty(), &at, "`path` is required here; add it");
        for (name, value) in &rule.query {
            let has_captures = PathPattern::in_parameter(value).is_some();
            let checked = if has_captures { Ok(()) } else { pasted::IN_PARAMETER_VALUE.check(value) };
            let checked = pasted::IN_PARAMETER_NAME.check(name).and(checked);
            validator.accept(checked, format!("{at}.query.{name}"));
        }
        for condition in &rule.conditions {
            validator.check_template(&condition.value, &[RULE_VALUES], route, &format!("{at}.where"));
        }
        let is_empty = RequestSet::of_rules(std::slice::from_ref(rule)).iter().any(RequestSet::is_empty);
        validator.require(!is_empty, format!("{at}.lacks"), "`has` asks for this too, so nothing matches; remove one");
        for (name, expression) in &rule.captures {
            let message = "a capture is put in lower case before it is tested; write the expression in lower case";
            validator.require(!expression.needs_capital(), format!("{at}.captures.{name}"), message);
            validator.require(
                rule.has_capture(name),
                format!("{at}.captures"),
                format!("add `{{{name}}}` to the rule's path"),
            );
        }
        let mut tested = rule.has.iter().chain(&rule.lacks).flat_map(|choice| choice.sources());
        validator.check_fields(tested.clone(), &at);
        let are_in_request =
            tested.all(|source| matches!(source, Source::Body(_) | Source::Query(_) | Source::Header(_)));
        validator.require(are_in_request, &at, "`has` and `lacks` take body.FIELD, query.NAME and header.NAME");
    }
}

fn check_once(once: &Once, route: &RouteSettings, at: &str, validator: &mut Validator) {
    let path = |setting: &str| format!("{at}.{setting}");
    for (template, setting) in [(Some(&once.alias), "alias"), (once.namespace.as_ref(), "namespace")] {
        let Some(template) = template else { continue };
        validator.check_template(template, &[REQUEST_VALUES], route, &path(setting));
        validator.require(
            !template.sources().any(Source::is_plural),
            path(setting),
            "a key needs one value; replace `*` with an index",
        );
    }
    for (template, setting) in stored_templates(once) {
        if let Some(source) = template.sources().find(|source| is_credential(source) || is_password(source, once)) {
            let message = format!("`{source}` is a credential, and this would store it; use {{caller}}");
            validator.require(false, path(setting), message);
        }
    }
    let varies = once.alias.sources().next().is_some();
    validator.require(
        varies,
        path("alias"),
        "every request would have one key; put the value in braces, as in \"{body.alias}\"",
    );
    for (sources, setting) in [(&once.ignore, "ignore"), (&once.attempt_time, "attempt_time")] {
        let are_fields =
            sources.iter().all(|source| matches!(source, Source::Body(_) | Source::Graphql(_) | Source::Query(_)));
        validator.require(are_fields, path(setting), "the fingerprint covers only body.FIELD and query.NAME");
    }
    for (sources, setting) in
        [(&once.ignore, "ignore"), (&once.attempt_time, "attempt_time"), (&once.credentials, "credentials")]
    {
        validator.check_fields(sources, &path(setting));
    }
    let are_in_query = once.view.iter().all(|source| matches!(source, Source::Query(_)));
    validator.require(are_in_query, path("view"), "list only query.NAME");
    let can_answer = once.view.is_empty() || once.lookup.as_ref().is_some_and(|lookup| lookup.reply.call().is_some());
    validator.require(
        can_answer,
        path("view"),
        "only `lookup.reply.get` can show another view; add it, or use `ignore`",
    );
    let are_in_body = once.credentials.iter().all(|source| matches!(source, Source::Body(_)));
    validator.require(are_in_body, path("credentials"), "list only body.FIELD; for headers there is `caller_headers`");
    if let Some(user) = &once.user {
        validator.check_template(user, &[RULE_VALUES], route, &path("user"));
        validator.require(
            user.sources().next().is_some(),
            path("user"),
            "put the value in braces, as in \"{basic.user}\"",
        );
    }
    validator.require(
        once.error_fields.iter().all(|it| matches!(it, Tree::Map(_))),
        path("error_fields"),
        "write a map",
    );
    for template in once.error_fields.iter().flat_map(Tree::templates) {
        validator.check_template(template, &[&["error"]], route, &path("error_fields"));
    }
    check_shared_settings(once.caller_headers.as_deref(), once.created.as_deref(), at, validator);
    for (template, setting) in once.url.iter().map(|url| (url, "url")).chain([(&once.id, "id")]) {
        validator.check_template(template, &[REQUEST_VALUES, KEY_VALUES, &["response"]], route, &path(setting));
        validator.accept(pasted::IN_CONSTANT_RESULT.check(&template.outline()), path(setting));
    }
    validator.check_expectations(&once.confirm, &[REQUEST_VALUES, KEY_VALUES], route, &path("confirm"));

    if let Some(lookup) = &once.lookup {
        let identifies_ours = once.on_mismatch == OnMismatch::Replay
            || !lookup.verify.is_empty()
            || once.stamp.is_some()
            || lookup.get.is_none();
        let message = "with `on_mismatch: reject` a lookup must tell our record from another; add `verify` or `stamp`";
        validator.require(identifies_ours, path("lookup"), message);
        let message =
            "a lookup would accept the record that `confirm` has just refused; add `verify` for the same fields";
        let verifies =
            (lookup.get.is_none() || !lookup.verify.is_empty()) && lookup.newest.iter().all(|it| !it.verify.is_empty());
        validator.require(once.confirm.is_empty() || verifies, path("lookup"), message);
        check_lookup(lookup, route, &path("lookup"), validator);
    }
    if let Some(stamp) = &once.stamp {
        validator.require(
            stamp.value.is_some() != stamp.append.is_some(),
            path("stamp"),
            "give either `value` or `append`",
        );
        let is_per_key = stamp.mark().into_iter().flat_map(Template::sources).any(|source| *source == Source::Uuid);
        let has_lives = once.on_missing_key == OnMissingKey::Content || once.ends == Some(KeyEnds::Answered);
        let message = "a key that ends with its answer would give two records one UUID; use `lookup.newest.id_field`";
        validator.require(!is_per_key || !has_lives, path("stamp"), message);
        validator.require(!stamp.field.is_plural(), path("stamp.field"), "name one field, without `*`");
        for template in stamp.value.iter().chain(&stamp.append) {
            validator.check_template(template, &[REQUEST_VALUES, KEY_VALUES], route, &path("stamp"));
        }
    }
    if let Some(recheck) = &once.recheck {
        let kept_by_lookup: &[&str] = if once.lookup.is_some() { &["query", "graphql"] } else { &[] };
        validator.check_call(&recheck.get, &[KEY_VALUES, &["id", "path"], kept_by_lookup], route, &path("recheck.get"));
        let lookup_id = once.lookup.iter().map(|lookup| (&lookup.id, "lookup.id"));
        for (id, setting) in lookup_id.chain([(&once.id, "id")]) {
            let message =
                "`recheck` would ask for this very text, and take every record for deleted; put the field in braces";
            let is_reported = pasted::IN_CONSTANT_RESULT.check(&id.outline()).is_err();
            validator.require(id.sources().next().is_some() || is_reported, path(setting), message);
        }
        let by_id = recheck.get.sources().any(|source| *source == Source::Id);
        validator.require(by_id, path("recheck.get"), "ask by `{id}`, or a renamed record would look deleted");
        validator.check_absent_statuses(&recheck.gone_status, path("recheck.gone_status"));
        for gone_if in &recheck.gone_if {
            validator.check_expectations(gone_if, &[KEY_VALUES, &["id"]], route, &path("recheck.gone_if"));
        }
    }
}

/// Checks the settings that a `once` route shares with `idempotency_key`.
fn check_shared_settings(
    caller_headers: Option<&[String]>,
    created: Option<&[AnswerRule]>,
    at: &str,
    validator: &mut Validator,
) {
    for (index, name) in caller_headers.into_iter().flatten().enumerate() {
        validator.check_header_name(name, format!("{at}.caller_headers.{index}"));
    }
    validator.require(
        created.is_none_or(|rules| !rules.is_empty()),
        format!("{at}.created"),
        "list at least one status",
    );
}

/// The templates whose text goes into a key's record, each with its setting.
fn stored_templates(once: &Once) -> Vec<(&Template, &'static str)> {
    let mut stored = vec![(&once.alias, "alias")];
    stored.extend(once.namespace.iter().map(|template| (template, "namespace")));
    if let Some(lookup) = &once.lookup {
        let named = [
            (lookup.get.as_ref(), "lookup.get"),
            (lookup.newest.as_ref().map(|it| &it.get), "lookup.newest.get"),
            (lookup.details.as_ref().map(|it| &it.get), "lookup.details.get"),
            (lookup.reply.call(), "lookup.reply.get"),
        ];
        for (call, setting) in named {
            let is_kept = |template: &&Template| !template.sources().all(|source| once.credentials.contains(source));
            stored.extend(
                call.iter().flat_map(|call| call.templates()).filter(is_kept).map(|template| (template, setting)),
            );
        }
        stored.extend(lookup.also_absent.iter().map(|template| (template, "lookup.also_absent")));
        let mut expected = vec![(&lookup.matches, "lookup.match"), (&lookup.verify, "lookup.verify")];
        if let Some(newest) = &lookup.newest {
            expected.extend([(&newest.matches, "lookup.newest.match"), (&newest.verify, "lookup.newest.verify")]);
        }
        if let Some(existing) = &lookup.existing {
            stored.push((&existing.get.target, "lookup.existing.get"));
            expected
                .extend([(&existing.matches, "lookup.existing.match"), (&existing.verify, "lookup.existing.verify")]);
        }
        for (expectations, setting) in expected {
            stored.extend(expectations.values().map(|expect| (&expect.value, setting)));
        }
    }
    stored
}

/// Only headers that are always credentials count, since one such as `X-Site-Key` may well be a namespace.
fn is_credential(source: &Source) -> bool {
    matches!(source, Source::Header(name) if ["authorization", "cookie", "x-api-key"].contains(&name.as_str()))
}

/// The one of `credentials` that is the `user` is no secret.
fn is_password(source: &Source, once: &Once) -> bool {
    once.credentials.contains(source) && !once.user.iter().flat_map(Template::sources).any(|own| own == source)
}

fn check_lookup(lookup: &Lookup, route: &RouteSettings, at: &str, validator: &mut Validator) {
    let path = |setting: &str| format!("{at}.{setting}");
    validator.require(
        lookup.get.is_some() || lookup.newest.is_some(),
        at,
        "`get` is required here, or `newest`; add it",
    );
    if let Some(get) = &lookup.get {
        validator.check_query(get, &lookup.matches, &lookup.verify, &[], route, at);
    }
    if let Some(newest) = &lookup.newest {
        validator.check_query(
            &newest.get,
            &newest.matches,
            &newest.verify,
            &["page", "offset"],
            route,
            &path("newest"),
        );
        let is_paged = newest.get.sources().any(|source| matches!(source, Source::Page | Source::Offset));
        validator.require(is_paged, path("newest.get"), "ask by `{page}` or `{offset}`, so that no record is missed");
        newest
            .order
            .iter()
            .for_each(|order| validator.check_template(order, &[&["found"]], route, &path("newest.order")));
        let can_ask = newest.id_field.is_none() || lookup.details.is_some();
        validator.require(can_ask, path("newest.id_field"), "add `details`, to ask for a record by that id");
    }
    if let Some(details) = &lookup.details {
        validator.check_call(&details.get, &[REQUEST_VALUES, KEY_VALUES, &["id"]], route, &path("details.get"));
        validator.require(
            details.get.sources().any(|source| *source == Source::Id),
            path("details.get"),
            "ask by `{id}`",
        );
    }
    if let Some(sees_all) = &lookup.sees_all {
        validator.check_call(&sees_all.get, &[KEY_VALUES, &["path"]], route, &path("sees_all.get"));
        validator.check_template(&sees_all.field, &[KEY_VALUES, &["path"]], route, &path("sees_all.field"));
    }
    if let Some(get) = lookup.reply.call() {
        validator.check_call(get, &[REQUEST_VALUES, KEY_VALUES, &["id"]], route, &path("reply.get"));
        validator.require(get.sources().any(|source| *source == Source::Id), path("reply.get"), "ask by `{id}`");
    }
    if let LookupReply::Template { body: Some(body), .. } = &lookup.reply {
        for template in body.tree().templates() {
            validator.check_template(template, &[KEY_VALUES, &["found"]], route, &path("reply"));
        }
    }
    if let Some(existing) = &lookup.existing {
        validator.check_query(&existing.get, &existing.matches, &existing.verify, &[], route, &path("existing"));
        validator.require(existing.get.body.is_none(), path("existing.get"), "this one is asked by GET; give a path");
    }
    for template in &lookup.also_absent {
        validator.check_target(template, &[REQUEST_VALUES, KEY_VALUES], route, &path("also_absent"));
    }
    for (conditions, setting) in [(&lookup.stable_if, "stable_if"), (&lookup.unstable_if, "unstable_if")] {
        for condition in conditions {
            validator.check_template(&condition.value, &[REQUEST_VALUES, KEY_VALUES], route, &path(setting));
        }
    }
    for (template, setting) in [(&lookup.url, "url"), (&lookup.id, "id")] {
        validator.check_template(template, &[KEY_VALUES, &["found"]], route, &path(setting));
        validator.accept(pasted::IN_CONSTANT_RESULT.check(&template.outline()), path(setting));
    }
    if let Some(name) = &lookup.total_header {
        validator.check_header_name(name, path("total_header"));
    }
    validator.require_positive(lookup.timeout, path("timeout"));
    validator.check_absent_statuses(&lookup.absent_status, path("absent_status"));
    for (name, value) in &lookup.headers {
        let at = path(&format!("headers.{name}"));
        validator.check_header_name(name, &at);
        validator.require(HeaderValue::from_str(&value.to_string()).is_ok(), &at, "write the value on one line");
        validator.check_template(value, &[KEY_VALUES], route, &at);
    }
}
