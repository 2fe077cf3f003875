//! A key whose answer was lost: find out what happened, and if that fails, say what would help.

use std::time::Duration;

use super::{
    Engine, GuardedRequest, GuardedResponse, Outcome, Step,
    ask::{LookupRequest, Purpose},
    repeat,
};
use crate::{
    failpoint::failpoint,
    ledger::{Absence, Hold, KeyRecord, LookupResult, Policy, Timestamp},
    problem::{Code, Problem},
    upstream::Answer,
};

/// The record may show up at any moment, so callers come back before `settle` is over.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(10);
const SOON: Duration = Duration::from_secs(1);

/// What a lookup that found nothing amounts to.
pub enum Finding {
    MayResend,
    Unsettled { why: String, retry_after: Option<Duration> },
}

enum Inquiry {
    /// The record was found, or the key has moved on.
    Over(Option<GuardedResponse>),
    Resend(Box<KeyRecord>),
}

impl Engine {
    pub(super) async fn repeat_of_unknown(&self, job: &GuardedRequest, record: KeyRecord) -> Step {
        match self.investigate(job, record, true).await? {
            Inquiry::Over(verdict) => Ok(verdict),
            Inquiry::Resend(record) => self.resend(job, *record).await,
        }
    }

    /// The request that lost its answer looks at once. Without a result, its caller gets `cms_answer` if there is one.
    pub(super) async fn after_lost_answer(
        &self,
        job: &GuardedRequest,
        record: KeyRecord,
        cms_answer: Option<Answer>,
    ) -> Step {
        let cause = record.unknown().map(|unknown| unknown.cause.clone());
        tracing::warn!(key = %job.key(), route = job.route.name, cause, "the outcome of a write is unknown");
        let step = if record.can_look_up(&job.once().policy()) {
            self.investigate(job, record, false).await
        } else {
            Err(held(job, &record))
        };
        match (step, cms_answer) {
            (Ok(Inquiry::Over(Some(verdict))), _) => Ok(Some(verdict)),
            (_, Some(answer)) => Ok(Some(GuardedResponse::live(Outcome::Unknown, answer))),
            (Err(problem), None) if matches!(problem.code, Code::OutcomeUnknown | Code::OtherCaller) => Err(problem),
            // Any other problem would say that nothing was sent.
            (_, None) => Err(unrecorded()),
        }
    }

    async fn investigate(&self, job: &GuardedRequest, record: KeyRecord, may_resend: bool) -> Result<Inquiry, Problem> {
        let policy = job.once().policy();
        let question = job.question(&record.metadata);
        let mut absence = Absence { asked_at: self.records.now(), seen_by: Some(job.identity.caller) };
        let mut sighting = self.asker.look_up(question, Purpose::Recover).await;
        failpoint("recovery.looked_up");
        if let LookupResult::Found(located) = sighting {
            return self.found_by_caller(job, record, located).await.map(Inquiry::Over);
        }
        if policy.has_own_credentials {
            absence = Absence { asked_at: self.records.now(), seen_by: None };
            sighting = self.asker.look_up(LookupRequest { viewer: None, ..question }, Purpose::Recover).await;
        }
        if let LookupResult::Found(located) = sighting {
            self.records.recover(job.key(), record, &located, None).await?;
            // The record may have appeared between the two lookups, so the caller's credentials get another try.
            return match self.records.get(job.key()).await? {
                Some(record) if record.done().is_some() => self.repeat_of_done(job, record).await.map(Inquiry::Over),
                _ => Ok(Inquiry::Over(None)),
            };
        }

        let is_taken = matches!(sighting, LookupResult::Taken(_));
        let (why, retry_after) = match finding(&record, sighting, absence, &policy, self.records.now()) {
            Finding::MayResend if may_resend => return Ok(Inquiry::Resend(record.into())),
            _ if may_resend && policy.destination_deduplicates && !is_taken => {
                return Ok(Inquiry::Resend(record.into()));
            }
            Finding::MayResend => (MAY_RESEND.to_owned(), Some(SOON)),
            Finding::Unsettled { why, retry_after } => (why, retry_after),
        };
        let _ = self.records.amend(job.key(), record.clone(), |record| record.note(&why, self.records.now())).await;
        let retry_after = retry_after.or((policy.destination_deduplicates && !is_taken).then_some(SOON));
        // What the gate's own credentials saw is for the operator.
        let shown = if policy.has_own_credentials { "a lookup has not settled it" } else { &why };
        Err(outcome_unknown(job, &record, shown, retry_after))
    }
}

