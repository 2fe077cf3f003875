//! Asks the CMS about one key, and reads what its answer shows.

mod cache;
mod created;
mod outgoing;
pub(super) mod spec;
mod throttle;
mod trial;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use cache::BusterIsHarmless;
pub use created::CreatedResource;
use throttle::Throttle;

use super::answer::read_limit;
use crate::{
    config::{AnswerShape, LookupPlan, LookupReply, OncePlan, Query, SharedConfig},
    document::{Field, FieldPath, Json},
    ledger::{
        Drift, Key, KeyMetadata, KeyRecord, LookupResult, LookupSpec, Purpose, Resource, ResourceRef, StoredAnswer,
        host_name,
    },
    request::Head,
    template::{Source, Values},
    upstream::{Answer, Upstream},
};

/// A list of this length may have a further page.
const SMALLEST_PAGE: usize = 10;

pub struct LookupClient {
    config: SharedConfig,
    upstream: Arc<Upstream>,
    buster_is_harmless: BusterIsHarmless,
    throttle: Throttle,
}

#[derive(Clone, Copy)]
pub struct LookupRequest<'a> {
    pub plan: &'a OncePlan,
    pub key: Key,
    pub metadata: &'a KeyMetadata,
    /// The resource's id, once the key is done.
    pub id: Option<&'a str>,
    /// What a query by id or by address compares its answer with.
    pub created: Option<&'a CreatedResource>,
    /// The request whose credentials are used; `None` for the gate's own.
    pub credentials: Option<&'a Head>,
}

/// A body, and the resources in it. There is at least one.
#[derive(PartialEq)]
struct Listing {
    body: Json,
    resources: Vec<Json>,
}

impl<'a> LookupRequest<'a> {
    pub fn about(plan: &'a OncePlan, key: Key, record: &'a KeyRecord, credentials: Option<&'a Head>) -> Self {
        let id = record.done().and_then(|done| done.id.as_deref());
        Self { plan, key, metadata: &record.metadata, id, created: None, credentials }
    }
}

impl LookupClient {
    pub fn new(config: SharedConfig, upstream: Arc<Upstream>) -> Self {
        Self { config, upstream, buster_is_harmless: BusterIsHarmless::default(), throttle: Throttle::default() }
    }

    pub(super) async fn ask(&self, request: LookupRequest<'_>, purpose: Purpose) -> (LookupResult<ResourceRef>, Drift) {
        let body = match purpose {
            Purpose::Recheck => self.recheck(request).await,
            Purpose::Address => self.ask_address(request).await,
            _ => return (self.look_up(request, purpose).await, Drift::Unchanged),
        };
        let mut drift = Drift::Unchanged;
        let result = body.and_then(|body| {
            drift = request.created.map(|created| created.drift(&body, request.id)).unwrap_or_default();
            let answer = StoredAnswer::of_url(200, None);
            LookupResult::Found(ResourceRef { url: None, id: request.id.map(str::to_owned), answer })
        });
        (result, drift)
    }

    pub(super) fn timeout(&self, plan: &OncePlan) -> Duration {
        plan.query_timeout.min(self.upstream.timeout())
    }

    async fn look_up(&self, request: LookupRequest<'_>, purpose: Purpose) -> LookupResult<ResourceRef> {
        let (Some(lookup), Some(spec)) = (&request.plan.lookup, &request.metadata.lookup) else {
            return LookupResult::Unclear("this key has no lookup".into());
        };
        let result =
            self.run(request, purpose, &lookup.query, &spec.get).await.and_then(|Listing { body, resources }| {
                pick(request, lookup, spec, resources, purpose)
                    .and_then(|found| describe(request, lookup, &body, &found))
            });
        if result == LookupResult::Empty && purpose == Purpose::Recover {
            // The targets were stored with the key, and their answers have the lookup's shape.
            for target in &spec.also_absent {
                if self.run(request, purpose, &lookup.query, target).await != LookupResult::Empty {
                    return LookupResult::Unclear(
                        "the lookup found nothing, but another record may own the alias".into(),
                    );
                }
            }
        }
        result
    }

