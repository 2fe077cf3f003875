//! Sends a claimed request to the CMS, alone or as an item of its batch.

use http::{HeaderValue, header::ACCEPT_ENCODING};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Engine, GuardedRequest, Reply,
    answer::{self, SendResult},
    batch::ClaimedItem,
    messages,
};
use crate::{
    failpoint::failpoint,
    ledger::{KeyRecord, LeaseId, SendOutcome},
    request::{IDEMPOTENCY_KEY, Request},
    telemetry::metrics,
    upstream::{Outgoing, SendError},
};

impl Engine {
    /// `with_id` is the request with the id that the gate has chosen, if it has.
    pub(super) async fn send(
        &self,
        request: &GuardedRequest,
        with_id: Option<Request>,
        claim: &KeyRecord,
        lease: LeaseId,
        deadline: Instant,
    ) -> SendResult {
        let route = request.plan.name.as_str();
        if request.is_in_batch() {
            let (answer, answered) = oneshot::channel();
            let (stamped, own_id) = (with_id.or_else(|| request.stamped().cloned()), claim.own_id().map(str::to_owned));
            let is_taken = request.hand_to_batch(ClaimedItem { lease, deadline, stamped, own_id, answer });
            let heard = match answered.await {
                Ok(heard) => heard,
                Err(_) if is_taken => Err(SendError::MaybeSent("the gate failed while it sent the batch".into())),
                Err(_) => Err(SendError::NeverSent("it repeats another item of its batch".into())),
            };
            if !claim.last_send.is_first && !matches!(heard, Err(SendError::NeverSent(_))) {
                metrics::RESENDS.with_label_values(&[route]).inc();
            }
            return heard.map_or_else(SendResult::from, |answer| answer::classify(request, answer));
        }
        let mut outgoing = uncompressed(with_id.as_ref().unwrap_or(request.as_sent()));
        if let Ok(key) = HeaderValue::from_str(&claim.metadata.idempotency_key) {
            outgoing.headers.insert(IDEMPOTENCY_KEY, key);
        }

        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[route]).start_timer();
        let connection = match self.upstream.connect(deadline).await {
            Ok(connection) => connection,
            Err(error) => return error.into(),
        };
        failpoint("send.connected");
        // The lease is checked last: a gate that was frozen since its claim may have lost the key to another.
        if !self.records.store.holds_lease(lease) {
            let outcome = SendOutcome::NotApplied("the gate could not be sure of its lease".into());
            return SendResult { outcome, reply: Reply::Problem(messages::lease_in_doubt()) };
        }
        if !claim.last_send.is_first {
            metrics::RESENDS.with_label_values(&[route]).inc();
        }
        let limit = answer::read_limit(&request.config);
        match connection.exchange(&outgoing, limit).await {
            Ok(answer) => answer::classify(request, answer.decompressed(limit)),
            Err(error) => error.into(),
        }
    }
}

/// The request, asking for an answer that any later caller can read.
pub(super) fn uncompressed(request: &Request) -> Outgoing {
    let mut outgoing = Outgoing::from(request);
    outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    outgoing
}
