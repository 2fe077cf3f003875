//! Keys in words, for a terminal. Whatever came from a request or from the CMS goes through `printable`.

use crate::{
    admin::{KeyDetail, KeyPage, KeySummary, Released},
    cli::terminal::{columns, printable},
    ledger::StateName,
};

pub fn page(page: &KeyPage) -> String {
    match &page.next {
        _ if page.keys.is_empty() => "No keys match.".into(),
        Some(next) => format!("{}\nThere are more: add --after {next}", table(page)),
        None => table(page),
    }
}

pub fn table(page: &KeyPage) -> String {
    let heading = ["KEY", "STATE", "ROUTE", "NAMESPACE", "ALIAS", "URL OR REASON"];
    let rows = page.keys.iter().map(|it| {
        let outcome = it.url.as_deref().or(it.reason.as_deref()).unwrap_or("-");
        [&it.key, it.state.as_str(), &it.route, it.namespace.as_deref().unwrap_or("-"), &it.alias, outcome]
    });
    columns([heading].into_iter().chain(rows))
}

pub fn detail(KeyDetail { summary: it, history }: &KeyDetail) -> String {
    let facts = [
        ("Key", Some(it.key.as_str())),
        ("State", Some(it.state.as_str())),
        ("Reason", it.reason.as_deref()),
        ("Route", Some(&it.route)),
        ("Namespace", it.namespace.as_deref()),
        ("Alias", Some(&it.alias)),
        ("Host", Some(&it.host)),
        ("URL", it.url.as_deref()),
        ("Id", it.id.as_deref()),
        ("Expires", it.expires_at.as_deref()),
    ];
    let facts = columns(facts.into_iter().filter_map(|(label, value)| Some([label, value?])));
    let history = columns(history.iter().map(|event| [&*event.at, &event.kind, &event.detail]));
    format!("{facts}\n\n{history}{}", ways_on(it))
}

pub fn adopted(KeyDetail { summary: it, .. }: &KeyDetail) -> String {
    let (alias, url) = (printable(&it.alias), printable(it.url.as_deref().unwrap_or_default()));
    format!("Adopted `{alias}` ({}). Its sender's repeats now get {url}", it.key)
}

pub fn released(Released { key, was: KeyDetail { summary: it, .. }, .. }: &Released) -> String {
    let outcome = it.url.as_deref().or(it.reason.as_deref()).map(|text| format!(": {}", printable(text)));
    let (alias, state, outcome) = (printable(&it.alias), it.state.as_str(), outcome.unwrap_or_default());
    format!("Released `{alias}` ({key}). Its next request counts as the first.\nIt was {state}{outcome}")
}

fn ways_on(KeySummary { key, state, has_lookup, .. }: &KeySummary) -> String {
    if *state != StateName::Unknown {
        return String::new();
    }
    let reconcile =
        if *has_lookup { format!("\nTo ask the CMS again:\n  oncegate keys reconcile {key}") } else { String::new() };
    format!(
        "\n{reconcile}\nIf the CMS has the record:\n  oncegate keys adopt {key} --url URL\n\
         If it has none, and is no longer working on the request:\n  oncegate keys release {key}"
    )
}
