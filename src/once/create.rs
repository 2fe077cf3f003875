//! The way of a write to the CMS: claim, send, record, reply.

use http::{HeaderValue, header::ACCEPT_ENCODING};
use tokio::time::Instant;

use super::{
    Engine, GuardedRequest, GuardedResponse, Outcome, Step, ask::Purpose, checks::Prepared, reading, repeat, unknown,
};
use crate::{
    failpoint::failpoint,
    ledger::{
        Attempt, AttemptId, Caller, Change, KeyMetadata, KeyRecord, LookupResult, OnMismatch, SendOutcome, State,
    },
    problem::{Code, Problem},
    random::random,
    request::{IDEMPOTENCY_KEY, Request},
    telemetry::metrics,
    upstream::{Answer, Outgoing, SendError},
};

enum Unanswered {
    LeaseInDoubt,
    Failed(SendError),
}

impl Engine {
    /// The first request for a free key.
    pub(super) async fn create(&self, job: &GuardedRequest) -> Step {
        let Prepared { request, lookup: probe } = job.prepare();
        let metadata = KeyMetadata { lookup: probe, ..metadata(job) };
        if job.once().lookup.as_ref().is_some_and(|lookup| lookup.before_create) && metadata.lookup.is_some() {
            let mut metadata = metadata.clone();
            metadata.lookup = job.probe_for_existing().or(metadata.lookup);
            match self.asker.look_up(job.question(&metadata), Purpose::BeforeCreate).await {
                LookupResult::Found(located) => {
                    failpoint("existing.found");
                    let record = KeyRecord::existing(metadata, self.ticket(job), located, self.records.now());
                    let is_stored = self.records.insert(job.key(), &record).await?;
                    failpoint("existing.recorded");
                    return if is_stored {
                        repeat::answer(job, &record, None, Outcome::Recovered).map(Some)
                    } else {
                        Ok(None)
                    };
                }
                // Another gate may have begun the record since this one saw the key free.
                LookupResult::Taken(_) if self.records.get(job.key()).await?.is_some() => return Ok(None),
                LookupResult::Taken(why) => {
                    let detail = format!(
                        "The alias is in use: {why}. Nothing was sent. Choose another alias, or update that record."
                    );
                    return Err(Problem::new(Code::AliasTaken, detail));
                }
                LookupResult::Unavailable(why) => {
                    let detail = format!(
                        "The gate cannot check whether the record exists already: {why}. Nothing was sent; try again."
                    );
                    return Err(Problem::new(Code::LookupUnavailable, detail));
                }
                LookupResult::Empty | LookupResult::Unclear(_) => {}
            }
        }
        failpoint("create.decided");
        let claim = KeyRecord::claim(metadata, self.ticket(job), self.records.now());
        self.claim_and_send(job, &request, None, claim).await
    }

    /// A further request for an unknown key, on evidence that the earlier one did nothing or does no harm.
    pub(super) async fn resend(&self, job: &GuardedRequest, record: KeyRecord) -> Step {
        if let Some(why) = repeat::mismatch(job, &record).filter(|_| job.once().on_mismatch == OnMismatch::Reject) {
            return Err(repeat::payload_mismatch(why, None));
        }
        let Prepared { request, lookup: probe } = job.prepare();
        // The claim keeps the first request's lookup, which must be able to find this one's record too.
        let is_covered =
            record.metadata.lookup.as_ref().is_none_or(|first| probe.is_some_and(|probe| first.covers(&probe)));
        if !is_covered || record.is_other_site(job.request.head.host()) {
            return Err(unknown::differs(job, &record));
        }
        let Some(claim) = record.reclaim(self.ticket(job), self.records.now()) else { return Ok(None) };
        failpoint("resend.decided");
        self.claim_and_send(job, &request, Some(&record), claim).await
    }

