//! The layout of every page, and the components that pages share.

use axum::response::{Html, IntoResponse, Redirect, Response};
use maud::{DOCTYPE, Markup, html};
use serde::Deserialize;

use crate::{
    admin::{Admin, ApiError},
    config::Mode,
};

pub type PageResult = Result<Response, ErrorPage>;

pub struct ErrorPage(ApiError);

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Overview,
    Keys,
    Inbox,
}

/// The message that is shown after a form. The URL carries only its name, so a crafted link cannot put text on the page.
#[derive(Deserialize)]
pub struct Flash {
    #[serde(default)]
    did: String,
}

pub fn with_navigation(admin: &Admin, section: Section, title: &str, content: Markup) -> Response {
    let sections = [
        (Section::Overview, "/console", "Overview"),
        (Section::Keys, "/console/keys", "Keys"),
        (Section::Inbox, "/console/inbox", "Inbox"),
    ];
    let config = admin.config.load();
    let body = html! {
        header {
            (brand())
            nav {
                @for (candidate, path, name) in sections {
                    a href=(path) aria-current=[(candidate == section).then_some("page")] { (name) }
                }
            }
            form role="search" action="/console/keys" {
                input type="search" name="search" placeholder="Find an alias or a key" aria-label="Alias or key";
            }
            @if config.admin.token.is_some() {
                form method="post" action="/console/sign-out" { button { "Sign out" } }
            }
        }
        main {
            @if config.mode == Mode::Observe {
                p.notice.warn { "Observe mode: every request is forwarded, and duplicates are only counted." }
            }
            (content)
        }
        footer { "oncegate " (env!("CARGO_PKG_VERSION")) " in front of " (config.upstream.url.to_string()) }
    };
    document(title, body)
}

/// A page that reveals nothing about the gate, for visitors who may not be signed in.
pub fn standalone(title: &str, content: Markup) -> Response {
    document(title, html! { main.alone { (brand()) section.card.dialog { (content) } } })
}

fn document(title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · oncegate" }
                link rel="stylesheet" href="/console/style.css";
                link rel="icon" href="/console/icon.svg";
            }
            body { (body) }
        }
    };
    Html(page.into_string()).into_response()
}

fn brand() -> Markup {
    html! { a.brand href="/console" { img src="/console/icon.svg" alt="" width="24" height="24"; "oncegate" } }
}

impl Flash {
    pub fn notice(&self) -> Markup {
        let (tone, text) = match self.did.as_str() {
            "adopt" => ("good", "Adopted. The sender's repeats now get this URL."),
            "release" => ("good", "Released. That key's next request counts as the first."),
            "find" => ("good", "The CMS has the record, so the key is done."),
            "look" => ("warn", "The lookup did not settle the key. The reason is below."),
            "clear" => ("good", "Cleared. The route resends and frees keys again."),
            "redeliver" => ("good", "The event is queued for delivery."),
            _ => return html! {},
        };
        html! { p.notice.(tone) role="status" { (text) } }
    }
}

/// A list's heading: its name, the active `filters`, and a tab for each state. The tabs keep the filters.
pub fn list_title(name: &str, path: &str, states: &[&str], current: &str, filters: &[(&str, &str)]) -> Markup {
    html! {
        div.title {
            h1 {
                (name)
                @for (filter, value) in filters.iter().filter(|(_, value)| !value.is_empty()) {
                    small { " " (filter) " " bdi { (value) } }
                }
            }
            nav.tabs aria-label="State" {
                @for state in [""].iter().chain(states) {
                    @let target = link(path, &[filters, &[("state", state)]].concat());
                    a href=(target) aria-current=[(*state == current).then_some("page")] {
                        @if state.is_empty() { "all" } @else { (humanize(state)) }
                    }
                }
            }
        }
    }
}

pub fn next_page(path: &str, parameters: &[(&str, &str)], next: Option<&str>) -> Markup {
    let target = next.map(|next| link(path, &[parameters, &[("after", next)]].concat()));
    html! { @if let Some(target) = target { a.button rel="next" href=(target) { "Next page" } } }
}

/// Redirects after a post, so that reloading the page does not post the form again.
pub fn redirect_with_flash(path: &str, did: &str) -> Response {
    Redirect::to(&link(path, &[("did", did)])).into_response()
}

/// Empty parameters are left out.
pub fn link(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub fn badge(state: &str) -> Markup {
    html! { span.badge.(state) { (humanize(state)) } }
}

pub fn humanize(name: &str) -> String {
    name.replace('_', " ")
}

/// Shows text in backticks as code, which is how the gate's messages mark settings.
pub fn with_inline_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// Shows an RFC 3339 time as its age, with the exact time on hover.
pub fn relative_time(time: &str) -> Markup {
    let seconds = time.parse().map_or(0, |then| jiff::Timestamp::now().duration_since(then).as_secs().max(0));
    let units = [(86_400, "d"), (3600, "h"), (60, "min")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((1, "s"));
    html! { time datetime=(time) title=(time) { (seconds / length) " " (unit) " ago" } }
}

/// Puts commas between the thousands.
pub fn format_count(count: u64) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", format_count(thousands), count % 1000),
    }
}

impl<E: Into<ApiError>> From<E> for ErrorPage {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let ApiError { status, detail, .. } = self.0;
        let title = status.canonical_reason().unwrap_or("Error");
        let content = html! {
            h1 { (title) }
            p role="alert" { (with_inline_code(&detail)) }
            a.button href="/console" { "Back to the overview" }
        };
        (status, standalone(title, content)).into_response()
    }
}
