//! What the CMS's answer to a write, or the lack of one, says about the key.

use http::{
    Method,
    header::{CONTENT_LENGTH, LOCATION, SET_COOKIE},
};

use super::{GuardedRequest, Reply, lookup::checks::render_checks, messages};
use crate::{
    config::{AnswerPlan, AnswerRule, Config, Status},
    document::{Failure, Field, Json, NoJson},
    ledger::{ResourceRef, SendOutcome, StoredAnswer},
    problem::Problem,
    template::{Source, Values, header_fields},
    upstream::{Answer, SendError},
};

/// How a send ended, and what its client gets unless a lookup has something better.
pub struct SendResult {
    pub outcome: SendOutcome,
    pub reply: Reply,
}

impl From<SendError> for SendResult {
    fn from(error: SendError) -> Self {
        let (outcome, problem) = match error {
            SendError::NeverSent(cause) => (SendOutcome::NotApplied(cause.clone()), Problem::unreachable(&cause)),
            SendError::MaybeSent(cause) => (SendOutcome::Unknown(cause), messages::unrecorded()),
            SendError::Acknowledged(cause) => (SendOutcome::Acknowledged(cause), messages::unrecorded()),
        };
        Self { outcome, reply: Reply::Problem(problem) }
    }
}

/// How much of an answer is read. It is more than is stored, so that a large answer still gives its URL.
pub fn read_limit(config: &Config) -> usize {
    config.limits.stored_answer.0.max(16 << 20) + 1
}

pub fn classify(request: &GuardedRequest, answer: Answer) -> SendResult {
    let (plan, status) = (&request.plan.answer, answer.status);
    let parsed = ParsedAnswer { answer: &answer, json: answer.json() };
    let in_doubt = |cause| {
        if answer.is_acknowledgement() { SendOutcome::Acknowledged(cause) } else { SendOutcome::Unknown(cause) }
    };
    let failure = parsed.json.as_ref().filter(|_| request.request.is_graphql()).and_then(Failure::of);
    if let Some(failure) = failure.filter(|failure| answer.is_acknowledgement() || *failure == Failure::AfterWrite) {
        let cause = format!("the CMS answered {status} with GraphQL errors");
        // The rules are about one mutation's error. Of several, another may have written.
        let is_lone = request.request.graphql().is_ok_and(|graphql| graphql.selection.is_some());
        let outcome = match failure {
            Failure::AfterWrite => SendOutcome::Acknowledged(cause),
            Failure::Errors if is_lone && parsed.best_fit(&plan.not_applied).is_some() => {
                SendOutcome::NotApplied(cause)
            }
            Failure::Errors => SendOutcome::Unknown(cause),
        };
        return SendResult { outcome, reply: Reply::Live(answer.into()) };
    }
    let flaw = match parsed.is_created(plan) {
        _ if answer.is_acknowledgement() && parsed.is_cut_off() => Some("its JSON was cut off".to_owned()),
        true => parsed.check_confirm(request).err(),
        false => None,
    };
    if let Some(flaw) = flaw {
        // The client must not get this answer, since it would pass for a success.
        let outcome = in_doubt(format!("the CMS answered {status}, but {flaw}"));
        return SendResult { outcome, reply: Reply::Problem(messages::unrecorded()) };
    }
    let outcome = if parsed.is_created(plan) {
        parsed.created(request).map_or_else(in_doubt, SendOutcome::Created)
    } else if parsed.best_fit(&plan.not_applied).is_some() {
        SendOutcome::NotApplied(format!("the CMS answered {status}"))
    } else if let Some(code) = answer.fault() {
        SendOutcome::Unknown(format!("the CMS answered with the fault {code}"))
    } else if status == 200 && answer.is_html() {
        SendOutcome::Unknown("the CMS answered 200 with an HTML page".into())
    } else if plan.created.iter().flatten().any(|rule| rule.has_status(status)) {
        // The route says that with this status it is the fields that mean a success, and they do not.
        SendOutcome::Unknown(format!("the CMS answered {status}"))
    } else {
        in_doubt(format!("the CMS answered {status}"))
    };
    SendResult { outcome, reply: Reply::Live(answer.into()) }
}

struct ParsedAnswer<'a> {
    answer: &'a Answer,
    json: Option<Json>,
}

impl ParsedAnswer<'_> {
    /// The precision of the most precise rule that fits, if any fits.
    fn best_fit(&self, rules: &[AnswerRule]) -> Option<(bool, bool)> {
        let status = self.answer.status;
        rules.iter().filter(|rule| rule.fits(status, self.json.as_ref())).map(|rule| rule.precision(status)).max()
    }

    /// Where `not_applied` fits too, as for a 200 that says `"ok": false`, the more precise rule decides.
    fn is_created(&self, plan: &AnswerPlan) -> bool {
        let fit = match &plan.created {
            _ if self.answer.fault().is_some() => None,
            Some(rules) => self.best_fit(rules),
            // This is a login page, or a site whose API is not at this address.
            None if self.answer.status == 200 && self.answer.is_html() => None,
            None => self.best_fit(&[AnswerRule::of(Status::Class(2))]),
        };
        fit.is_some() && fit >= self.best_fit(&plan.not_applied)
    }

    /// Without a length or chunks, only the JSON shows whether the connection was dropped early.
    fn is_cut_off(&self) -> bool {
        let Answer { body, is_framed, rest, .. } = self.answer;
        let is_unfinished = || Json::looks_like_json(body) || Json::parse_after_noise(body) == Err(NoJson::CutOff);
        !is_framed && rest.is_none() && self.json.is_none() && is_unfinished()
    }

    fn check_confirm(&self, request: &GuardedRequest) -> Result<(), String> {
        for check in render_checks(&request.plan.answer.confirm, &request.values(request.as_sent())) {
            let json = self.json.as_ref().ok_or("not in JSON, so `confirm` cannot be checked")?;
            if let Some(failure) = check.failure(json) {
                return Err(format!("its {failure}"));
            }
        }
        Ok(())
    }

    fn created(&self, request: &GuardedRequest) -> Result<ResourceRef, String> {
        let (plan, answer) = (&request.plan.answer, self.answer);
        let values = (self, request.values(request.as_sent()));
        let url = plan.url.render(&values);
        if plan.requires_url && url.is_none() {
            return Err(format!("the CMS answered {} without {}", answer.status, plan.url));
        }
        let can_store_whole = answer.rest.is_none()
            && answer.body.len() <= request.config.limits.stored_answer.0
            && request.request.head.method != Method::HEAD;
        let stored = if can_store_whole { whole(answer) } else { summary(answer, url.as_deref()) };
        Ok(ResourceRef { id: plan.id.render(&values), url, answer: stored })
    }
}

impl Values for ParsedAnswer<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        match (source, &self.json) {
            (Source::Response(path), Some(json)) => json.fields(path),
            (Source::ResponseHeader(name), _) => header_fields(&self.answer.headers, name),
            _ => Vec::new(),
        }
    }
}

fn whole(answer: &Answer) -> StoredAnswer {
    let kept = answer.headers.iter().filter(|(name, _)| ![SET_COOKIE, CONTENT_LENGTH].contains(name));
    StoredAnswer { status: answer.status, headers: kept.map(StoredAnswer::header).collect(), body: answer.body.clone() }
}

fn summary(answer: &Answer, url: Option<&str>) -> StoredAnswer {
    let mut summary = StoredAnswer::of_url(answer.status, url);
    summary.headers.extend(answer.headers.iter().filter(|(name, _)| *name == LOCATION).map(StoredAnswer::header));
    summary
}
