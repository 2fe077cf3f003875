//! The pages of the webhook inbox. A redelivery takes two posts, of which the first only shows a confirmation form.

use axum::{
    Form,
    extract::{Path, Query, State},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, Flash, PageResult, Section, badge, relative_time};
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
pub struct RedeliverForm {
    confirmed: bool,
    force: bool,
}

pub async fn list(State(admin): State<Admin>, Query(query): Query<EventQuery>) -> PageResult {
    let listing = admin.events(&query).await?;
    let EventQuery { state, route, entry, limit, after: _ } = &query;
    let filters = [("entry", &**entry), ("route", route)];
    let content = html! {
        (page::list_title("Inbox", PATH, &EventState::ALL.map(EventState::as_str), state, &filters))
        section.card {
            @if listing.events.is_empty() {
                p.empty { "No webhook events match." }
            } @else {
                table {
                    thead { tr { th { "Event" } th { "State" } th { "Route" } th { "Last failure" } th.count { "Attempts" } th.count { "Received" } } }
                    tbody { @for event in &listing.events { (row(event)) } }
                }
            }
        }
        (page::next_page(PATH, &[&filters[..], &[("state", state), ("limit", limit)]].concat(), listing.next.as_deref()))
    };
    Ok(page::with_navigation(&admin, Section::Inbox, "Inbox", content))
}

pub async fn show(State(admin): State<Admin>, Path(id): Path<String>, Query(flash): Query<Flash>) -> PageResult {
    let event = admin.event(parse_event_id(&id)?).await?.summary;
    let content = html! {
        (flash.notice())
        div.title { h1 { (name(&event)) " " (badge(event.state.as_str())) } }
        section.card { div.heading { h2 { "Event " (event.id) } } (details(&event)) }
        @if event.in_flight {
            p.notice { "An attempt is under way." }
        } @else {
            form method="post" action={ (path(&event)) "/redeliver" } { button #redeliver { "Redeliver…" } }
        }
    };
    Ok(page::with_navigation(&admin, Section::Inbox, &format!("Event {}", event.id), content))
}

pub async fn redeliver(
    State(admin): State<Admin>,
    Path(id): Path<String>,
    Form(form): Form<RedeliverForm>,
) -> PageResult {
    let id = parse_event_id(&id)?;
    if form.confirmed {
        let event = admin.redeliver(id, Redeliver { force: form.force }).await?;
        return Ok(page::redirect_with_flash(&path(&event), "redeliver"));
    }
    let event = admin.event(id).await?.summary;
    let form = html! {
        form.card.dialog method="post" action={ (path(&event)) "/redeliver" } {
            h1 { "Redeliver " (name(&event)) "?" }
            @if event.state == EventState::Delivered { p.notice.warn { "The handler has taken this event already." } }
            p { "It will be sent to the handler again, with the same Idempotency-Key." }
            label { input type="checkbox" name="force" value="true"; " Even if that undoes a newer revision or a removal" }
            input type="hidden" name="confirmed" value="true";
            div.buttons { button #confirm.primary { "Redeliver" } a.button href=(path(&event)) { "Cancel" } }
        }
    };
    Ok(page::with_navigation(&admin, Section::Inbox, "Redeliver", form))
}

fn row(event: &EventSummary) -> Markup {
    html! {
        tr {
            td.text {
                a.alias href=(path(event)) { (name(event)) }
                @if let Some(revision) = &event.revision { " " small { "revision " (revision) } }
            }
            td { (badge(event.state.as_str())) }
            td { (event.route) }
            td.text.faint { (event.last_failure.as_deref().unwrap_or_default()) }
            td.count { (event.attempts) }
            td.count.faint { (relative_time(&event.received_at)) }
        }
    }
}

fn details(event: &EventSummary) -> Markup {
    let attempts = event.attempts.to_string();
    let details = [
        ("Route", Some(&event.route)),
        ("Entry", event.entry.as_ref()),
        ("Scope", event.scope.as_ref()),
        ("Revision", event.revision.as_ref()),
        ("Delivery id", event.delivery_id.as_ref()),
        ("Received", Some(&event.received_at)),
        ("Attempts", Some(&attempts)),
        ("Last failure", event.last_failure.as_ref()),
        ("Next attempt", event.due_at.as_ref()),
        ("Finished", event.finished_at.as_ref()),
    ];
    html! { dl { @for (label, value) in details { @if let Some(value) = value { dt { (label) } dd { (value) } } } } }
}

fn name(event: &EventSummary) -> Markup {
    html! {
        bdi { (event.event.as_deref().unwrap_or("event")) } " "
        @if let Some(entry) = &event.entry { bdi { (entry) } } @else { (event.id) }
    }
}

fn path(event: &EventSummary) -> String {
    format!("{PATH}/{}", event.id)
}