pub const MAY_RESEND: &str = "the CMS has no record, so the next repeat will be sent";

pub fn finding<T>(
    record: &KeyRecord,
    sighting: LookupResult<T>,
    absence: Absence,
    policy: &Policy,
    now: Timestamp,
) -> Finding {
    let settled_at = record.unknown().map_or(now, |unknown| unknown.settle_from + policy.settle);
    let while_settling =
        (absence.asked_at < settled_at).then(|| settled_at.since(now).clamp(SOON, LONGEST_RETRY_AFTER));
    let (why, retry_after) = match sighting {
        LookupResult::Empty => match record.permits_resend(absence, policy) {
            Ok(()) => return Finding::MayResend,
            Err(Hold::Settling(until)) => {
                (format!("the CMS shows no record, but may be working on it until {until}"), while_settling)
            }
            Err(Hold::Policy) => ("the CMS shows no record, and the route says `on_absent: hold`".into(), None),
            Err(Hold::Inconclusive) => {
                ("the CMS shows no record, but may have stored it under another name".into(), while_settling)
            }
            Err(Hold::OtherCaller) => {
                ("the CMS shows no record, but to other credentials than the sender's".into(), Some(SOON))
            }
        },
        LookupResult::Taken(why) => (why, while_settling),
        LookupResult::Unclear(why) | LookupResult::Unavailable(why) => {
            (why, while_settling.or(Some(LONGEST_RETRY_AFTER)).map(|wait| wait.min(5 * SOON)))
        }
        LookupResult::Found(_) => ("the CMS has the record".into(), Some(SOON)),
    };
    Finding::Unsettled { why, retry_after }
}

/// For a key that no lookup can settle.
pub fn held(job: &GuardedRequest, record: &KeyRecord) -> Problem {
    match repeat::mismatch(job, record) {
        Some(why) if job.once().keyed_by_header => repeat::payload_mismatch(why, None),
        _ if job.once().destination_deduplicates => {
            outcome_unknown(job, record, "a repeat will be sent again", Some(SOON))
        }
        _ if job.once().lookup.is_some() => {
            outcome_unknown(job, record, "the request lacked a value that the lookup needs", None)
        }
        _ => outcome_unknown(job, record, "the route has no lookup", None),
    }
}

pub fn differs(job: &GuardedRequest, record: &KeyRecord) -> Problem {
    outcome_unknown(job, record, "this request differs too much from the first to be sent in its place", None)
}

pub fn unrecorded() -> Problem {
    let detail = "The request was sent, but the gate could not record its outcome. Repeat it to learn the result; it will not be applied twice.";
    Problem::new(Code::OutcomeUnknown, detail).retry_after(Some(SOON))
}

fn outcome_unknown(job: &GuardedRequest, record: &KeyRecord, finding: &str, retry_after: Option<Duration>) -> Problem {
    let (key, cause) = (job.key(), record.unknown().map_or("", |unknown| &unknown.cause));
    let lead = if retry_after.is_some() { "Repeat the request later. Or an operator can" } else { "An operator must" };
    let detail = format!(
        "The gate cannot tell whether this write was applied: {cause}; {finding}. {lead} check the CMS and run \
         `oncegate keys adopt {key} --url URL` if the record exists, or `oncegate keys release {key}` if it does not."
    );
    Problem::new(Code::OutcomeUnknown, detail).retry_after(retry_after)
}
