//! The notice for a route whose lookup is blind, and the form that clears it.

use axum::extract::{Path, State};
use maud::{Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::page::{self, PageResult, Section, relative_time};
use crate::admin::{Admin, Verdicts};

pub fn notices(Verdicts { blind }: &Verdicts) -> Markup {
    html! {
        @for verdict in blind {
            p.notice.bad role="alert" {
                "The " (verdict.query) " of " strong { (verdict.route) } " is blind, so no key is resent or freed. "
                code { (verdict.request) } " missed "
                a href={ "/console/keys/" (verdict.key) } { bdi { (verdict.alias) } } " " (relative_time(&verdict.since))
                ". Correct its settings, or " a href=(path(&verdict.route)) { "clear the verdict" } "."
            }
        }
    }
}

pub async fn confirm(State(admin): State<Admin>, Path(route): Path<String>) -> PageResult {
    let form = html! {
        form.card.dialog method="post" action=(path(&route)) {
            h1 { "Trust the lookups of " bdi { (route) } " again?" }
            p.notice.warn { "If they still miss records, the next retry after a lost answer makes a duplicate." }
            p { "Clear the verdict only if you have corrected the CMS, or if the record was deleted by other means." }
            div.buttons { button #confirm.primary { "Clear" } a.button href="/console" { "Cancel" } }
        }
    };
    Ok(page::with_navigation(&admin, Section::Overview, "Clear", form))
}

pub async fn clear(State(admin): State<Admin>, Path(route): Path<String>) -> PageResult {
    admin.clear_verdicts(route).await?;
    Ok(page::redirect_with_flash("/console", "clear"))
}

fn path(route: &str) -> String {
    format!("/console/audit/{}/clear", utf8_percent_encode(route, NON_ALPHANUMERIC))
}
