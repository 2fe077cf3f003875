//! The list of keys, and each key's page with its details, its history and the forms that act on it.
//!
//! Adopting and releasing take two posts. The first shows a confirmation form. The second carries the state that the
//! form showed, so that the action is refused if the key has changed since.

use axum::{
    Form,
    extract::{Path, Query, State},
    response::Response,
};
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, Flash, PageResult, Section, badge, redirect_with_flash, relative_time};
use crate::{
    admin::{
        Admin,
        keys::{
            Adopt, KeyDetail, KeyQuery, KeySummary, Reconcile, Release, ResourceId, is_web_url, parse_key, validate_url,
        },
    },
    ledger::StateName,
};

const PATH: &str = "/console/keys";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ActionForm {
    authorization: String,
    url: String,
    id: String,
    confirmed: Option<StateName>,
}

pub async fn list(State(admin): State<Admin>, Query(query): Query<KeyQuery>) -> PageResult {
    let listing = admin.keys(&query).await?;
    let KeyQuery { state, route, namespace, alias, search, limit, after: _ } = &query;
    let filters = [("search", &**search), ("alias", alias), ("route", route), ("namespace", namespace)];
    let empty_message =
        if search.is_empty() { "No keys match." } else { "No keys match. A search needs the whole alias or key." };
    let content = html! {
        (page::list_title("Keys", PATH, &["unknown", "in_flight", "done"], state, &filters))
        section.card { (table(&listing.keys, empty_message)) }
        (page::next_page(PATH, &[&filters[..], &[("state", state), ("limit", limit)]].concat(), listing.next.as_deref()))
    };
    Ok(page::with_navigation(&admin, Section::Keys, "Keys", content))
}

pub async fn show(State(admin): State<Admin>, Path(key): Path<String>, Query(flash): Query<Flash>) -> PageResult {
    let KeyDetail { summary, history } = admin.key(parse_key(&key)?).await?;
    let content = html! {
        (flash.notice())
        div.title { h1 { bdi { (summary.alias) } " " (badge(summary.state.as_str())) } }
        @if let Some(reason) = &summary.reason {
            p.notice.warn { strong { "The gate cannot tell whether this write was applied: " } (page::with_inline_code(reason)) "." }
        }
        div.columns {
            section.card { div.heading { h2 { "Key" } } (details(&summary)) }
            section.card {
                div.heading { h2 { "History" } }
                ol.history {
                    @for event in &history {
                        li { strong { (page::humanize(&event.kind)) } (relative_time(&event.at)) p { (page::with_inline_code(&event.detail)) } }
                    }
                }
            }
        }
        @if summary.state == StateName::InFlight {
            p.notice { "Its request is under way, so the key cannot be changed now." }
        } @else {
            (action_forms(&summary))
        }
    };
    Ok(page::with_navigation(&admin, Section::Keys, &summary.alias, content))
}

pub async fn reconcile(
    State(admin): State<Admin>,
    Path(key): Path<String>,
    Form(form): Form<ActionForm>,
) -> PageResult {
    let mut request = Reconcile::default();
    if let Some(value) = non_blank(form.authorization) {
        request.headers.insert("authorization".into(), value);
    }
    let summary = admin.reconcile(parse_key(&key)?, request).await?.summary;
    Ok(redirect_with_flash(&path(&summary.key), if summary.state == StateName::Done { "find" } else { "look" }))
}

pub async fn adopt(State(admin): State<Admin>, Path(key): Path<String>, Form(form): Form<ActionForm>) -> PageResult {
    let (key, url) = (parse_key(&key)?, validate_url(&form.url)?);
    if form.confirmed.is_some() {
        let adopt = Adopt { url: url.into(), id: non_blank(form.id).map(ResourceId::Text), if_state: form.confirmed };
        let adopted = admin.adopt(key, adopt).await?;
        return Ok(redirect_with_flash(&path(&adopted.summary.key), "adopt"));
    }
    let summary = admin.key(key).await?.summary;
    let consequence = html! {
        p { "The sender's repeats will be told that the record is at " (resource_link(url)) " and nothing will be sent to the CMS." }
        p { "If no such record exists, the write is lost." }
        input type="hidden" name="url" value=(url);
        input type="hidden" name="id" value=(form.id);
    };
    Ok(confirmation(&admin, &summary, "Adopt", "primary", consequence))
}

pub async fn release(State(admin): State<Admin>, Path(key): Path<String>, Form(form): Form<ActionForm>) -> PageResult {
    let key = parse_key(&key)?;
    if form.confirmed.is_some() {
        admin.release(key, Release { if_state: form.confirmed }).await?;
        return Ok(redirect_with_flash("/console", "release"));
    }
    let summary = admin.key(key).await?.summary;
    let consequence = html! {
        p { "The gate will forget this key and its history, and its next request will count as the first." }
        p { strong { "If the CMS has the record, or is still working on it, that can make a duplicate." } }
    };
    Ok(confirmation(&admin, &summary, "Release", "danger", consequence))
}

