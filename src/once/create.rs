//! The way of a write to the CMS: claim, send, record, reply.

use http::{HeaderValue, header::ACCEPT_ENCODING};
use tokio::time::Instant;

use super::{Engine, Job, Outcome, Step, Verdict, ask::Purpose, checks::Prepared, reading, repeat, unknown};
use crate::{
    failpoint::failpoint,
    ledger::{Caller, Change, Ending, OnMismatch, Record, Sighting, State, Subject, Ticket, Token},
    problem::{Code, Problem},
    random::random,
    request::{IDEMPOTENCY_KEY, Request},
    telemetry::metrics,
    upstream::{Answer, Failure, Outgoing},
};

enum Unanswered {
    LeaseInDoubt,
    Failed(Failure),
}

impl Engine {
    /// The first request for a free key.
    pub(super) async fn create(&self, job: &Job) -> Step {
        let Prepared { request, probe } = job.prepare();
        let subject = Subject { probe, ..subject(job) };
        if job.once().lookup.as_ref().is_some_and(|lookup| lookup.before_create) && subject.probe.is_some() {
            let mut subject = subject.clone();
            subject.probe = job.probe_for_existing().or(subject.probe);
            match self.asker.look_up(job.question(&subject), Purpose::BeforeCreate).await {
                Sighting::Found(located) => {
                    failpoint("existing.found");
                    let record = Record::existing(subject, self.ticket(job), located, self.records.now());
                    let is_stored = self.records.insert(job.key(), &record).await?;
                    failpoint("existing.recorded");
                    return if is_stored {
                        repeat::answer(job, &record, None, Outcome::Recovered).map(Some)
                    } else {
                        Ok(None)
                    };
                }
                // Another gate may have begun the record since this one saw the key free.
                Sighting::Taken(_) if self.records.get(job.key()).await?.is_some() => return Ok(None),
                Sighting::Taken(why) => {
                    let detail = format!(
                        "The alias is in use: {why}. Nothing was sent. Choose another alias, or update that record."
                    );
                    return Err(Problem::new(Code::AliasTaken, detail));
                }
                Sighting::Unavailable(why) => {
                    let detail = format!(
                        "The gate cannot check whether the record exists already: {why}. Nothing was sent; try again."
                    );
                    return Err(Problem::new(Code::LookupUnavailable, detail));
                }
                Sighting::Empty | Sighting::Unclear(_) => {}
            }
        }
        failpoint("create.decided");
        let claim = Record::claim(subject, self.ticket(job), self.records.now());
        self.claim_and_send(job, &request, None, claim).await
    }

    /// A further request for an unknown key, on evidence that the earlier one did nothing or does no harm.
    pub(super) async fn resend(&self, job: &Job, record: Record) -> Step {
        if let Some(why) = repeat::mismatch(job, &record).filter(|_| job.once().on_mismatch == OnMismatch::Reject) {
            return Err(repeat::payload_mismatch(why, None));
        }
        let Prepared { request, probe } = job.prepare();
        // The claim keeps the first request's lookup, which must be able to find this one's record too.
        let is_covered =
            record.subject.probe.as_ref().is_none_or(|first| probe.is_some_and(|probe| first.covers(&probe)));
        if !is_covered || record.is_other_site(job.request.head.host()) {
            return Err(unknown::differs(job, &record));
        }
        let Some(claim) = record.reclaim(self.ticket(job), self.records.now()) else { return Ok(None) };
        failpoint("resend.decided");
        self.claim_and_send(job, &request, Some(&record), claim).await
    }

