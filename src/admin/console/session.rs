//! Signing in to the console. If a token is set, a browser exchanges it for a session cookie.
//!
//! Browsers send a host's cookies to all its ports, including the CMS's. So the cookie does not contain the token, it
//! expires, and its path is `/console`. It is signed instead of stored, so every gate with the same token accepts it.

use axum::{
    Form,
    extract::{Request, State},
    http::{
        HeaderMap, Method, StatusCode,
        header::{COOKIE, ORIGIN, SET_COOKIE, WWW_AUTHENTICATE},
    },
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use maud::html;
use serde::Deserialize;

use super::{
    errors::PageResult,
    page::{self, HOME},
};
use crate::{
    admin::{Admin, access},
    config::Secret,
};

const COOKIE_NAME: &str = "oncegate_console";
const LIFETIME_SECONDS: i64 = 12 * 3600;

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
    /// The page to return to after signing in.
    #[serde(default)]
    then: String,
}

/// A link from another site, as in an alert, may open a page, since that changes nothing and the site cannot read it.
pub async fn refuse_other_origins(State(admin): State<Admin>, request: Request, next: Next) -> PageResult {
    let headers = request.headers();
    if admin.token().is_none() {
        access::require_local_host(headers)?;
    }
    let wants_document = headers.get("sec-fetch-dest").is_some_and(|kind| kind == "document");
    let is_navigation = request.method() == Method::GET && wants_document;
    if !is_navigation {
        access::require_same_origin(headers)?;
    }
    Ok(next.run(request).await)
}

pub async fn require_sign_in(State(admin): State<Admin>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    if admin.token().is_none_or(|token| access::has_bearer(headers, &token) || has_session(headers, &token, now())) {
        return next.run(request).await;
    }
    match (request.method(), request.uri().path()) {
        // The browser does not send the cookie to `/`, so the visitor may in fact be signed in.
        (_, "/") => Redirect::to(HOME).into_response(),
        (&Method::GET, _) => sign_in_page(&request.uri().to_string(), None),
        _ => sign_in_page(HOME, Some("You are not signed in, so nothing was changed.")),
    }
}

pub async fn sign_in(State(admin): State<Admin>, headers: HeaderMap, Form(form): Form<SignIn>) -> Response {
    let then = page::own_page(&form.then).unwrap_or(HOME);
    let Some(token) = admin.token() else { return Redirect::to(then).into_response() };
    if !access::is_token(&form.token, &token) {
        tracing::info!(target: "audit", action = "sign_in", result = "unauthorized", "audit");
        return sign_in_page(then, Some("That is not the admin token."));
    }
    tracing::info!(target: "audit", action = "sign_in", result = "ok", "audit");
    let cookie = cookie(&headers, &session(&token, now() + LIFETIME_SECONDS), LIFETIME_SECONDS);
    ([(SET_COOKIE, cookie)], Redirect::to(then)).into_response()
}

pub async fn sign_out(headers: HeaderMap) -> Response {
    ([(SET_COOKIE, cookie(&headers, "", 0))], Redirect::to(HOME)).into_response()
}

fn sign_in_page(then: &str, error: Option<&str>) -> Response {
    let form = html! {
        form method="post" action="/console/sign-in" {
            h1 { "Sign in" }
            @if let Some(error) = error { p.notice.bad role="alert" { (error) } }
            input type="hidden" name="then" value=(then);
            label for="token" { "Admin token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            p.hint { "The gate's " code { "admin.token" } " or " code { "ONCEGATE_ADMIN_TOKEN" } "." }
            button.primary { "Sign in" }
        }
    };
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], page::standalone("Sign in", form)).into_response()
}

fn cookie(headers: &HeaderMap, value: &str, lifetime: i64) -> String {
    let is_https = headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
    let secure = if is_https { "; Secure" } else { "" };
    format!("{COOKIE_NAME}={value}; Path={HOME}; Max-Age={lifetime}; HttpOnly; SameSite=Lax{secure}")
}

fn session(token: &Secret, expiry: i64) -> String {
    format!("{expiry}.{}", signature(token, expiry))
}

pub fn has_session(headers: &HeaderMap, token: &Secret, now: i64) -> bool {
    let is_valid = |cookie: &str| {
        let (expiry, signed) = cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')?.split_once('.')?;
        let expiry = expiry.parse().ok().filter(|&expiry| now < expiry)?;
        Some(blake3::Hash::from_hex(signed).ok()? == signature(token, expiry))
    };
    // Another program on this host may have set a cookie that is not ASCII.
    let mut lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.any(|line| line.split(';').any(|cookie| is_valid(cookie) == Some(true)))
}

fn signature(token: &Secret, expiry: i64) -> blake3::Hash {
    let key = blake3::derive_key("oncegate console session 1", token.expose().as_bytes());
    blake3::keyed_hash(&key, &expiry.to_be_bytes())
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_is_valid_only_until_its_own_expiry_and_for_its_own_token() {
        let (token, other) = ("one".parse().unwrap(), "two".parse().unwrap());
        let is_accepted = |value: &str, token, now| {
            let line = format!("theme=sombre-é; {COOKIE_NAME}={value}");
            has_session(
                &HeaderMap::from_iter([(COOKIE, http::HeaderValue::from_bytes(line.as_bytes()).unwrap())]),
                token,
                now,
            )
        };
        let value = session(&token, 1000);
        assert!(is_accepted(&value, &token, 999));
        assert!(!is_accepted(&value, &token, 1000));
        assert!(!is_accepted(&value, &other, 999));
        assert!(!is_accepted(&value.replacen("1000", "2000", 1), &token, 999));
    }
}