pub fn table(keys: &[KeySummary], empty_message: &str) -> Markup {
    if keys.is_empty() {
        return html! { p.empty { (empty_message) } };
    }
    html! {
        table {
            thead { tr { th { "Alias" } th { "State" } th { "Route" } th { "Reason or URL" } th.count { "Changed" } } }
            tbody {
                @for summary in keys {
                    tr {
                        td.text {
                            a.alias href=(path(&summary.key)) { bdi { (summary.alias) } }
                            @if let Some(namespace) = &summary.namespace { " " small { "in " bdi { (namespace) } } }
                        }
                        td { (badge(summary.state.as_str())) }
                        td { (summary.route) }
                        td.text.faint {
                            (page::with_inline_code(summary.reason.as_deref().unwrap_or_default()))
                            (summary.url.as_deref().unwrap_or_default())
                        }
                        td.count.faint { (relative_time(&summary.updated_at)) }
                    }
                }
            }
        }
    }
}

fn path(key: &str) -> String {
    format!("{PATH}/{key}")
}

fn details(summary: &KeySummary) -> Markup {
    html! {
        dl {
            @if let Some(url) = &summary.url { dt { "URL" } dd { (resource_link(url)) } }
            @if let Some(id) = &summary.id { dt { "Record id" } dd { (id) } }
            dt { "Route" } dd { (summary.route) }
            @if let Some(namespace) = &summary.namespace { dt { "Namespace" } dd { (namespace) } }
            dt { "Host" } dd { (summary.host) }
            dt { "First request" } dd { (summary.created_at) }
            dt { "Expires" } dd { (summary.expires_at.as_deref().unwrap_or("never")) }
            dt { "Idempotency-Key" } dd { code { (summary.idempotency_key) } }
            dt { "Key" } dd { code { (summary.key) } }
        }
    }
}

fn action_forms(summary: &KeySummary) -> Markup {
    let action = |name| format!("{}/{name}", path(&summary.key));
    html! {
        div.columns {
            @if summary.has_lookup && summary.state == StateName::Unknown {
                form.card.decision method="post" action=(action("reconcile")) {
                    h2 { "Ask the CMS again" }
                    p.hint { "Runs the route's lookup, which writes nothing." }
                    label for="authorization" { "Authorization to lend " small { "optional, not kept" } }
                    input #authorization type="password" name="authorization" placeholder="Bearer …" autocomplete="new-password";
                    button #reconcile { "Reconcile" }
                }
            }
            form.card.decision method="post" action=(action("adopt")) {
                h2 { @if summary.state == StateName::Done { "The record is elsewhere" } @else { "The record exists" } }
                label for="url" { "Its URL" }
                input #url name="url" placeholder="https://…" pattern=r"\s*(https?://|/)\S*\s*" title="A URL or a path" required;
                label for="id" { "Its id " small { "optional, for recheck" } }
                input #id name="id";
                button #adopt.primary { "Adopt…" }
            }
            form.card.decision method="post" action=(action("release")) {
                h2 { "The record does not exist" }
                p.hint { "Frees the key, so that the next request is sent. Look in the CMS first, drafts and bin included." }
                button #release { "Release…" }
            }
        }
    }
}

fn confirmation(admin: &Admin, summary: &KeySummary, verb: &str, tone: &str, consequence: Markup) -> Response {
    let form = html! {
        form.card.dialog method="post" action={ (path(&summary.key)) "/" (verb.to_lowercase()) } {
            h1 { (verb) " " bdi { (summary.alias) } "?" }
            @if summary.state == StateName::Done {
                p.notice.warn {
                    "This key is done: the record was created"
                    @if let Some(url) = &summary.url { " at " (resource_link(url)) }
                }
            }
            (consequence)
            input type="hidden" name="confirmed" value=(summary.state.as_str());
            div.buttons { button #confirm.(tone) { (verb) } a.button href=(path(&summary.key)) { "Cancel" } }
        }
    };
    page::with_navigation(admin, Section::Keys, verb, form)
}

/// The URL comes from the CMS and is not trusted, so it becomes a link only if it is http or https.
fn resource_link(url: &str) -> Markup {
    html! { @if is_web_url(url) { a href=(url) rel="noreferrer" target="_blank" { (url) } } @else { code { (url) } } }
}

fn non_blank(field: String) -> Option<String> {
    Some(field).filter(|text| !text.trim().is_empty())
}
