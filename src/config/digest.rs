//! Digests of the settings that decide what a query shows. An audit's verdict is stored with one, and ends when it
//! changes, so the text that is hashed must stay the same from release to release.

use std::fmt::Display;

use super::{Expectations, Lookup, Once, Recheck};

/// `shared` has the settings outside the route that both queries depend on.
pub fn of_lookup(once: &Once, lookup: &Lookup, shared: &str) -> String {
    let stamp = once.stamp.iter().flat_map(|stamp| [stamp.field.to_string(), list(stamp.mark())]);
    let unstable_if = lookup.unstable_if.iter().map(|it| format!("{} {}", it.value, it.matches));
    digest(&[
        lookup.get.to_string(),
        list(&lookup.records),
        checks(&lookup.matches),
        checks(&lookup.verify),
        list(&lookup.absent_status),
        list(&lookup.total_header),
        list(&lookup.stable_alias),
        list(unstable_if),
        list(stamp),
        list(once.recheck.iter().map(|recheck| checks(&recheck.gone_if))),
        headers(once),
        shared.to_owned(),
    ])
}

pub fn of_recheck(once: &Once, recheck: &Recheck, shared: &str) -> String {
    let Recheck { get, gone_status, gone_if, after } = recheck;
    let (id, after) = (once.id.to_string(), after.0.as_millis().to_string());
    digest(&[get.to_string(), list(gone_status), checks(gone_if), after, id, headers(once), shared.to_owned()])
}

fn headers(once: &Once) -> String {
    list(once.lookup.iter().flat_map(|lookup| &lookup.headers).map(|(name, value)| format!("{name}: {value}")))
}

fn checks(expectations: &Expectations) -> String {
    list(expectations.iter().map(|(field, it)| {
        let compare = serde_json::json!(it.compare);
        format!("{field} {compare} {} {} {}", it.value, list(&it.alternatives), list(&it.condition))
    }))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    serde_json::json!(items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>()).to_string()
}

fn digest(parts: &[String]) -> String {
    hex::encode(&blake3::derive_key("oncegate query settings 1", list(parts).as_bytes())[..16])
}
