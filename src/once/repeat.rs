//! A repeat of a done key.

use std::time::Duration;

use super::{
    Engine, GuardedRequest, GuardedResponse, Outcome, Reply, Step,
    ask::{LookupRequest, Purpose},
    create::count_if_anonymous,
};
use crate::{
    failpoint::failpoint,
    ledger::{Change, KeyRecord, LookupResult, Next, OnMismatch, ResourceRef},
    problem::{Code, Problem},
    route::Captures,
    template::{Known, Source},
};

/// A store that is away must not hold up the answer to a DELETE for long.
const NOTE_TIMEOUT: Duration = Duration::from_secs(1);

impl Engine {
    /// Tells the engine that a DELETE has reached the CMS, before its client hears of it.
    pub async fn note_delete(&self) {
        if self.config.load().routes.iter().any(|route| route.once().is_some_and(|once| once.recheck.is_some())) {
            let _ = tokio::time::timeout(NOTE_TIMEOUT, self.records.note_delete()).await;
        }
    }

    pub(super) async fn repeat_of_done(&self, job: &GuardedRequest, record: KeyRecord) -> Step {
        if job.once().recheck.is_some() {
            self.records.hear_of_deletes().await?;
        }
        if self.next_step(job, Some(&record)) == Next::Recheck && self.frees_if_gone(job, &record).await? {
            return Ok(None);
        }
        match record.when_done(job.identity.caller, &job.once().policy()) {
            Next::LookUpForCaller => {
                let id = record.done().and_then(|done| done.id.as_deref());
                match self.asker.look_up(job.question(&record.metadata), Purpose::Show(id)).await {
                    LookupResult::Found(located) => self.found_by_caller(job, record, located).await,
                    LookupResult::Unavailable(why) => answer(job, &record, None, Outcome::Replayed)
                        .map(Some)
                        .map_err(|problem| passing(problem, &why)),
                    _ => answer(job, &record, None, Outcome::Replayed).map(Some),
                }
            }
            _ => answer(job, &record, None, Outcome::Replayed).map(Some),
        }
    }

    /// Records what the caller's own lookup found, and answers from it.
    pub(super) async fn found_by_caller(&self, job: &GuardedRequest, record: KeyRecord, located: ResourceRef) -> Step {
        let finder = Some(job.identity.caller);
        let saved = self.records.recover(job.key(), record, &located, finder).await?;
        failpoint("recovery.recorded");
        saved
            .filter(|record| record.done().is_some())
            .map(|record| answer(job, &record, Some(located), Outcome::Recovered))
            .transpose()
    }

    /// Says whether the record is gone, in which case the key is free or has moved on.
    async fn frees_if_gone(&self, job: &GuardedRequest, record: &KeyRecord) -> Result<bool, Problem> {
        let (Some(recheck), Some(done)) = (&job.once().recheck, record.done()) else { return Ok(false) };
        let mut question = job.question(&record.metadata);
        if job.once().policy().has_own_credentials {
            question = LookupRequest { viewer: None, ..question };
        }
        let asked_at = self.records.now();
        let values = (Known(Source::Id, done.id.as_ref()), Captures(record.metadata.captures.clone()));
        match self.asker.is_gone(question, recheck, &values).await {
            Some(true) => {
                if self.records.apply(job.key(), record, &Change::Free).await? {
                    tracing::info!(key = %job.key(), route = job.route.name, "the record was deleted at the CMS, so its key is free");
                }
                return Ok(true);
            }
            // If this is not stored, the next repeat only asks again.
            Some(false) => drop(self.records.apply(job.key(), record, &record.confirm(asked_at)).await),
            None => {}
        }
        Ok(false)
    }
}

/// Answers for a done key: with what the caller earned, or else with what its `own` lookup showed it.
pub fn answer(
    job: &GuardedRequest,
    record: &KeyRecord,
    own: Option<ResourceRef>,
    outcome: Outcome,
) -> Result<GuardedResponse, Problem> {
    let earned = record
        .answer_for(job.identity.caller)
        .map(|answer| (answer.clone(), record.done().and_then(|done| done.url.clone())));
    let visible = earned.or(own.map(|located| (located.answer, located.url)));
    match (mismatch(job, record), visible) {
        (Some(why), visible) if job.once().on_mismatch == OnMismatch::Reject => {
            Err(payload_mismatch(why, visible.and_then(|(_, url)| url)))
        }
        (mismatch, Some((answer, _))) => {
            if outcome == Outcome::Recovered {
                count_if_anonymous(job);
            }
            Ok(GuardedResponse { outcome, reply: Reply::Stored(answer), mismatch })
        }
        (_, None) => Err(other_caller(job)),
    }
}

/// A caller whose lookup got no answer may well be shown the record next time, and must not give up.
fn passing(problem: Problem, why: &str) -> Problem {
    if problem.code != Code::OtherCaller {
        return problem;
    }
    let detail =
        format!("This key has a result that other credentials earned, and {why}. Nothing was sent; try again.");
    Problem::new(Code::OtherCaller, detail).retry_after(Some(Duration::from_secs(1)))
}

pub fn mismatch(job: &GuardedRequest, record: &KeyRecord) -> Option<&'static str> {
    let host = job.request.head.host();
    record.is_mismatch(job.identity.fingerprint, host).then(|| match (record.is_other_site(host), job.once().keyed_by_header) {
        (true, false) => "This key was first used under another host name. If the CMS serves several sites, put {host} in the route's namespace.",
        (true, true) => "This Idempotency-Key was first used under another host name. Send each new request with a new key.",
        (false, true) => "This Idempotency-Key was first used with another method, path, query or body. Send each new request with a new key.",
        (false, false) => "This key was first used with another query or body. To change the record, update it; to make another, use another alias.",
    })
}

pub fn payload_mismatch(why: &str, url: Option<String>) -> Problem {
    Problem { url, ..Problem::new(Code::PayloadMismatch, format!("{why} Nothing was sent.")) }
}

pub fn other_caller(job: &GuardedRequest) -> Problem {
    let detail = format!(
        "This key has a result, but not one that these credentials earned or can look up. Nothing was sent. \
         Repeat with the original credentials, or ask an operator: `oncegate keys show {}`.",
        job.key()
    );
    Problem::new(Code::OtherCaller, detail)
}
