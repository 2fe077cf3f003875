//! The fields that the console's forms share.

use std::collections::BTreeMap;

use axum::response::Response;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::page::{self, Section};
use crate::{
    admin::{Admin, ApiError, Result, basic_authorization, bulk::Target},
    random::random_uuid,
};

/// The fields of every form. Each handler reads those that its form has.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ActionForm {
    /// Random for each form that is shown, so that a second click is known for what it is.
    pub nonce: String,
    /// The list to return to.
    pub back: String,
    /// The decision whose outcome is to be shown.
    pub notice: String,
    /// The state that the confirmation showed, or `true`. Without it, the confirmation is shown.
    pub confirmed: String,
    pub version: String,
    /// For many at once: `ID:VERSION`, separated by spaces.
    targets: String,
    pub url: String,
    pub id: String,
    pub force: bool,
    pub unchecked: bool,
    user: String,
    header: String,
    #[serde(rename = "authorization")]
    secret: String,
}

/// A page that asks before something is done.
pub struct Confirmation<'a> {
    pub section: Section,
    pub verb: &'a str,
    /// What the verb applies to.
    pub subject: Markup,
    pub action: String,
    pub is_dangerous: bool,
    pub back: &'a str,
    pub cancel: String,
    pub content: Markup,
}

impl ActionForm {
    /// The list that the operator came from, or else `default`.
    pub fn back_or<'a>(&'a self, default: &'a str) -> &'a str {
        page::own_page(&self.back).unwrap_or(default)
    }

    pub fn targets(&self) -> Vec<Target> {
        let pairs = self.targets.split_whitespace().filter_map(|target| target.split_once(':'));
        pairs.map(|(id, version)| Target { id: id.into(), version: Some(version.into()) }).collect()
    }

    pub fn lent_headers(&self) -> Result<BTreeMap<String, String>> {
        let header = match (non_blank(&self.secret), non_blank(&self.user), non_blank(&self.header)) {
            (None, None, None) => return Ok(BTreeMap::new()),
            (Some(secret), Some(user), _) => ("authorization".into(), basic_authorization(&format!("{user}:{secret}"))),
            (Some(secret), None, Some(header)) => (header, secret),
            (Some(secret), None, None) if secret.contains(' ') => ("authorization".into(), secret),
            _ => {
                return Err(ApiError::invalid(
                    "Nothing was asked. Go back, and give a password with its user, a token with its scheme, as in \
                     `Bearer TOKEN`, or a token with its header.",
                ));
            }
        };
        Ok(BTreeMap::from([header]))
    }
}

impl Confirmation<'_> {
    pub fn render(self, admin: &Admin) -> Response {
        self.render_above(admin, html! {})
    }

    pub fn render_above(self, admin: &Admin, below: Markup) -> Response {
        let form = html! {
            form.card.dialog method="post" action=(self.action) {
                h1.clamp.long { (self.verb) " " (self.subject) "?" }
                (self.content)
                (nonce_and_back(self.back))
                div.buttons {
                    button #confirm.(if self.is_dangerous { "danger" } else { "primary" }) { (self.verb) }
                    a.button href=(self.cancel) { "Cancel" }
                }
            }
            (below)
        };
        page::with_navigation(admin, self.section, self.verb, form)
    }
}

pub fn nonce_and_back(back: &str) -> Markup {
    html! { (hidden("nonce", &random_uuid())) (hidden("back", back)) }
}

pub fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn checkbox(name: &str, text: Markup) -> Markup {
    html! { label.check { input #(name) type="checkbox" name=(name) value="true"; span { (text) } } }
}

pub fn credential_fields() -> Markup {
    html! {
        label for="authorization" { "Token or password to lend " small { "optional, not kept" } }
        input #authorization type="password" name="authorization" placeholder="Bearer …" autocomplete="new-password";
        div.pair {
            label { small { "User, if it is a password" } input #user name="user" autocomplete="off"; }
            label { small { "Header, if it is a token" } input name="header" placeholder="Authorization" autocomplete="off"; }
        }
    }
}

pub fn non_blank(field: &str) -> Option<String> {
    Some(field.trim().to_owned()).filter(|text| !text.is_empty())
}
