//! Access control for the admin listener. It requires the token if one is set, and otherwise admits local programs.
//!
//! A local browser is such a program, and any web page can make it send requests. So cross-origin requests are refused.
//! Browsers mark them with headers that a page cannot set, and other clients do not send those headers.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, HOST, ORIGIN},
    },
    middleware::Next,
    response::Response,
};

use super::{Admin, ApiError, Result};
use crate::{config::Secret, ledger::host_name};

pub async fn authorize_api(State(admin): State<Admin>, request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    match admin.token() {
        Some(token) if has_bearer(headers, &token) => {}
        Some(_) => {
            let detail = "The admin token is missing or wrong; send it as `Authorization: Bearer TOKEN`.";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", detail));
        }
        None => {
            require_local_host(headers)?;
            require_same_origin(headers)?;
        }
    }
    Ok(next.run(request).await)
}

impl Admin {
    /// The current token. A reload can change it.
    pub(super) fn token(&self) -> Option<Secret> {
        self.config.load().admin.token.clone()
    }
}

pub fn has_bearer(headers: &HeaderMap, token: &Secret) -> bool {
    let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    credentials.is_some_and(|(scheme, given)| scheme.eq_ignore_ascii_case("bearer") && is_token(given, token))
}

/// Compares hashes, because their comparison takes constant time and does not reveal the token's length.
pub fn is_token(given: &str, token: &Secret) -> bool {
    blake3::hash(given.trim().as_bytes()) == blake3::hash(token.expose().as_bytes())
}

/// Stops DNS rebinding, where a page's own host name resolves to this machine and so passes as the same origin.
pub fn require_local_host(headers: &HeaderMap) -> Result<()> {
    let is_local = |host: &str| {
        let name = host_name(host).trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    };
    if headers.get_all(HOST).iter().all(|host| host.to_str().is_ok_and(is_local)) {
        return Ok(());
    }
    Err(forbidden(
        "Without a token the admin port answers only to localhost and loopback addresses. Use one, or set `admin.token`.",
    ))
}

pub fn require_same_origin(headers: &HeaderMap) -> Result<()> {
    let is_same_origin = match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
        // Sec-Fetch-Site is preferred, because it stays right behind a proxy that rewrites Host.
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => {
            let authority = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            authority.zip(headers.get(HOST)).is_some_and(|((_, authority), host)| host == authority)
        }
        (None, None) => true,
    };
    if is_same_origin { Ok(()) } else { Err(forbidden("A web page from elsewhere may not use the admin port.")) }
}

fn forbidden(detail: &str) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, "forbidden", detail)
}
