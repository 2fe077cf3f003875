//! What the CMS's answer to a write says about its key.

use std::sync::LazyLock;

use http::{
    Method,
    header::{CONTENT_LENGTH, LOCATION, SET_COOKIE},
};

use super::{GuardedRequest, checks::checks};
use crate::{
    config::{AnswerRule, Config, Once, Status},
    document::{Field, Json},
    ledger::{ResourceRef, SendOutcome, StoredAnswer},
    request::Request,
    template::{Source, Template, Values, header_fields},
    upstream::Answer,
};

static DEFAULT_URL: LazyLock<Template> =
    LazyLock::new(|| Template::built_in("{response.url|response.link|response.header.location}"));

/// How much of an answer is read. It is more than is stored, so that a large answer still gives its URL.
pub fn buffer_limit(config: &Config) -> usize {
    config.limits.stored_answer.0.max(16 << 20) + 1
}

pub fn ending(job: &GuardedRequest, request: &Request, answer: &Answer) -> SendOutcome {
    let (once, status) = (job.once(), answer.status);
    let view = View::of(answer);
    if !view.is_created(once) {
        return match status {
            _ if view.fit(&once.not_applied).is_some() => SendOutcome::NotApplied(format!("the CMS answered {status}")),
            200 if answer.is_html() => SendOutcome::Unknown("the CMS answered 200 with an HTML page".into()),
            _ => SendOutcome::Unknown(format!("the CMS answered {status}")),
        };
    }
    if let Some(flaw) = view.flaw(job, request) {
        return SendOutcome::Unknown(format!("the CMS answered {status}, but {flaw}"));
    }
    let values = (&view, job.values(request));
    let url = once.url.as_ref().unwrap_or(&DEFAULT_URL).render(&values);
    if let (Some(template), None) = (&once.url, &url) {
        return SendOutcome::Unknown(format!("the CMS answered {status} without {template}"));
    }
    let is_whole = answer.rest.is_none()
        && answer.body.len() <= job.config.limits.stored_answer.0
        && request.head.method != Method::HEAD;
    let stored = if is_whole { stored(answer) } else { summary(answer, url.as_deref()) };
    SendOutcome::Created(ResourceRef { id: once.id.render(&values), url, answer: stored })
}

/// An answer that is cut off or not whole would pass for a success.
pub fn may_be_shown(job: &GuardedRequest, request: &Request, answer: &Answer) -> bool {
    let view = View::of(answer);
    !view.is_created(job.once()) || view.flaw(job, request).is_none()
}

struct View<'a> {
    answer: &'a Answer,
    json: Option<Json>,
}

impl<'a> View<'a> {
    fn of(answer: &'a Answer) -> Self {
        Self { answer, json: Json::parse_after_noise(&answer.body).filter(|_| answer.rest.is_none()) }
    }

    /// The precision of the best of `rules` that fits, if any does.
    fn fit(&self, rules: &[AnswerRule]) -> Option<(bool, bool)> {
        let status = self.answer.status;
        rules.iter().filter(|rule| rule.fits(status, self.json.as_ref())).map(|rule| rule.precision(status)).max()
    }

    /// Where `not_applied` fits too, as for a 200 that says `"ok": false`, the more precise rule decides.
    fn is_created(&self, once: &Once) -> bool {
        let fit = match (&once.created, self.answer.status) {
            (Some(rules), _) => self.fit(rules),
            // A login page, or a site whose API is not at this address.
            (None, 200) if self.answer.is_html() => None,
            (None, _) => self.fit(&[AnswerRule::of(Status::Class(2))]),
        };
        fit.is_some() && fit >= self.fit(&once.not_applied)
    }

    fn flaw(&self, job: &GuardedRequest, request: &Request) -> Option<String> {
        let Answer { body, is_framed, rest, .. } = self.answer;
        if !is_framed && rest.is_none() && self.json.is_none() && Json::is_suggested_by(body) {
            return Some("its JSON was cut off".into());
        }
        let confirm = checks(&job.once().confirm, &job.values(request));
        match &self.json {
            Some(json) => confirm.iter().find_map(|check| check.failure(json)).map(|failure| format!("its {failure}")),
            None => (!confirm.is_empty()).then(|| "not in JSON, so `confirm` cannot be checked".into()),
        }
    }
}

impl Values for View<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        match (source, &self.json) {
            (Source::Response(path), Some(json)) => json.fields(path),
            (Source::ResponseHeader(name), _) => header_fields(&self.answer.headers, name),
            _ => Vec::new(),
        }
    }
}

fn stored(answer: &Answer) -> StoredAnswer {
    let kept = answer.headers.iter().filter(|(name, _)| ![SET_COOKIE, CONTENT_LENGTH].contains(name));
    StoredAnswer { status: answer.status, headers: kept.map(StoredAnswer::header).collect(), body: answer.body.clone() }
}

fn summary(answer: &Answer, url: Option<&str>) -> StoredAnswer {
    let mut summary = StoredAnswer::of_url(answer.status, url);
    summary.headers.extend(answer.headers.iter().filter(|(name, _)| *name == LOCATION).map(StoredAnswer::header));
    summary
}
