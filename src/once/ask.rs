//! Asks the CMS about one key: the lookup and the recheck.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method,
    header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL, HOST},
};

use super::{GuardedRequest, checks::checks, reading::buffer_limit};
use crate::{
    config::{LOOKUP_TIMEOUT, Lookup, LookupReply, Once, Recheck, SharedConfig},
    document::{Field, Json},
    ledger::{Key, KeyMetadata, LookupResult, LookupSpec, ResourceRef, StoredAnswer, host_name},
    request::{Credentials, Head, METHOD_OVERRIDES},
    telemetry::metrics,
    template::{Source, Values},
    upstream::{
        Answer, Outgoing, Upstream,
        headers::{FORWARDED_HOST, FORWARDED_PROTO},
    },
};

#[derive(Clone, Copy)]
pub struct LookupRequest<'a> {
    pub route: &'a str,
    pub once: &'a Once,
    pub key: Key,
    pub metadata: &'a KeyMetadata,
    /// The request whose credentials ask; `None` for the gate's own.
    pub viewer: Option<&'a Head>,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    BeforeCreate,
    Recover,
    /// The key is done, so the record with this id is ours even if it has been edited since.
    Show(Option<&'a str>),
}

impl GuardedRequest {
    /// A question with the caller's own credentials.
    pub(super) fn question<'a>(&'a self, metadata: &'a KeyMetadata) -> LookupRequest<'a> {
        LookupRequest {
            route: &self.route.name,
            once: self.once(),
            key: self.key(),
            metadata,
            viewer: Some(&self.request.head),
        }
    }
}

pub struct LookupClient {
    pub config: SharedConfig,
    pub upstream: Arc<Upstream>,
}

impl LookupClient {
    pub(super) async fn look_up(&self, question: LookupRequest<'_>, purpose: Purpose<'_>) -> LookupResult<ResourceRef> {
        let (Some(lookup), Some(probe)) = (&question.once.lookup, &question.metadata.lookup) else {
            return LookupResult::Unclear("this key has no lookup".into());
        };
        let mut sighting = self.list(question, lookup, &probe.get).await.and_then(|(body, records)| {
            pick(question, lookup, probe, records, purpose).and_then(|record| locate(question, lookup, &body, &record))
        });
        if sighting == LookupResult::Empty && matches!(purpose, Purpose::Recover) {
            for target in &probe.also_absent {
                if self.list(question, lookup, target).await != LookupResult::Empty {
                    sighting =
                        LookupResult::Unclear("the lookup found nothing, but another record may own the alias".into());
                    break;
                }
            }
        }
        let result = match sighting {
            LookupResult::Found(_) => "found",
            LookupResult::Empty => "absent",
            _ => "cannot_tell",
        };
        metrics::LOOKUPS.with_label_values(&[question.route, result]).inc();
        sighting
    }

    /// Whether the record with `id` is gone; `None` if the CMS does not say.
    pub(super) async fn is_gone(
        &self,
        question: LookupRequest<'_>,
        recheck: &Recheck,
        values: &(impl Values + Sync),
    ) -> Option<bool> {
        let values = (question, values);
        let answer = self.ask(question, &recheck.get.render_target(&values)?).await.ok()?;
        let json = answer.json()?;
        if recheck.gone_status.iter().any(|status| status.fits(answer.status)) {
            return Some(true);
        }
        (200..300).contains(&answer.status).then(|| fits_gone_if(recheck, &json, &values))
    }

