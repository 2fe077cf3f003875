//! Claims a key, sends its request to the CMS, alone or as an item of its batch, and records the outcome.

use std::sync::{Arc, atomic::Ordering};

use futures_util::TryFutureExt;
use http::{HeaderValue, header::ACCEPT_ENCODING};
use tokio::{sync::oneshot, time::Instant};

use super::{
    Engine, GuardedRequest, GuardedResponse, Outcome, Reply, Undelivered,
    answer::{self, SendResult},
    batch::ClaimedItem,
    engine::count_if_anonymous,
    messages,
    progress::Progress,
};
use crate::{
    failpoint::failpoint,
    ledger::{Attempt, Evidence, Key, KeyRecord, LeaseId, ResourceRef, SendOutcome, Timestamp},
    problem::{Code, Problem},
    request::{IDEMPOTENCY_KEY, Request},
    store,
    telemetry::{metrics, traces::Span},
    upstream::{Outgoing, SendError},
};

pub(super) enum Flow {
    Respond(GuardedResponse),
    Reevaluate,
}

impl Engine {
    /// Claim, send, record, reply. `record` is `None` for a first send, and the unknown key's record for a resend.
    pub(super) async fn claim_and_send(
        self: &Arc<Self>,
        request: &GuardedRequest,
        record: Option<KeyRecord>,
        attempt: Attempt,
        mark: Option<(String, Timestamp)>,
        progress: &mut Progress<'_>,
    ) -> Result<Flow, Problem> {
        let (key, is_first) = (progress.location.key, record.is_none());

        // 1. Claim. The deadline is taken first, so that the send ends by the claim's own however long the store takes.
        let deadline = Instant::now() + attempt.timeout;
        let claim = match &record {
            None => KeyRecord::claim(progress.claim_metadata(request, mark), attempt, self.records.now()),
            Some(record) => record.reclaim(attempt, self.records.now()),
        };
        failpoint("send.decided");
        let claiming = Span::step("claim").with("oncegate.key", key);
        match self.records.swap(key, record.as_ref(), &claim).await {
            Ok(true) => failpoint("send.claimed"),
            Ok(false) => return Ok(Flow::Reevaluate),
            Err(error) => {
                claiming.fail(Code::StoreUnavailable.name());
                // A claim whose write failed may be in the store all the same, and is known to have sent nothing.
                self.records.save_later(key, attempt.id, SendOutcome::NotApplied("the claim was not stored".into()));
                return Err(error.into());
            }
        }

        let is_bound = match self.bind_header(request, &progress.location, &claim, attempt).await {
            Ok(true) => self.bind_date(request, &progress.location, &claim, attempt).await,
            failure => failure,
        };
        if !matches!(is_bound, Ok(true)) {
            let why = "its Idempotency-Key or its date could not be bound to it";
            self.records.conclude(key, claim, SendOutcome::NotApplied(why.into())).await?;
            return Ok(is_bound.map(|_| Flow::Reevaluate)?);
        }
        drop(claiming);

        // 2. Send.
        let mut sending = self.owners.begin_send(request, key);
        let with_id = claim.own_id().and_then(|id| request.with_id(id));
        let has_chosen_id = with_id.is_some();
        let SendResult { mut outcome, reply } = self.send(request, with_id, &claim, attempt.lease, deadline).await;
        if Instant::now() >= deadline {
            self.audits.note_stall(&request.plan, self.records.now());
        }
        failpoint("send.ended");

        // 3. Record.
        if let SendOutcome::Created(resource @ ResourceRef { id: None, .. }) = &mut outcome {
            resource.id = Box::pin(self.learn_id(request, key, &claim, resource)).await;
        }
        let note_owner = async {
            if let SendOutcome::Created(resource) = &outcome {
                self.note_owner(request, key, resource).await;
            }
        };
        let (stored, ()) = tokio::join!(recording(key, self.records.conclude(key, claim, outcome.clone())), note_owner);
        if let Some(sending) = &mut sending {
            sending.is_in_doubt = !matches!(outcome, SendOutcome::Created(_) | SendOutcome::NotApplied(_)) || !is_first;
        }
        drop(sending);
        failpoint("send.recorded");

        // 4. Reply. A success is reported only once it is in the store.
        match outcome {
            // The CMS may have refused a resend as a duplicate of the first, so it is asked once more.
            SendOutcome::NotApplied(_)
                if !is_first && request.plan.policy.has_lookup && matches!(reply, Reply::Live(_)) =>
            {
                (progress.unsettled_send, progress.evidence) = (Some(reply), Evidence::default());
            }
            // Credentials may be allowed to create, but not to choose an id. The request then goes as it was written.
            SendOutcome::NotApplied(_)
                if has_chosen_id && matches!(&reply, Reply::Live(answer) if answer.status == 403) =>
            {
                request.id_was_refused.store(true, Ordering::Relaxed);
                if request.is_in_batch() {
                    return Ok(Flow::Respond(GuardedResponse::not_applied(reply, is_first)));
                }
            }
            SendOutcome::NotApplied(_) => return Ok(Flow::Respond(GuardedResponse::not_applied(reply, is_first))),
            SendOutcome::Created(resource) => {
                let Ok(Some(stored)) = stored else { return Err(messages::unrecorded()) };
                if stored.answer_for(attempt.caller) == Some(&resource.answer) {
                    count_if_anonymous(request);
                    self.offer_for_audit(request, key, &stored);
                    let undelivered = Undelivered::of(request, key, &stored);
                    return Ok(Flow::Respond(GuardedResponse {
                        id: resource.id,
                        undelivered,
                        ..GuardedResponse::new(Outcome::Created, reply)
                    }));
                }
                // A lookup or an operator settled the key first, and every caller must get that result.
                progress.unsettled_send = Some(Reply::Problem(messages::unrecorded()));
            }
            SendOutcome::Unknown(cause) | SendOutcome::Acknowledged(cause) => {
                let Ok(Some(_)) = stored else { return Err(messages::unrecorded()) };
                tracing::warn!(%key, route = request.plan.name, cause, "the outcome of a write is unknown");
                progress.unsettled_send = Some(reply);
            }
        }
        Ok(Flow::Reevaluate)
    }

