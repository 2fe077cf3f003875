//! Fills in a route's lookup with the values of one request.

use std::collections::BTreeMap;

use super::checks::{Leaves, render_checks};
use crate::{
    config::{Call, Expect, LookupPlan, Query},
    document::{Json, normalize},
    ledger::{Check, Compare, LookupBasis, LookupSpec, Newest, StampUse, WordSample, host_name},
    once::GuardedRequest,
    template::{Source, Template, Values},
};

const MOST_SAMPLES: usize = 8;

/// `None` if the route has no lookup, or the request lacks a value that the lookup needs.
pub fn for_own_resource(request: &GuardedRequest) -> Option<LookupSpec> {
    let lookup = request.plan.lookup.as_ref().filter(|lookup| lookup.has_get)?;
    let values = request.values(request.as_sent());
    let mut spec = render(&lookup.query, request.plan.key.fold_case, &values)?;
    let by_post = lookup.query.get.body.as_ref().map(|_| &lookup.query);
    spec.values = request_values(request, by_post);
    for query in &lookup.also_absent {
        spec.also_absent.push(query.get.target.render_target(&values)?);
    }
    let basis = basis(request, lookup, &spec);
    // A resource with this key's stamp is ours, whatever else it has.
    spec.compares_nothing &= basis.stamp != StampUse::Matched || request.stamped().is_none();
    match basis.is_conclusive() {
        Ok(()) => spec.conclusive = true,
        Err(doubt) => spec.doubt = Some(doubt.to_string()),
    }
    Some(spec)
}

/// The lookup by content, without its mark. `None` if the route has none, or the request has nothing to match.
pub fn among_newest(request: &GuardedRequest) -> Option<LookupSpec> {
    let lookup = request.plan.lookup.as_ref()?;
    let (query, values) = (lookup.newest.as_ref()?, request.values(request.as_sent()));
    let matches = render_checks(&query.matches, &values);
    let is_prose = |check: &&Check| matches!(check.compare, Compare::Html | Compare::Text | Compare::Content);
    let sample = |check: &Check| {
        // Every document of an editor has the same words of structure.
        let text = query.matches.get(&check.field)?.value.render(&values).filter(|text| !is_json(text))?;
        Some(WordSample::new(check.field.clone(), &text))
    };
    let mut samples: Vec<_> = matches.iter().filter(is_prose).filter_map(sample).collect();
    let leaves = query.matches.iter().filter_map(|(field, expect)| Leaves::of(field, expect, &values));
    let texts = leaves.flat_map(|leaves| leaves.texts).map(|(field, texts)| (field, texts.join(" ")));
    let sentences = texts.filter(|(_, text)| text.split_whitespace().nth(3).is_some()).take(MOST_SAMPLES);
    samples.extend(sentences.map(|(field, text)| WordSample::new(field, &text)));

    let own_id = lookup.id_field.clone().and_then(|field| Template::from(Source::Body(field)).render(&request.request));
    // A request that sets the field which the list is sorted by may land anywhere in it.
    let order = lookup.order.as_ref().unwrap_or(&lookup.id);
    let is_order = |check: &Check| order.sources().any(|source| *source == Source::Found(check.field.clone()));
    let sorts_last = own_id.is_some() || !matches.iter().any(is_order);
    let by_id = [&request.plan.recheck, &lookup.details].into_iter().flatten().next().unwrap_or(query);
    let newest = Newest { scope: scope(request, &by_id.get), samples, own_id, ..Newest::default() };
    (!matches.is_empty()).then(|| LookupSpec {
        matches,
        verify: render_checks(&query.verify, &values),
        conclusive: sorts_last
            && !seeks_missing_stamp(request, query)
            && is_shown(lookup, &values)
            && (!request.request.has_doubtful_charset() || request.request.decoded.is_ascii()),
        values: request_values(request, Some(query)),
        newest: Some(newest),
        ..LookupSpec::default()
    })
}

fn is_shown(lookup: &LookupPlan, values: &impl Values) -> bool {
    lookup.shown_if.iter().all(|condition| condition.fits(values))
}

