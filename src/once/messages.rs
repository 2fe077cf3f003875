//! What a client is told when it gets no result: the cause, and what to do about it.

use super::GuardedRequest;
use crate::{
    ledger::{Hold, HoldReason, Key, KeyRecord, Mismatch, Refusal, SOON},
    problem::{Code, Problem},
    store::StoreError,
};

pub fn refused(request: &GuardedRequest, key: Key, has_sent: bool, refusal: Refusal) -> Problem {
    match refusal {
        Refusal::AliasTaken(why) => Problem::new(
            Code::AliasTaken,
            format!("The alias is in use: {why}. Nothing was sent. Choose another alias, or update that record."),
        ),
        Refusal::LookupUnavailable(why) => Problem::new(
            Code::LookupUnavailable,
            format!("The gate cannot check whether the record exists already: {why}. Nothing was sent; try again."),
        ),
        Refusal::Mismatch { mismatch: Mismatch::Payload, is_done: false, .. }
            if !request.plan.policy.keyed_by_header =>
        {
            let detail = format!(
                "This key was first used with another query or body, and the outcome of that request is unknown. \
                 Nothing was sent. Repeat that request, or ask an operator: `oncegate keys show {key}`."
            );
            Problem::new(Code::PayloadMismatch, detail)
        }
        Refusal::Mismatch { mismatch: kind, url, .. } => {
            let detail = format!("{} Nothing was sent.", mismatch(request, kind));
            Problem { url, ..Problem::new(Code::PayloadMismatch, detail) }
        }
        Refusal::OtherCaller { lookup_failure, is_sender } => {
            let fact = match (is_sender, has_sent) {
                (true, _) => "The CMS has a record for this write, but these credentials were not given its answer",
                (false, true) => "This request was sent, and its key now has a result that other credentials earned",
                (false, false) => "Nothing was sent. This key has a result that these credentials did not earn",
            };
            let remedy = if is_sender {
                "Repeat with credentials that may read it"
            } else {
                "Repeat with the original credentials"
            };
            match lookup_failure {
                Some(why) => {
                    Problem::new(Code::OtherCaller, format!("{fact}, and {why}. Try again.")).retry_after(Some(SOON))
                }
                None => {
                    let ask = format!("or ask an operator: `oncegate keys show {key}`");
                    Problem::new(Code::OtherCaller, format!("{fact}, and they cannot look it up. {remedy}, {ask}."))
                }
            }
        }
        Refusal::MayBeDeleted { retry_after } => {
            let (doubt, remedy) = match retry_after {
                Some(_) => ("its reads may still be lagging behind the create", "Try again.".to_owned()),
                None => (
                    "this route's lookup or recheck is blind",
                    format!("If the record is gone, an operator must run `oncegate keys release {key}`."),
                ),
            };
            let detail = format!(
                "After a DELETE, the CMS does not show this key's record, but {doubt}. Nothing was sent. {remedy}"
            );
            Problem::new(Code::LookupUnavailable, detail).retry_after(retry_after)
        }
        Refusal::Superseded => unrecorded(),
    }
}

pub fn mismatch(request: &GuardedRequest, mismatch: Mismatch) -> &'static str {
    match (mismatch, request.plan.policy.keyed_by_header) {
        (Mismatch::Host, false) => {
            "This key was first used under another host name. If the CMS serves several sites, put {host} in the \
             route's namespace."
        }
        (Mismatch::Host, true) => {
            "This Idempotency-Key was first used under another host name. Send each new request with a new key."
        }
        (Mismatch::Alias, _) => {
            "This Idempotency-Key was first used with another alias. Repeat the first request to get its result, and \
             send each new record with a new key."
        }
        (Mismatch::Payload, false) => {
            "This key was first used with another query or body. To change the record, update it; to make another, \
             use another alias."
        }
        (Mismatch::Payload, true) => {
            "This Idempotency-Key was first used with another method, path, query or body. Send each new request with \
             a new key."
        }
    }
}

pub fn held(
    request: &GuardedRequest,
    key: Key,
    record: Option<&KeyRecord>,
    Hold { reason, retry_after }: &Hold,
) -> Problem {
    let cause = record.and_then(KeyRecord::unknown).map_or("", |unknown| &unknown.cause);
    // What the gate's own credentials saw is for the operator alone.
    let is_private = request.plan.policy.has_own_credentials && reason.is_finding() && *reason != HoldReason::Blind;
    let finding = if is_private { "a lookup has not settled it".into() } else { reason.to_string() };
    let lead = if retry_after.is_some() { "Repeat the request later. Or an operator can" } else { "An operator must" };
    let detail = format!(
        "The gate cannot tell whether this write was applied: {cause}; {finding}. {lead} check the CMS and run \
         `oncegate keys adopt {key} --url URL` if the record exists, or `oncegate keys release {key}` if it does not."
    );
    Problem::new(Code::OutcomeUnknown, detail).retry_after(*retry_after)
}

pub fn in_progress(request: &GuardedRequest) -> Problem {
    let wait = request.plan.wait;
    let detail = format!(
        "An earlier request with this key is still under way after {wait} (`wait`). Try again to get its result."
    );
    Problem::new(Code::InProgress, detail)
}

pub fn unrecorded() -> Problem {
    let detail = "The request was sent, but the gate could not learn or record its outcome. Repeat it to learn the \
                  result; it will not be applied twice.";
    Problem::new(Code::OutcomeUnknown, detail).retry_after(Some(SOON))
}

pub fn panicked() -> Problem {
    let detail = "The gate failed while it handled this request, and cannot tell whether it was applied. Try again.";
    Problem::new(Code::OutcomeUnknown, detail).retry_after(Some(SOON))
}

pub fn shutting_down() -> Problem {
    Problem::new(Code::Overloaded, "The gate is shutting down, so nothing was sent. Try again shortly.")
}

pub fn lease_in_doubt() -> Problem {
    let detail = "The gate has lost touch with its store, so nothing was sent. Try again shortly.";
    Problem::new(Code::StoreUnavailable, detail)
}

/// The cause goes only to the log, since paths and database errors are not for clients.
impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let detail = match error {
            StoreError::Unavailable(_) => "The gate's store is unavailable, so nothing was sent. Try again shortly.",
            StoreError::Damaged(_) => {
                "The gate's record of this key cannot be read, so nothing was sent. Its log has the cause."
            }
        };
        Self::new(Code::StoreUnavailable, detail)
    }
}

pub fn conflict_in_batch(request: &GuardedRequest) -> Problem {
    let alias = &request.identity.alias;
    let detail =
        format!("Two items of the batch have the alias `{alias}`, and differ. Nothing was sent; give each its own.");
    Problem::new(Code::PayloadMismatch, detail)
}
