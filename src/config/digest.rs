//! Digests of the settings that decide what a query shows. An audit's verdict is stored with one, and ends when it
//! changes, so the text that is hashed must stay the same from release to release.

use std::fmt::Display;

use super::{Expectations, Lookup, Once, Recheck, StampPlace};

/// `shared` has the settings outside the route that both queries depend on.
pub fn of_lookup(once: &Once, lookup: &Lookup, shared: &str) -> String {
    let stamp = once.stamp.iter().flat_map(|stamp| [stamp.field.to_string(), list(stamp.mark())]);
    let mut parts = vec![
        lookup.get.iter().map(ToString::to_string).collect(),
        list(&lookup.records),
        checks(&lookup.matches),
        checks(&lookup.verify),
        list(&lookup.absent_status),
        list(&lookup.total_header),
        list(&lookup.stable_alias),
        list(&lookup.unstable_if),
        list(stamp),
        list(once.recheck.iter().map(|recheck| any_checks(&recheck.gone_if))),
        headers(once),
        shared.to_owned(),
    ];
    parts.extend(lookup.stable_if.iter().chain(&lookup.shown_if).map(ToString::to_string));
    parts.extend(lookup.newest.iter().flat_map(|it| [it.get.to_string(), checks(&it.matches), checks(&it.verify)]));
    parts.extend(lookup.details.iter().flat_map(|it| [it.get.to_string(), list(&it.record)]));
    parts.extend(once.stamp.iter().filter(|it| it.place == StampPlace::Query).map(|it| it.source().to_string()));
    parts.extend(lookup.newest.iter().flat_map(|it| it.order.iter().map(ToString::to_string)));
    parts.extend(lookup.sees_all.iter().map(|it| format!("{} {} {}", it.get, it.field, it.matches)));
    digest(&parts)
}

pub fn of_recheck(once: &Once, recheck: &Recheck, shared: &str) -> String {
    let Recheck { get, gone_status, gone_if, after } = recheck;
    let (id, after) = (once.id.to_string(), after.0.as_millis().to_string());
    digest(&[get.to_string(), list(gone_status), any_checks(gone_if), after, id, headers(once), shared.to_owned()])
}

fn headers(once: &Once) -> String {
    list(once.lookup.iter().flat_map(|lookup| &lookup.headers).map(|(name, value)| format!("{name}: {value}")))
}

fn any_checks(alternatives: &[Expectations]) -> String {
    if alternatives.is_empty() { checks(&Expectations::new()) } else { alternatives.iter().map(checks).collect() }
}

fn checks(expectations: &Expectations) -> String {
    list(expectations.iter().map(|(field, it)| {
        let compare = serde_json::json!(it.compare);
        let unless = it.unless.iter().chain(&it.except).map(|field| format!(" {field}")).collect::<String>();
        format!("{field} {compare} {} {} {}{unless}", it.value, list(&it.alternatives), list(&it.condition))
    }))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    serde_json::json!(items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>()).to_string()
}

fn digest(parts: &[String]) -> String {
    hex::encode(&blake3::derive_key("oncegate query settings 1", list(parts).as_bytes())[..16])
}
