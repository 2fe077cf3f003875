//! Formats keys for a terminal. Text that came from a request or from the CMS goes through `printable`.

use crate::{
    admin::{KeyDetail, KeyPage, KeySummary, Released},
    cli::terminal::{columns, printable},
    ledger::StateName,
};

pub fn page(page: &KeyPage) -> String {
    if page.keys.is_empty() {
        return "No keys match.".into();
    }
    match &page.next {
        Some(next) => format!("{}\nThere are more: add --after {next}", table(page)),
        None => table(page),
    }
}

pub fn table(page: &KeyPage) -> String {
    let heading = ["KEY", "STATE", "ROUTE", "NAMESPACE", "ALIAS", "URL OR REASON"];
    let rows = page.keys.iter().map(|summary| {
        let outcome = summary.url.as_deref().or(summary.reason.as_deref()).unwrap_or("-");
        [
            &summary.key,
            summary.state.as_str(),
            &summary.route,
            summary.namespace.as_deref().unwrap_or("-"),
            &summary.alias,
            outcome,
        ]
    });
    columns([heading].into_iter().chain(rows))
}

pub fn detail(KeyDetail { summary, history }: &KeyDetail) -> String {
    let details = [
        ("Key", Some(summary.key.as_str())),
        ("State", Some(summary.state.as_str())),
        ("Reason", summary.reason.as_deref()),
        ("Route", Some(&summary.route)),
        ("Namespace", summary.namespace.as_deref()),
        ("Alias", Some(&summary.alias)),
        ("Host", Some(&summary.host)),
        ("URL", summary.url.as_deref()),
        ("Id", summary.id.as_deref()),
        ("Expires", summary.expires_at.as_deref()),
    ];
    let details = columns(details.into_iter().filter_map(|(label, value)| Some([label, value?])));
    let history = columns(history.iter().map(|event| [&*event.at, &event.kind, &event.detail]));
    format!("{details}\n\n{history}{}", next_steps(summary))
}

pub fn adopted(KeyDetail { summary, .. }: &KeyDetail) -> String {
    let (alias, url) = (printable(&summary.alias), printable(summary.url.as_deref().unwrap_or_default()));
    format!("Adopted `{alias}` ({}). Its sender's repeats now get {url}", summary.key)
}

pub fn released(Released { key, was: KeyDetail { summary, .. }, .. }: &Released) -> String {
    let outcome = summary.url.as_deref().or(summary.reason.as_deref()).map(|text| format!(": {}", printable(text)));
    let (alias, state, outcome) = (printable(&summary.alias), summary.state.as_str(), outcome.unwrap_or_default());
    format!("Released `{alias}` ({key}). Its next request counts as the first.\nIt was {state}{outcome}")
}

fn next_steps(KeySummary { key, state, has_lookup, .. }: &KeySummary) -> String {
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
