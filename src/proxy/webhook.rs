//! Responds to the sender of a webhook.

use std::time::Instant;

use serde_json::json;

use super::{Proxy, report, respond::Response};
use crate::{
    config::{Config, WebhookPlan},
    problem::Problem,
    request::{Head, Request},
    route::Matched,
    signature::Verified,
    webhook::Acceptance,
};

impl Proxy {
    /// Checks the signature before the body is decompressed or parsed, if the route is known by then.
    pub(super) fn verify_before_parsing(
        &self,
        matched: Option<&Matched>,
        head: &Head,
        body: &[u8],
    ) -> Result<Option<Verified>, Problem> {
        let webhook = matched.and_then(|matched| matched.route.webhook());
        webhook.map(|webhook| self.inbox.verify(webhook, head, body)).transpose()
    }

    pub(super) async fn handle_webhook(
        &self,
        config: &Config,
        matched: &Matched,
        webhook: &WebhookPlan,
        request: Request,
        verified: Option<Verified>,
        started: Instant,
    ) -> Result<Response, Problem> {
        let verified = match verified {
            Some(verified) => verified,
            None => self.inbox.verify(webhook, &request.head, &request.sent)?,
        };
        let admitted = self.inbox.admit(matched, webhook, request, verified).await?;
        let status = if matches!(admitted.acceptance, Acceptance::Queued(_)) { 202 } else { 200 };
        report::webhook(config, &matched.route, &admitted, status, started);
        Ok(Response::json(status, &json!({ admitted.acceptance.name(): true })))
    }
}