    /// The body at `target` and the records in it, if there are any.
    async fn list(
        &self,
        question: LookupRequest<'_>,
        lookup: &Lookup,
        target: &str,
    ) -> LookupResult<(Json, Vec<Json>)> {
        let answer = match self.ask(question, target).await {
            Ok(answer) => answer,
            Err(cause) => return LookupResult::Unavailable(format!("the lookup failed: {cause}")),
        };
        match answer.status {
            500.. => return LookupResult::Unavailable(format!("the lookup was answered {}", answer.status)),
            status if answer.is_html() => {
                return LookupResult::Unclear(format!("the lookup was answered {status} with an HTML page"));
            }
            status if lookup.absent_status.iter().any(|absent| absent.fits(status)) => return LookupResult::Empty,
            200..300 => {}
            status => return LookupResult::Unclear(format!("the lookup was answered {status}")),
        }
        let Some(body) = answer.json() else { return LookupResult::Unclear("the lookup's answer is not JSON".into()) };
        let records = match records_in(&body, lookup) {
            Some(list) if list.is_list() => list.items(),
            Some(record) if record.is_object() => vec![record],
            _ => return LookupResult::Unclear("the lookup's answer has no list or record where `records` says".into()),
        };
        let total = lookup.total_header.as_ref().and_then(|name| answer.headers.get(name));
        match total {
            _ if !records.is_empty() => LookupResult::Found((body, records)),
            Some(total) if total != "0" => {
                LookupResult::Unclear("the CMS counts records that it does not show to these credentials".into())
            }
            _ => LookupResult::Empty,
        }
    }

    async fn ask(&self, question: LookupRequest<'_>, target: &str) -> Result<Answer, String> {
        let lookup = question.once.lookup.as_ref();
        let (target, mut headers) = match question.viewer {
            Some(head) => (with_credentials(target, head), headers_for_reading(head)),
            None => (target.to_owned(), lookup.map(|lookup| own_headers(lookup, question)).unwrap_or_default()),
        };
        let fixed = [(ACCEPT_ENCODING, "identity"), (CACHE_CONTROL, "no-cache"), (HOST, &question.metadata.host)];
        for (name, value) in fixed {
            if let Ok(value) = HeaderValue::from_str(value) {
                headers.insert(name, value);
            }
        }
        let KeyMetadata { host, scheme, .. } = question.metadata;
        // A CMS may choose the site by this header, which must then be the first request's too.
        if question.viewer.is_some_and(|head| !host_name(head.host()).eq_ignore_ascii_case(host_name(host))) {
            headers.remove(FORWARDED_HOST);
        }
        let defaults = [(ACCEPT, "application/json"), (FORWARDED_PROTO, scheme), (FORWARDED_HOST, host)];
        for (name, value) in defaults.into_iter().filter(|(_, value)| !value.is_empty()) {
            headers.extend(
                HeaderValue::from_str(value).ok().filter(|_| !headers.contains_key(&name)).map(|value| (name, value)),
            );
        }
        let spellings = question.viewer.map(|head| head.spellings.clone()).unwrap_or_default();
        let outgoing = Outgoing { method: Method::GET, target: target.into(), headers, spellings, body: Bytes::new() };
        let limit: Duration = lookup.map_or(LOOKUP_TIMEOUT, |lookup| lookup.timeout).0.min(self.upstream.timeout());
        let buffer = buffer_limit(&self.config.load());
        let answer = self.upstream.send(&outgoing, limit, buffer).await.map_err(|failure| failure.to_string())?;
        Ok(answer.decompressed(buffer))
    }
}

fn pick(
    question: LookupRequest,
    lookup: &Lookup,
    probe: &LookupSpec,
    mut records: Vec<Json>,
    purpose: Purpose,
) -> LookupResult {
    let id = |record: &Json| lookup.id.render(&(Found(record), question));
    match (purpose, &question.once.recheck) {
        // A record in the bin must not stand in the way of its successor.
        (Purpose::BeforeCreate, Some(recheck)) => records.retain(|record| !fits_gone_if(recheck, record, &question)),
        (Purpose::Show(Some(known)), _) if records.iter().all(|record| id(record).is_some()) => {
            let ours = probe.matching(records).into_iter().find(|record| id(record).as_deref() == Some(known));
            return ours.map_or_else(
                || LookupResult::Unclear("the lookup shows only other records".into()),
                LookupResult::Found,
            );
        }
        _ => {}
    }
    probe.read(records)
}

