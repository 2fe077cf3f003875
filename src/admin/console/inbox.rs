//! The webhook inbox. A redelivery is posted twice: the first post only asks.

use axum::{
    Form,
    extract::{Path, Query, State},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, After, Section, Shown, ago, badge};
use crate::{
    admin::{
        Admin,
        inbox::{EventQuery, EventSummary, Redeliver, parse_event_id},
    },
    inbox::EventState,
};

const PATH: &str = "/console/inbox";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    confirmed: bool,
    force: bool,
}

pub async fn list(State(admin): State<Admin>, Query(query): Query<EventQuery>) -> Shown {
    let found = admin.events(&query).await?;
    let EventQuery { state, route, entry, limit, after: _ } = &query;
    let filters = [("entry", &**entry), ("route", route)];
    let content = html! {
        (page::list_title("Inbox", PATH, &EventState::ALL.map(EventState::as_str), state, &filters))
        section.card {
            @if found.events.is_empty() {
                p.empty { "No webhook events match." }
            } @else {
                table {
                    thead { tr { th { "Event" } th { "State" } th { "Route" } th { "Last failure" } th.count { "Attempts" } th.count { "Received" } } }
                    tbody { @for event in &found.events { (row(event)) } }
                }
            }
        }
        (page::next_page(PATH, &[&filters[..], &[("state", state), ("limit", limit)]].concat(), found.next.as_deref()))
    };
    Ok(page::framed(&admin, Section::Inbox, "Inbox", content))
}

pub async fn show(State(admin): State<Admin>, Path(id): Path<String>, Query(after): Query<After>) -> Shown {
    let it = admin.event(parse_event_id(&id)?).await?.summary;
    let content = html! {
        (after.notice())
        div.title { h1 { (name(&it)) " " (badge(it.state.as_str())) } }
        section.card { div.heading { h2 { "Event " (it.id) } } (facts(&it)) }
        @if it.in_flight {
            p.notice { "An attempt is under way." }
        } @else {
            form method="post" action={ (path(&it)) "/redeliver" } { button #redeliver { "Redeliver…" } }
        }
    };
    Ok(page::framed(&admin, Section::Inbox, &format!("Event {}", it.id), content))
}

pub async fn redeliver(State(admin): State<Admin>, Path(id): Path<String>, Form(form): Form<Fields>) -> Shown {
    let id = parse_event_id(&id)?;
    if form.confirmed {
        return Ok(page::back_to(&path(&admin.redeliver(id, Redeliver { force: form.force }).await?), "redeliver"));
    }
    let it = admin.event(id).await?.summary;
    let form = html! {
        form.card.dialog method="post" action={ (path(&it)) "/redeliver" } {
            h1 { "Redeliver " (name(&it)) "?" }
            @if it.state == EventState::Delivered { p.notice.warn { "The handler has taken this event already." } }
            p { "It will be sent to the handler again, with the same Idempotency-Key." }
            label { input type="checkbox" name="force" value="true"; " Even if that undoes a newer revision or a removal" }
            input type="hidden" name="confirmed" value="true";
            div.buttons { button #confirm.primary { "Redeliver" } a.button href=(path(&it)) { "Cancel" } }
        }
    };
    Ok(page::framed(&admin, Section::Inbox, "Redeliver", form))
}

fn row(it: &EventSummary) -> Markup {
    html! {
        tr {
            td.text {
                a.alias href=(path(it)) { (name(it)) }
                @if let Some(revision) = &it.revision { " " small { "revision " (revision) } }
            }
            td { (badge(it.state.as_str())) }
            td { (it.route) }
            td.text.faint { (it.last_failure.as_deref().unwrap_or_default()) }
            td.count { (it.attempts) }
            td.count.faint { (ago(&it.received_at)) }
        }
    }
}

fn facts(it: &EventSummary) -> Markup {
    let attempts = it.attempts.to_string();
    let facts = [
        ("Route", Some(&it.route)),
        ("Entry", it.entry.as_ref()),
        ("Scope", it.scope.as_ref()),
        ("Revision", it.revision.as_ref()),
        ("Delivery id", it.delivery_id.as_ref()),
        ("Received", Some(&it.received_at)),
        ("Attempts", Some(&attempts)),
        ("Last failure", it.last_failure.as_ref()),
        ("Next attempt", it.due_at.as_ref()),
        ("Finished", it.finished_at.as_ref()),
    ];
    html! { dl { @for (label, value) in facts { @if let Some(value) = value { dt { (label) } dd { (value) } } } } }
}

fn name(it: &EventSummary) -> Markup {
    html! {
        bdi { (it.event.as_deref().unwrap_or("event")) } " "
        @if let Some(entry) = &it.entry { bdi { (entry) } } @else { (it.id) }
    }
}

fn path(it: &EventSummary) -> String {
    format!("{PATH}/{}", it.id)
}