fn is_json(text: &str) -> bool {
    Json::looks_like_json(text.as_bytes()) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// A digest of all that decides which resource `call` shows for an id.
fn scope(request: &GuardedRequest, call: &Call) -> String {
    let values = request.values(request.as_sent());
    let sources = call.sources().filter(|source| !request.plan.key.credentials.contains(source));
    let named: Vec<_> = sources.filter_map(|source| Some(values.get(source).pop()?.text()?.to_owned())).collect();
    let material = serde_json::json!([host_name(request.request.head.host()).to_lowercase(), call.to_string(), named]);
    hex::encode(&blake3::derive_key("oncegate collection 1", material.to_string().as_bytes())[..16])
}

/// The values that `query` and the route's queries by id name, and that a key's record does not have anyway.
fn request_values(request: &GuardedRequest, query: Option<&Query>) -> BTreeMap<String, String> {
    let lookup = request.plan.lookup.as_ref();
    let queries = query.into_iter().chain(lookup.and_then(|it| it.details.as_ref())).chain(&request.plan.recheck);
    let calls = queries.map(|query| &query.get).chain(lookup.and_then(|it| it.reply.call()));
    let values = request.values(request.as_sent());
    let is_kept = |source: &&Source| {
        !matches!(
            source,
            Source::Key | Source::Uuid | Source::Namespace | Source::Alias | Source::Host | Source::Path(_)
        ) && !request.plan.key.credentials.contains(source)
    };
    let value = |source: &Source| Some((source.to_string(), values.get(source).pop()?.text()?.to_owned()));
    calls.flat_map(Call::sources).filter(is_kept).filter_map(value).collect()
}

/// An older resource has no stamp, so this is filled in from the request as the client sent it.
pub fn for_existing_resource(request: &GuardedRequest) -> Option<LookupSpec> {
    let query = request.plan.lookup.as_ref()?.existing.as_ref()?;
    let spec = render(query, request.plan.key.fold_case, &request.values(&request.request))?;
    Some(LookupSpec { values: request_values(request, None), ..spec })
}

/// `None` if a value for `get` or `match` is missing.
fn render(query: &Query, fold_case: bool, values: &impl Values) -> Option<LookupSpec> {
    let (mut matches, mut unset) = (Vec::new(), Vec::new());
    for (field, expect) in &query.matches {
        let compare = if fold_case && expect.compare == Compare::Equal { Compare::Caseless } else { expect.compare };
        let checks = render_checks(&[(field.clone(), Expect { compare, ..expect.clone() })].into(), values);
        match (checks.is_empty() && !field.is_whole(), compare) {
            (true, Compare::Value) => unset.push(field.clone()),
            (true, _) => return None,
            (false, _) => {}
        }
        matches.extend(checks);
    }
    let (mut get, verify) = (query.get.target.render_target(values)?, render_checks(&query.verify, values));
    if let Some(body) = &query.get.body {
        // A POST may hold credentials, so it is written anew for each caller.
        get = body.write_query(values).map(|_| String::new())?;
    }
    let is_cut = query.verify.iter().filter_map(|(field, it)| Leaves::of(field, it, values)).any(|it| it.is_cut);
    let compares_nothing = is_cut || (!query.verify.is_empty() && verify.is_empty());
    Some(LookupSpec { get, matches, verify, compares_nothing, unset, ..LookupSpec::default() })
}

/// Gathers the facts from which the ledger judges whether the lookup is conclusive.
fn basis(request: &GuardedRequest, lookup: &LookupPlan, spec: &LookupSpec) -> LookupBasis {
    let (key, values) = (&request.plan.key, request.values(request.as_sent()));
    let mut names = key.namespace.iter().chain([&key.alias]).filter_map(|name| name.render(&values));
    LookupBasis {
        alias_is_stand_in: request.identity.stand_in,
        alias_is_fingerprint: uses(&key.alias, &Source::Fingerprint),
        names_were_normalized: names.any(|name| normalize(&name) != name),
        charset_is_doubtful: request.request.has_doubtful_charset()
            && (spec.get.contains('%')
                || spec.values.values().any(|value| !value.is_ascii())
                || !request.identity.alias.is_ascii()),
        fails_stable_alias: lookup.stable_alias.as_ref().is_some_and(|stable| !stable.matches(&request.identity.alias)),
        fits_unstable_if: lookup.unstable_if.iter().any(|condition| condition.fits(&values))
            || !lookup.stable_if.iter().all(|condition| condition.fits(&values)),
        fails_shown_if: !is_shown(lookup, &values),
        get_uses_alias: lookup.query.get.sources().any(|source| *source == Source::Alias),
        stamp: stamp_use(request, lookup, spec),
    }
}

fn stamp_use(request: &GuardedRequest, lookup: &LookupPlan, spec: &LookupSpec) -> StampUse {
    let Some(stamp) = &request.plan.stamp else { return StampUse::NoStamp };
    let fields = request.as_sent().get(&stamp.source());
    let mut texts = fields.iter().filter_map(|field| field.text());
    let matches_field = texts.any(|text| spec.matches.iter().any(|check| check.expects(text)));
    // The client's own value can stand in for the stamp, unless the query seeks the key.
    if matches_field && !seeks_missing_stamp(request, &lookup.query) {
        return StampUse::Matched;
    }
    if request.stamped().is_none() {
        return StampUse::Missing;
    }
    // An appended stamp is only a part of its field, so `match` asks for the key within it.
    let stamp_has_key = stamp.mark().is_some_and(|mark| uses(mark, &Source::Key));
    let match_has_key = lookup.query.matches.values().any(|expect| uses(&expect.value, &Source::Key));
    if stamp_has_key && match_has_key { StampUse::Matched } else { StampUse::NotMatched }
}

/// Only a stamp tells the CMS the key, so without one a query for the key finds nothing.
fn seeks_missing_stamp(request: &GuardedRequest, query: &Query) -> bool {
    let matched = query.matches.values().flat_map(|expect| expect.value.sources());
    let seeks_key = query.get.sources().chain(matched).any(|source| matches!(source, Source::Key | Source::Uuid));
    seeks_key && request.plan.stamp.is_some() && request.stamped().is_none()
}

fn uses(template: &Template, source: &Source) -> bool {
    template.sources().any(|own| own == source)
}
