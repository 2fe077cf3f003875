//! Finds the settings of a `once` route that contradict each other, or would leave it unsafe.

use http::HeaderValue;

use super::{
    AnswerRule, Lookup, LookupReply, OnMissingKey, Once, RouteSettings, pasted,
    validator::{KEY_VALUES, REQUEST_VALUES, RULE_VALUES, Validator},
};
use crate::{
    ledger::{KeyEnds, OnMismatch},
    template::{Source, Template, Tree},
};

pub fn check_once(once: &Once, route: &RouteSettings, at: &str, validator: &mut Validator) {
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
    if let Some(label) = &once.label {
        validator.check_template(label, &[REQUEST_VALUES], route, &path("label"));
        refuse_secrets_in_label(label, &once.credentials, &path("label"), validator);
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
pub fn check_shared_settings(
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

/// Such a request has no route, and so no captures.
pub fn check_keyed_label(label: Option<&Template>, validator: &mut Validator) {
    const AT: &str = "idempotency_key.label";
    validator.check_fields(label.into_iter().flat_map(Template::sources), AT);
    for source in label.into_iter().flat_map(Template::sources).filter(|it| !matches!(it, Source::Literal(_))) {
        let is_known = REQUEST_VALUES.contains(&source.root()) && !matches!(source, Source::Path(_));
        validator.require(is_known, AT, format!("`{source}` is not known at this point; name a part of the request"));
    }
    if let Some(label) = label {
        refuse_secrets_in_label(label, &[], AT, validator);
    }
}

/// No key depends on a label, so a name that only suggests a credential is refused too.
fn refuse_secrets_in_label(label: &Template, credentials: &[Source], at: &str, validator: &mut Validator) {
    for source in label.sources().filter(|source| source.is_named_like_secret() || credentials.contains(source)) {
        validator.require(false, at, format!("`{source}` is a credential, or named like one, and a label is logged"));
    }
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
    for (conditions, setting) in
        [(&lookup.stable_if, "stable_if"), (&lookup.unstable_if, "unstable_if"), (&lookup.shown_if, "shown_if")]
    {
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
        validator.require(
            HeaderValue::from_bytes(value.to_string().as_bytes()).is_ok(),
            &at,
            "write the value on one line",
        );
        validator.check_template(value, &[KEY_VALUES], route, &at);
    }
}
