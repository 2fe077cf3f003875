//! The console: server-rendered pages, with no scripts and no external assets. maud escapes all text.

mod audit;
mod inbox;
mod keys;
mod overview;
mod page;
mod session;

use axum::{
    Router,
    http::{
        HeaderValue,
        header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY},
    },
    middleware,
    response::Response,
    routing::{get, post},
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
        .route("/console/keys/{key}", get(keys::show))
        .route("/console/keys/{key}/reconcile", post(keys::reconcile))
        .route("/console/keys/{key}/adopt", post(keys::adopt))
        .route("/console/keys/{key}/release", post(keys::release))
        .route("/console/audit/{route}/clear", get(audit::confirm).post(audit::clear))
        .route("/console/inbox", get(inbox::list))
        .route("/console/inbox/{id}", get(inbox::show))
        .route("/console/inbox/{id}/redeliver", post(inbox::redeliver))
        .route_layer(middleware::from_fn_with_state(admin.clone(), session::require_sign_in))
        .route("/console/sign-in", post(session::sign_in))
        .route("/console/sign-out", post(session::sign_out))
        .route("/console/style.css", get(([(CONTENT_TYPE, "text/css; charset=utf-8")], include_str!("style.css"))))
        .route("/console/icon.svg", get(([(CONTENT_TYPE, "image/svg+xml")], include_str!("icon.svg"))))
        .route_layer(middleware::from_fn_with_state(admin.clone(), session::refuse_other_origins))
        .route_layer(middleware::map_response(add_security_headers))
}

async fn add_security_headers(mut response: Response) -> Response {
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(CSP));
    // With `no-referrer`, browsers would send the console's own forms with `Origin: null`.
    response.headers_mut().insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