fn locate(question: LookupRequest, lookup: &Lookup, body: &Json, record: &Json) -> LookupResult<ResourceRef> {
    let values = (Found(record), question);
    let url = lookup.url.render(&values);
    let answer = match (lookup.reply, &url) {
        (LookupReply::Url, None) => {
            return LookupResult::Taken(format!("the CMS has the record, but without {}", lookup.url));
        }
        (LookupReply::Url, Some(url)) => StoredAnswer::of_url(201, Some(url)),
        (LookupReply::Record, _) => StoredAnswer::json(201, Bytes::copy_from_slice(record.bytes())),
        (LookupReply::Body, _) => StoredAnswer::json(201, with_only(record, body, lookup)),
    };
    LookupResult::Found(ResourceRef { url, id: lookup.id.render(&values), answer })
}

fn records_in(body: &Json, lookup: &Lookup) -> Option<Json> {
    lookup.records.as_ref().map_or(Some(body.clone()), |path| body.select(path).pop())
}

/// `body` with its list cut down to `record`, which makes it look like the answer to a create.
fn with_only(record: &Json, body: &Json, lookup: &Lookup) -> Bytes {
    let list = records_in(body, lookup).filter(Json::is_list);
    let (Some(span), bytes) = (list.map(|list| list.span_in(body.bytes())), body.bytes()) else {
        return body.bytes().clone();
    };
    [&bytes[..=span.start], record.bytes(), &bytes[span.end - 1..]].concat().into()
}

fn fits_gone_if(recheck: &Recheck, record: &Json, values: &impl Values) -> bool {
    let checks = checks(&recheck.gone_if, values);
    !checks.is_empty() && checks.len() == recheck.gone_if.len() && checks.iter().all(|check| check.passes(record))
}

/// The caller's headers, less those about its write. The rest may choose the site or the API's version.
fn headers_for_reading(head: &Head) -> HeaderMap {
    let is_about_the_write = |name: &str| {
        name.starts_with("content-")
            || name.starts_with("if-")
            || name.contains("idempotency")
            || ["accept", "digest", "prefer", "range"].contains(&name)
            || METHOD_OVERRIDES.contains(&&*name.replace('_', "-"))
    };
    let kept = head.headers.iter().filter(|(name, _)| !is_about_the_write(name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn with_credentials(target: &str, head: &Head) -> String {
    let encode = |bytes| form_urlencoded::byte_serialize(bytes).collect::<String>();
    Credentials::in_query(head).into_iter().fold(target.to_owned(), |target, (name, value)| {
        let name = encode(name);
        // A caller must not replace a parameter that the lookup sets itself.
        if target.split(['?', '&']).skip(1).any(|pair| pair.split('=').next() == Some(&name)) {
            return target;
        }
        format!("{target}{}{name}={}", if target.contains('?') { '&' } else { '?' }, encode(value))
    })
}

fn own_headers(lookup: &Lookup, question: LookupRequest) -> HeaderMap {
    let header = |(name, template): (&String, &crate::template::Template)| {
        let value =
            percent_encoding::utf8_percent_encode(&template.render(&question)?, percent_encoding::CONTROLS).to_string();
        Some((name.parse::<HeaderName>().ok()?, value.parse().ok()?))
    };
    lookup.headers.iter().filter_map(header).collect()
}

impl Values for LookupRequest<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        let text = match source {
            Source::Key => Some(self.key.to_string()),
            Source::Namespace => self.metadata.namespace.clone(),
            Source::Alias => (!self.metadata.stand_in).then(|| self.metadata.alias.clone()),
            Source::Host => Some(host_name(&self.metadata.host).to_lowercase()),
            _ => None,
        };
        text.into_iter().map(Field::Text).collect()
    }
}

struct Found<'a>(&'a Json);

impl Values for Found<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        if let Source::Found(path) = source { self.0.fields(path) } else { Vec::new() }
    }
}