    /// `with_id` is the request with the id that the gate has chosen, if it has.
    async fn send(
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
        if let Ok(key) = HeaderValue::from_bytes(claim.metadata.idempotency_key.as_bytes()) {
            outgoing.headers.insert(IDEMPOTENCY_KEY, key);
        }

        let span = Span::client("send", &mut outgoing);
        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[route]).start_timer();
        let connection = match self.upstream.connect(deadline).await {
            Ok(connection) => connection,
            Err(error) => {
                span.set_result(Err(&error));
                return error.into();
            }
        };
        failpoint("send.connected");
        // The lease is checked last: a gate that was frozen since its claim may have lost the key to another.
        if !self.records.store.holds_lease(lease) {
            span.fail("never_sent");
            let outcome = SendOutcome::NotApplied("the gate could not be sure of its lease".into());
            return SendResult { outcome, reply: Reply::Problem(messages::lease_in_doubt()) };
        }
        if !claim.last_send.is_first {
            metrics::RESENDS.with_label_values(&[route]).inc();
        }
        let limit = answer::read_limit(&request.config);
        let result = connection.exchange(&outgoing, limit).await;
        span.set_result(result.as_ref());
        match result {
            Ok(answer) => answer::classify(request, answer.decompressed(limit)),
            Err(error) => error.into(),
        }
    }
}

/// Runs the write that stores what became of a key, in a span.
pub(super) fn recording<T>(
    key: Key,
    write: impl Future<Output = store::Result<T>>,
) -> impl Future<Output = store::Result<T>> {
    let span = Span::step("record").with("oncegate.key", key);
    write.inspect_err(move |_| span.fail(Code::StoreUnavailable.name()))
}

/// The request, asking for an answer that any later caller can read.
pub(super) fn uncompressed(request: &Request) -> Outgoing {
    let mut outgoing = Outgoing::from(request);
    outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    outgoing
}