    async fn recheck(&self, request: LookupRequest<'_>) -> LookupResult<Json> {
        let Some(query) = &request.plan.recheck else {
            return LookupResult::Unclear("the route has no recheck".into());
        };
        let Some(target) = query.get.render_target(&request) else {
            return LookupResult::Unclear("a value for the recheck is missing".into());
        };
        self.ask_by_id(request, Purpose::Recheck, query, &target).await
    }

    async fn ask_address(&self, request: LookupRequest<'_>) -> LookupResult<Json> {
        let Some(created @ CreatedResource { address: Some(target), .. }) = request.created else {
            return LookupResult::Unclear("the CMS gave no address for the record".into());
        };
        match self.ask_by_id(request, Purpose::Address, &request.plan.by_address, target).await {
            LookupResult::Empty if !created.address_has_id(request.id) => {
                LookupResult::Unclear("the record's address may be one that only shows it once it is published".into())
            }
            result => result,
        }
    }

    /// The result is `Empty` if the resource is gone.
    async fn ask_by_id(
        &self,
        request: LookupRequest<'_>,
        purpose: Purpose,
        query: &Query,
        target: &str,
    ) -> LookupResult<Json> {
        self.run(request, purpose, query, target).await.and_then(|Listing { body, .. }| {
            if is_gone(query, &body, &request) { LookupResult::Empty } else { LookupResult::Found(body) }
        })
    }

    async fn fetch(&self, request: LookupRequest<'_>, target: &str) -> Result<Answer, String> {
        let (config, timeout) = (self.config.load_full(), self.timeout(request.plan));
        let turn = tokio::time::timeout(timeout, self.throttle.turn(config.limits.lookups)).await;
        let turn = turn.map_err(|_| "too many lookups are under way (`limits.lookups`)")?;
        let turn = turn.ok_or("the CMS has not been answering")?;
        let limit = read_limit(&config);
        let sent = self.upstream.query(&outgoing::build(request, target), timeout, limit).await;
        turn.end(sent.as_ref().is_ok_and(|answer| !matches!(answer.status, 502..=504)));
        sent.map(|answer| answer.decompressed(limit)).map_err(|error| error.to_string())
    }
}

fn read(query: &Query, answer: &Answer) -> LookupResult<Listing> {
    let (status, body) = (answer.status, answer.json());
    if status >= 500 {
        return LookupResult::Unavailable(format!("the lookup was answered {status}"));
    }
    if answer.is_html() {
        return LookupResult::Unclear(format!("the lookup was answered {status} with an HTML page"));
    }
    // Only the CMS's API can say that an id is gone. A 404 that is not JSON may come from a proxy in front of it.
    let may_mean_absent = body.is_some() || !matches!(query.shape, AnswerShape::ById);
    if may_mean_absent && query.absent_status.iter().any(|absent| absent.fits(status)) {
        return LookupResult::Empty;
    }
    if !(200..300).contains(&status) {
        return LookupResult::Unclear(format!("the lookup was answered {status}"));
    }
    let Some(body) = body else { return LookupResult::Unclear("the lookup's answer is not JSON".into()) };
    let AnswerShape::List { total_header, .. } = &query.shape else {
        return LookupResult::Found(Listing { resources: vec![body.clone()], body });
    };
    let resources = match list_in(&body, query) {
        Some(list) if list.is_list() => list.items(),
        Some(resource) if resource.is_object() => vec![resource],
        _ => return LookupResult::Unclear("the lookup's answer has no list or record where `records` says".into()),
    };
    if !resources.is_empty() {
        return LookupResult::Found(Listing { body, resources });
    }
    let total = total_header.as_ref().and_then(|name| answer.headers.get(name));
    if total.is_some_and(|total| total != "0") {
        return LookupResult::Unclear("the CMS counts records that it does not show to these credentials".into());
    }
    LookupResult::Empty
}