    async fn claim_and_send(&self, job: &Job, request: &Request, from: Option<&Record>, claim: Record) -> Step {
        let key = job.key();
        // Before the claim is stored, so that the send ends by the claim's own deadline however long the store takes.
        let deadline = Instant::now() + self.upstream.timeout();
        let claimed = match from {
            None => self.records.insert(key, &claim).await,
            Some(from) => self.records.apply(key, from, &Change::Put(claim.clone().into())).await,
        };
        // A claim whose write failed may be there all the same, and is known to have sent nothing.
        let withdraw = |_: &_| {
            self.records.save_later(key, claim.sender.attempt, Ending::NotApplied("the claim was not stored".into()))
        };
        if !claimed.inspect_err(withdraw)? {
            return Ok(None);
        }

        failpoint("send.claimed");
        let sent = self.send(job, request, &claim, deadline).await;

        let ending = match &sent {
            Ok(answer) => reading::ending(job, request, answer),
            Err(Unanswered::LeaseInDoubt) => Ending::NotApplied("the gate could not be sure of its lease".into()),
            Err(Unanswered::Failed(Failure::NeverSent(cause))) => Ending::NotApplied(cause.clone()),
            Err(Unanswered::Failed(Failure::MaybeSent(cause))) => Ending::Unknown(cause.clone()),
        };
        let is_first = claim.sender.is_first;
        failpoint("send.ended");
        let saved = self.records.conclude(key, claim, ending.clone()).await;
        failpoint("send.recorded");

        match (ending, sent, saved) {
            (Ending::NotApplied(_), Ok(answer), _) => {
                Ok(Some(Verdict::live(if is_first { Outcome::NotApplied } else { Outcome::Unknown }, answer)))
            }
            (Ending::NotApplied(cause), Err(why), _) => {
                let verdict = Verdict::from(match why {
                    Unanswered::LeaseInDoubt => lease_in_doubt(),
                    Unanswered::Failed(_) => Problem::unreachable(&cause),
                });
                Ok(Some(if is_first { verdict } else { Verdict { outcome: Outcome::Unknown, ..verdict } }))
            }
            (Ending::Created(located), Ok(answer), Ok(Some(record)))
                if record.answer_for(job.identity.caller) == Some(&located.answer) =>
            {
                count_if_anonymous(job);
                Ok(Some(Verdict::live(Outcome::Created, answer)))
            }
            (_, _, Ok(Some(record))) if record.done().is_some() => Ok(None),
            (Ending::Unknown(_), sent, Ok(Some(record))) if record.unknown().is_some() => {
                let cms_answer = sent.ok().filter(|answer| reading::may_be_shown(job, request, answer));
                self.after_lost_answer(job, record, cms_answer).await
            }
            _ => Err(unknown::unrecorded()),
        }
    }

    async fn send(
        &self,
        job: &Job,
        request: &Request,
        claim: &Record,
        deadline: Instant,
    ) -> Result<Answer, Unanswered> {
        let mut outgoing = Outgoing::from(request);
        outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Ok(key) = HeaderValue::from_str(&claim.subject.idempotency_key) {
            outgoing.headers.insert(IDEMPOTENCY_KEY, key);
        }

        let _timer = metrics::UPSTREAM_SECONDS.with_label_values(&[&job.route.name]).start_timer();
        let connection = self.upstream.connect(deadline).await.map_err(Unanswered::Failed)?;
        failpoint("send.connected");
        // As late as can be: a gate that was frozen since its claim may have lost the key to another.
        if !matches!(&claim.state, State::InFlight(own) if self.records.store.holds_lease(own.holder)) {
            return Err(Unanswered::LeaseInDoubt);
        }
        if !claim.sender.is_first {
            metrics::RESENDS.with_label_values(&[&job.route.name]).inc();
        }
        let buffer = reading::buffer_limit(&job.config);
        Ok(connection.exchange(&outgoing, buffer).await.map_err(Unanswered::Failed)?.decompressed(buffer))
    }

    fn ticket(&self, job: &Job) -> Ticket {
        Ticket {
            attempt: Token(random()),
            caller: job.identity.caller,
            fingerprint: job.identity.fingerprint,
            holder: self.records.store.holder(),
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

fn subject(job: &Job) -> Subject {
    let head = &job.request.head;
    let clients_key = head.headers.get(IDEMPOTENCY_KEY).filter(|_| head.idempotency_key().is_ok());
    Subject {
        route: job.route.key_name().to_owned(),
        namespace: job.identity.namespace.clone(),
        alias: job.identity.alias.clone(),
        stand_in: job.identity.stand_in,
        captures: job.captures.0.clone(),
        host: head.host().to_owned(),
        scheme: head.scheme().to_owned(),
        idempotency_key: clients_key.map_or_else(new_uuid, |key| String::from_utf8_lossy(key.as_bytes()).into_owned()),
        probe: None,
        retention_ms: job.once().retention.0.map(|span| u64::try_from(span.as_millis()).unwrap_or(u64::MAX)),
    }
}

pub(super) fn count_if_anonymous(job: &Job) {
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
