//! Deciding about all keys or events of a list at once.
//!
//! The confirmation carries each one's version, so the decision touches those that were counted and no others.

use axum::{Form, extract::Query};
use maud::{Markup, html};

use super::{
    decisions::{Console, Outcome, Reporter},
    errors::PageResult,
    event,
    forms::{self, ActionForm, Confirmation, hidden},
    inbox, keys,
    list::{ListView, Parameters},
    page::{self, INBOX, KEYS, Section},
};
use crate::{
    admin::{
        Admin,
        bulk::{BulkReport, BulkResult, Target, counted},
        inbox::{EventPage, EventSummary},
        keys::{KeyAction, KeyPage, KeySummary},
    },
    inbox::EventChange,
    ledger::{ProofNeeded, StateName},
};

/// The rows that are shown before asking.
const PREVIEW: usize = 10;

pub async fn confirm_reconcile(console: Console, Query(parameters): Query<Parameters>) -> PageResult {
    confirm_for_keys(&console, parameters, "Reconcile", |_| {
        html! {
            p { "The gate asks the CMS about each key, and writes nothing to it. A key whose record is found becomes done." }
            (forms::credential_fields())
        }
    })
    .await
}

pub async fn confirm_release(console: Console, Query(parameters): Query<Parameters>) -> PageResult {
    confirm_for_keys(&console, parameters, "Release", |keys| {
        let unchecked = keys.iter().filter(|key| !key.has_lookup || key.state == StateName::Done).count();
        html! {
            p {
                "A key is released if the CMS has had time to finish its write, and shows no record. The gate asks it first, "
                "unless that is proven already. Other keys are left out, and you are told why."
            }
            (forms::credential_fields())
            @if unchecked > 0 {
                (forms::checkbox("unchecked", html! {
                    "Also release " (counted(unchecked, "key")) " that the gate cannot check. I have looked in the CMS: "
                    strong { "a record there would be made again." }
                }))
            }
        }
    })
    .await
}

pub async fn confirm_redeliver(console: Console, Query(parameters): Query<Parameters>) -> PageResult {
    let consequence = html! { p { "They will be sent to the handler again, oldest first." } (event::force_checkbox()) };
    confirm_for_events(&console, parameters, "Redeliver", consequence).await
}

pub async fn confirm_drop(console: Console, Query(parameters): Query<Parameters>) -> PageResult {
    let consequence = html! { p { "They will be removed for good. " strong { "The handler will never get one that it has not taken." } } };
    confirm_for_events(&console, parameters, "Drop", consequence).await
}

pub async fn reconcile(console: Console, Form(form): Form<ActionForm>) -> PageResult {
    act_on_keys(&console, &form, None).await
}

pub async fn release(console: Console, Form(form): Form<ActionForm>) -> PageResult {
    let proof = if form.unchecked { ProofNeeded::IfKeyHasLookup } else { ProofNeeded::Always };
    act_on_keys(&console, &form, Some(proof)).await
}

pub async fn redeliver(console: Console, Form(form): Form<ActionForm>) -> PageResult {
    act_on_events(&console, &form, EventChange::Redeliver { force: form.force }).await
}

pub async fn drop_events(console: Console, Form(form): Form<ActionForm>) -> PageResult {
    act_on_events(&console, &form, EventChange::Drop).await
}

async fn confirm_for_keys(
    console: &Console,
    parameters: Parameters,
    verb: &str,
    consequence: impl FnOnce(&[KeySummary]) -> Markup,
) -> PageResult {
    let view = ListView::new(Section::Keys, parameters);
    let KeyPage { keys, total, .. } = console.admin.select_keys(&view.selection()?).await?;
    let oldest: Vec<_> = keys.iter().rev().take(PREVIEW).cloned().collect();
    let shown = Selected {
        noun: keys.first().map_or("key".into(), |key| format!("{} key", page::humanize(key.state.as_str()))),
        targets: keys.iter().map(KeySummary::target).collect(),
        total,
        table: keys::table(&oldest, "No keys match.", &view.address()),
    };
    shown.confirm(console, &view, verb, consequence(&keys))
}

async fn confirm_for_events(console: &Console, parameters: Parameters, verb: &str, consequence: Markup) -> PageResult {
    let view = ListView::new(Section::Inbox, parameters);
    let EventPage { events, total, .. } = console.admin.select_events(&view.selection()?).await?;
    let shown = Selected {
        noun: events.first().map_or("event".into(), |event| format!("{} event", event.state)),
        targets: events.iter().map(EventSummary::target).collect(),
        total,
        table: inbox::table(&events[..events.len().min(PREVIEW)], &view.address()),
    };
    shown.confirm(console, &view, verb, consequence)
}

struct Selected {
    /// Such as `unknown key`.
    noun: String,
    targets: Vec<Target>,
    total: Option<u64>,
    table: Markup,
}

impl Selected {
    fn confirm(self, console: &Console, view: &ListView, verb: &str, consequence: Markup) -> PageResult {
        let (count, back) = (self.targets.len(), view.address());
        if count == 0 {
            let content = html! { section.card.dialog { (self.table) a.button href=(back) { "Back to the list" } } };
            return Ok(page::with_navigation(&console.admin, view.section, verb, content));
        }
        let write = |Target { id, version }: &Target| format!("{id}:{}", version.as_deref().unwrap_or_default());
        let content = html! {
            (view.warning())
            @if let Some(total) = self.total.filter(|total| *total > count as u64) {
                p.notice { (page::format_count(total)) " fit the filters. Repeat this for the rest." }
            }
            (consequence)
            (hidden("targets", &self.targets.iter().map(write).collect::<Vec<_>>().join(" ")))
        };
        let confirmation = Confirmation {
            section: view.section,
            verb,
            subject: html! { (counted(count, &self.noun)) (view.filters()) },
            action: format!("{}/{}", view.path(), verb.to_lowercase()),
            is_dangerous: matches!(verb, "Release" | "Drop"),
            back: &back,
            cancel: back.clone(),
            content,
        };
        let heading =
            html! { div.heading { h2 { @if count > PREVIEW { "The oldest " (PREVIEW) } @else { "All of them" } } } };
        Ok(confirmation.render_above(&console.admin, html! { section.card { (heading) (self.table) } }))
    }
}

async fn act_on_keys(console: &Console, form: &ActionForm, release: Option<ProofNeeded>) -> PageResult {
    let (targets, action) = (form.targets(), KeyAction::new(release, form.lent_headers()?)?);
    let subject = html! { (counted(targets.len(), "key")) };
    let work = async move |admin: Admin, reporter: Reporter| {
        Ok(outcome(&admin.act_on_keys(targets, action, true, |progress| reporter.report(progress)).await?, "key"))
    };
    console.decide(form, (subject, form.back_or(KEYS)), work).await
}

async fn act_on_events(console: &Console, form: &ActionForm, change: EventChange) -> PageResult {
    let targets = form.targets();
    let subject = html! { (counted(targets.len(), "event")) };
    let work = async move |admin: Admin, reporter: Reporter| {
        Ok(outcome(&admin.act_on_events(targets, change, |progress| reporter.report(progress)).await?, "event"))
    };
    console.decide(form, (subject, form.back_or(INBOX)), work).await
}

fn outcome(report: &BulkReport, noun: &str) -> Outcome {
    let tone = match report.counts.keys().max() {
        Some(BulkResult::Failed) => "bad",
        Some(result) if result.needs_attention() => "warn",
        _ => "good",
    };
    Outcome::new(tone, html! { @for group in report.groups(noun) { p { (page::with_inline_code(&group.text)) } } })
}