fn pick(
    request: LookupRequest,
    lookup: &LookupPlan,
    spec: &LookupSpec,
    mut resources: Vec<Json>,
    purpose: Purpose,
) -> LookupResult<Json> {
    let id_of = |resource: &Json| lookup.id.render(&(FoundValues(resource), request));
    let listed = resources.len();
    resources.retain(|resource| id_of(resource).is_none_or(|id| !spec.except_ids.contains(&id)));
    if resources.is_empty() && listed >= SMALLEST_PAGE {
        return LookupResult::Unclear("the lookup shows a whole page of this key's earlier records".into());
    }
    if purpose != Purpose::Recover {
        // A resource in the trash must not stand in the way of its successor.
        resources.retain(|resource| !is_gone(&lookup.query, resource, &request));
    }
    if resources.is_empty() {
        return LookupResult::Empty;
    }
    // Once the key is done, the resource with its id is ours even if it has been edited and no longer verifies.
    if request.id.is_some() && resources.iter().all(|resource| id_of(resource).is_some()) {
        let is_ours = |resource: &Json| spec.is_match(resource) && id_of(resource).as_deref() == request.id;
        return match resources.into_iter().find(is_ours) {
            Some(resource) => LookupResult::Found(resource),
            None => LookupResult::Unclear("the lookup shows only other records".into()),
        };
    }
    if purpose == Purpose::BeforeCreate { spec.pick_existing(resources) } else { spec.pick(resources) }
}

fn describe(request: LookupRequest, lookup: &LookupPlan, body: &Json, resource: &Json) -> LookupResult<ResourceRef> {
    let values = (FoundValues(resource), request);
    let url = lookup.url.render(&values);
    let answer = match (lookup.reply, &url) {
        (LookupReply::Url, None) => {
            return LookupResult::Taken(format!("the CMS has the record, but without {}", lookup.url));
        }
        (LookupReply::Url, Some(url)) => StoredAnswer::of_url(201, Some(url)),
        (LookupReply::Record, _) => StoredAnswer::json(201, Bytes::copy_from_slice(resource.bytes())),
        (LookupReply::Body, _) => StoredAnswer::json(201, body_with_only(resource, body, &lookup.query)),
    };
    let answer = answer.located_at(url.as_deref());
    LookupResult::Found(ResourceRef { url, id: lookup.id.render(&values), answer })
}

fn list_in(body: &Json, query: &Query) -> Option<Json> {
    match &query.shape {
        AnswerShape::List { at: Some(path), .. } => body.select(path).pop(),
        _ => Some(body.clone()),
    }
}

/// `body` with its list cut down to `resource`, which makes it look like the answer to a create.
fn body_with_only(resource: &Json, body: &Json, query: &Query) -> Bytes {
    let Some(list) = list_in(body, query).filter(Json::is_list) else { return body.bytes().clone() };
    let (span, bytes) = (list.span_in(body.bytes()), body.bytes());
    [&bytes[..=span.start], resource.bytes(), &bytes[span.end - 1..]].concat().into()
}

fn is_gone(query: &Query, resource: &Json, values: &impl Values) -> bool {
    let checks = spec::render_checks(&query.gone_if, values);
    !checks.is_empty() && checks.len() == query.gone_if.len() && checks.iter().all(|check| check.passes(resource))
}

impl Resource for Json {
    fn fields(&self, path: &FieldPath) -> Vec<Field> {
        Json::fields(self, path)
    }
}

impl Values for LookupRequest<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        let KeyMetadata { namespace, alias, stand_in, host, captures, .. } = self.metadata;
        let text = match source {
            Source::Key => Some(self.key.to_string()),
            Source::Namespace => namespace.clone(),
            Source::Alias if !stand_in => Some(alias.clone()),
            Source::Host => Some(host_name(host).to_lowercase()),
            Source::Id => self.id.map(str::to_owned),
            Source::Path(name) => captures.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone()),
            _ => None,
        };
        text.into_iter().map(Field::Text).collect()
    }
}

/// Supplies `{found.FIELD}`.
struct FoundValues<'a>(&'a Json);

impl Values for FoundValues<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        if let Source::Found(path) = source { self.0.fields(path) } else { Vec::new() }
    }
}