    async fn claim_and_send(
        &self,
        job: &GuardedRequest,
        request: &Request,
        from: Option<&KeyRecord>,
        claim: KeyRecord,
    ) -> Step {
        let key = job.key();
        // Before the claim is stored, so that the send ends by the claim's own deadline however long the store takes.
        let deadline = Instant::now() + self.upstream.timeout();
        let claimed = match from {
            None => self.records.insert(key, &claim).await,
            Some(from) => self.records.apply(key, from, &Change::Put(claim.clone().into())).await,
        };
        // A claim whose write failed may be there all the same, and is known to have sent nothing.
        let withdraw = |_: &_| {
            self.records.save_later(
                key,
                claim.last_send.attempt,
                SendOutcome::NotApplied("the claim was not stored".into()),
            )
        };
        if !claimed.inspect_err(withdraw)? {
            return Ok(None);
        }

        failpoint("send.claimed");
        let sent = self.send(job, request, &claim, deadline).await;

        let ending = match &sent {
            Ok(answer) => reading::ending(job, request, answer),
            Err(Unanswered::LeaseInDoubt) => SendOutcome::NotApplied("the gate could not be sure of its lease".into()),
            Err(Unanswered::Failed(SendError::NeverSent(cause))) => SendOutcome::NotApplied(cause.clone()),
            Err(Unanswered::Failed(SendError::MaybeSent(cause))) => SendOutcome::Unknown(cause.clone()),
        };
        let is_first = claim.last_send.is_first;
        failpoint("send.ended");
        let saved = self.records.conclude(key, claim, ending.clone()).await;
        failpoint("send.recorded");

        match (ending, sent, saved) {
            (SendOutcome::NotApplied(_), Ok(answer), _) => {
                Ok(Some(GuardedResponse::live(if is_first { Outcome::NotApplied } else { Outcome::Unknown }, answer)))
            }
            (SendOutcome::NotApplied(cause), Err(why), _) => {
                let verdict = GuardedResponse::from(match why {
                    Unanswered::LeaseInDoubt => lease_in_doubt(),
                    Unanswered::Failed(_) => Problem::unreachable(&cause),
                });
                Ok(Some(if is_first { verdict } else { GuardedResponse { outcome: Outcome::Unknown, ..verdict } }))
            }
            (SendOutcome::Created(located), Ok(answer), Ok(Some(record)))
                if record.answer_for(job.identity.caller) == Some(&located.answer) =>
            {
                count_if_anonymous(job);
                Ok(Some(GuardedResponse::live(Outcome::Created, answer)))
            }
            (_, _, Ok(Some(record))) if record.done().is_some() => Ok(None),
            (SendOutcome::Unknown(_), sent, Ok(Some(record))) if record.unknown().is_some() => {
                let cms_answer = sent.ok().filter(|answer| reading::may_be_shown(job, request, answer));
                self.after_lost_answer(job, record, cms_answer).await
            }
            _ => Err(unknown::unrecorded()),
        }
    }

    async fn send(
        &self,
        job: &GuardedRequest,
        request: &Request,
        claim: &KeyRecord,
        deadline: Instant,
    ) -> Result<Answer, Unanswered> {
        let mut outgoing = Outgoing::from(request);
        outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Ok(key) = HeaderValue::from_str(&claim.metadata.idempotency_key) {
            outgoing.headers.insert(IDEMPOTENCY_KEY, key);
        }

        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[&job.route.name]).start_timer();
        let connection = self.upstream.connect(deadline).await.map_err(Unanswered::Failed)?;
        failpoint("send.connected");
        // As late as can be: a gate that was frozen since its claim may have lost the key to another.
        if !matches!(&claim.state, State::InFlight(own) if self.records.store.holds_lease(own.lease)) {
            return Err(Unanswered::LeaseInDoubt);
        }
        if !claim.last_send.is_first {
            metrics::RESENDS.with_label_values(&[&job.route.name]).inc();
        }
        let buffer = reading::buffer_limit(&job.config);
        Ok(connection.exchange(&outgoing, buffer).await.map_err(Unanswered::Failed)?.decompressed(buffer))
    }

    fn ticket(&self, job: &GuardedRequest) -> Attempt {
        Attempt {
            attempt: AttemptId(random()),
            caller: job.identity.caller,
            fingerprint: job.identity.fingerprint,
            lease: self.records.store.lease_id(),
            timeout: self.upstream.timeout(),
        }
    }
}

fn lease_in_doubt() -> Problem {
    Problem::new(
        Code::StoreUnavailable,
        "The gate has lost touch with its store, so nothing was sent. Try again shortly.",
    )
}

fn metadata(job: &GuardedRequest) -> KeyMetadata {
    let head = &job.request.head;
    let clients_key = head.headers.get(IDEMPOTENCY_KEY).filter(|_| head.idempotency_key().is_ok());
    KeyMetadata {
        route: job.route.key_name().to_owned(),
        namespace: job.identity.namespace.clone(),
        alias: job.identity.alias.clone(),
        stand_in: job.identity.stand_in,
        captures: job.captures.0.clone(),
        host: head.host().to_owned(),
        scheme: head.scheme().to_owned(),
        idempotency_key: clients_key.map_or_else(new_uuid, |key| String::from_utf8_lossy(key.as_bytes()).into_owned()),
        lookup: None,
        retention_ms: job.once().retention.0.map(|span| u64::try_from(span.as_millis()).unwrap_or(u64::MAX)),
    }
}

pub(super) fn count_if_anonymous(job: &GuardedRequest) {
    if job.identity.caller == Caller::ANONYMOUS && job.once().caller_headers.is_none() {
        metrics::ANONYMOUS_RESULTS.with_label_values(&[&job.route.name]).inc();
    }
}

/// Version 4, since some servers take nothing else.
fn new_uuid() -> String {
    let mut bytes: [u8; 16] = random();
    (bytes[6], bytes[8]) = (bytes[6] & 0x0F | 0x40, bytes[8] & 0x3F | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}
