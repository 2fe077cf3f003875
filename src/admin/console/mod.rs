//! The console: server-rendered pages, with no scripts and no external assets. maud escapes all text.

mod audit;
mod bulk;
mod decisions;
mod errors;
mod event;
pub(super) mod forms;
mod inbox;
mod key;
mod keys;
mod list;
mod overview;
pub(super) mod page;
pub(super) mod session;

use axum::{
    Extension, Router,
    http::{
        HeaderValue,
        header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY},
    },
    middleware,
    response::{Redirect, Response},
    routing::{any, get},
};

use super::Admin;

const CSP: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn router(admin: &Admin) -> Router<Admin> {
    Router::new()
        .route("/", get(overview::show))
        .route("/console", get(overview::show))
        .route("/console/", get(overview::show))
        .route("/console/keys", get(keys::list))
        .route("/console/keys/reconcile", get(bulk::confirm_reconcile).post(bulk::reconcile))
        .route("/console/keys/release", get(bulk::confirm_release).post(bulk::release))
        .route("/console/keys/{key}", get(key::show))
        .route("/console/keys/{key}/reconcile", get(key::show).post(key::reconcile))
        .route("/console/keys/{key}/adopt", get(key::adopt).post(key::adopt))
        .route("/console/keys/{key}/release", get(key::release).post(key::release))
        .route("/console/audit/{route}/clear", get(audit::confirm).post(audit::clear))
        .route("/console/inbox", get(inbox::list))
        .route("/console/inbox/redeliver", get(bulk::confirm_redeliver).post(bulk::redeliver))
        .route("/console/inbox/drop", get(bulk::confirm_drop).post(bulk::drop_events))
        .route("/console/inbox/{id}", get(event::show))
        .route("/console/inbox/{id}/redeliver", get(event::redeliver).post(event::redeliver))
        .route("/console/inbox/{id}/drop", get(event::drop_event).post(event::drop_event))
        .route("/console/progress/{id}", get(decisions::show_progress).post(decisions::stop))
        .route("/console/{*path}", any(errors::no_such_page))
        .route_layer(middleware::map_response_with_state(admin.clone(), errors::add_navigation))
        .route_layer(middleware::from_fn_with_state(admin.clone(), session::require_sign_in))
        .route("/console/sign-in", get(Redirect::to(page::HOME)).post(session::sign_in))
        .route("/console/sign-out", get(Redirect::to(page::HOME)).post(session::sign_out))
        .route("/console/style.css", get(([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"))))
        .route("/console/icon.svg", get(([(CONTENT_TYPE, "image/svg+xml")], include_str!("icon.svg"))))
        .route_layer(middleware::from_fn_with_state(admin.clone(), session::refuse_other_origins))
        .route_layer(middleware::map_response(add_security_headers))
        .route_layer(Extension(decisions::Decisions::default()))
}

async fn add_security_headers(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(CSP));
    // With `no-referrer`, browsers would send the console's own forms with `Origin: null`.
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
