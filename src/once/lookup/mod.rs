//! Asks the CMS about one key, and reads what its answer shows.

mod adopted;
pub(super) mod cache;
pub(super) mod checks;
mod created;
mod made_up;
mod newest;
mod outgoing;
mod read;
mod reply;
pub(super) mod spec;
mod throttle;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use cache::BusterIsHarmless;
pub use created::CreatedResource;
pub use made_up::MadeUpLookup;
pub(super) use read::{FoundValues, id_of};
use read::{is_gone, pick, read};
use throttle::Throttle;

use super::answer::read_limit;
use crate::{
    config::{Call, OncePlan, Query, SeesAll, SharedConfig, Written},
    document::{Field, Json},
    ledger::{Drift, Key, KeyMetadata, KeyRecord, LookupResult, Newest, Purpose, ResourceRef, StoredAnswer, host_name},
    request::Head,
    telemetry::traces::Span,
    template::{Source, Values},
    upstream::{Answer, Upstream},
};

/// More resources than this under one name are unclear whatever their details.
const MOST_DETAILS: usize = 4;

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
    /// Any `credentials` are an operator's, and not a caller's with its headers and its view.
    pub is_lent: bool,
    pub page: Option<Page>,
    /// Keeps the longest time that one request took, for a lookup that makes many.
    pub slowest: Option<&'a Mutex<Duration>>,
}

#[derive(Clone, Copy)]
pub struct Page {
    number: usize,
    offset: usize,
}

/// A body, and the resources in it. There is at least one, unless it is a page.
#[derive(PartialEq)]
struct Listing {
    body: Json,
    resources: Vec<Json>,
    /// How many resources all pages have, if the CMS says.
    total: Option<usize>,
}

/// A key's resource, and the body of the answer that showed it.
pub struct Picked {
    pub body: Json,
    pub resource: Json,
}

impl<'a> LookupRequest<'a> {
    pub fn about(plan: &'a OncePlan, key: Key, record: &'a KeyRecord, credentials: Option<&'a Head>) -> Self {
        let id = record.done().and_then(|done| done.id.as_deref());
        Self { id, ..Self::new(plan, key, &record.metadata, credentials) }
    }

    pub fn new(plan: &'a OncePlan, key: Key, metadata: &'a KeyMetadata, credentials: Option<&'a Head>) -> Self {
        Self { plan, key, metadata, id: None, created: None, credentials, is_lent: false, page: None, slowest: None }
    }

    /// The method and target of the key's lookup, or of its first page, for people to read.
    pub fn describe_lookup(&self) -> Option<String> {
        let (lookup, spec) = self.plan.lookup.as_ref().zip(self.metadata.lookup.as_ref())?;
        match &spec.newest {
            Some(Newest { own_id: Some(id), .. }) => {
                LookupRequest { id: Some(id), ..*self }.describe(&lookup.details.as_ref()?.get)
            }
            Some(_) => {
                Self { page: Some(Page { number: 1, offset: 0 }), ..*self }.describe(&lookup.newest.as_ref()?.get)
            }
            None if spec.get.is_empty() => self.describe(&lookup.query.get),
            None => Some(format!("GET {}", spec.get)),
        }
    }

    pub fn describe(&self, call: &Call) -> Option<String> {
        Some(format!("{} {}", call.method(), call.target.render_target(self)?))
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
            Purpose::Mark => return (Box::pin(self.mark(request)).await, Drift::Unchanged),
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
        if let Some(newest) = &spec.newest {
            return Box::pin(self.find_by_id(request, lookup, (spec, newest), purpose)).await;
        }
        let search = async {
            let stored = Some(spec.get.as_str()).filter(|target| !target.is_empty());
            let Listing { body, mut resources, .. } =
                self.run(request, purpose, &lookup.query, stored).await.found()?;
            let named = resources.iter_mut().filter(|resource| lookup.details.is_some() && spec.is_match(*resource));
            for resource in named.take(MOST_DETAILS) {
                let Some(id) = id_of(request, resource) else { continue };
                *resource = Box::pin(self.with_details(request, &id, resource.clone())).await.found()?;
            }
            let resource = pick(request, lookup, spec, resources, purpose).found()?;
            Ok(self.describe(request, &Picked { body, resource }, purpose).await)
        };
        let result = search.await.unwrap_or_else(|other| other);
        if result == LookupResult::Empty && purpose == Purpose::Recover {
            // The targets were stored with the key, and their answers have the lookup's shape.
            for target in &spec.also_absent {
                if self.run(request, purpose, &lookup.query, Some(target)).await != LookupResult::Empty {
                    return LookupResult::Unclear(
                        "the lookup found nothing, but another record may own the alias".into(),
                    );
                }
            }
        }
        result
    }

    /// What an empty result is worth: it stays `Empty` unless the route can tell that some resources are hidden.
    pub(super) async fn unless_hidden(&self, request: LookupRequest<'_>) -> LookupResult<ResourceRef> {
        let Some(SeesAll { get, field, matches }) = request.plan.lookup.as_ref().and_then(|it| it.sees_all.as_ref())
        else {
            return LookupResult::Empty;
        };
        self.run(request, Purpose::LookUpDone, &Query::plain(get.clone()), None).await.and_then(|rights| {
            let shown = field.render(&request).and_then(|path| rights.body.fields(&path.parse().ok()?).pop());
            if shown.as_ref().and_then(Field::text).is_some_and(|text| matches.matches(text)) {
                return LookupResult::Empty;
            }
            LookupResult::Unclear("the lookup found nothing, but these credentials do not see every record".into())
        })
    }

    async fn recheck(&self, request: LookupRequest<'_>) -> LookupResult<Json> {
        let Some(query) = &request.plan.recheck else {
            return LookupResult::Unclear("the route has no recheck".into());
        };
        // The request's values are kept with its lookup. A default in their place might ask for another resource.
        let is_kept_by_lookup = |source: &Source| matches!(source, Source::Query(_) | Source::Graphql(_));
        if request.metadata.lookup.is_none() && query.get.sources().any(is_kept_by_lookup) {
            return LookupResult::Unclear("a value for the recheck is missing".into());
        }
        self.ask_by_id(request, Purpose::Recheck, query, None).await
    }

    async fn ask_address(&self, request: LookupRequest<'_>) -> LookupResult<Json> {
        let Some(created @ CreatedResource { address: Some(target), .. }) = request.created else {
            return LookupResult::Unclear("the CMS gave no address for the record".into());
        };
        match self.ask_by_id(request, Purpose::Address, &request.plan.by_address, Some(target)).await {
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
        target: Option<&str>,
    ) -> LookupResult<Json> {
        self.run(request, purpose, query, target).await.and_then(|Listing { body, .. }| {
            if is_gone(query, &body, &request) { LookupResult::Empty } else { LookupResult::Found(body) }
        })
    }

    async fn fetch(&self, request: LookupRequest<'_>, target: &str, body: Option<Written>) -> Result<Answer, String> {
        let (config, timeout) = (self.config.load_full(), self.timeout(request.plan));
        let turn = tokio::time::timeout(timeout, self.throttle.turn(config.limits.lookups)).await;
        let turn = turn.map_err(|_| "too many lookups are under way (`limits.lookups`)")?;
        let turn = turn.ok_or("the CMS has not been answering")?;
        let limit = read_limit(&config);
        let started = Instant::now();
        let mut outgoing = outgoing::build(request, target, body);
        let span = Span::client("lookup", &mut outgoing)
            .with("oncegate.route", &request.plan.name)
            .with("oncegate.key", request.key);
        let sent = self.upstream.query(&outgoing, timeout, limit).await;
        span.set_result(sent.as_ref());
        if let Some(mut slowest) = request.slowest.map(crate::locked) {
            *slowest = started.elapsed().max(*slowest);
        }
        turn.end(sent.as_ref().is_ok_and(|answer| !matches!(answer.status, 502..=504)));
        sent.map(|answer| answer.decompressed(limit)).map_err(|error| error.to_string())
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
            Source::Uuid => Some(self.key.to_uuid()),
            Source::Path(name) => captures.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone()),
            Source::Page => self.page.map(|page| page.number.to_string()),
            Source::Offset => self.page.map(|page| page.offset.to_string()),
            _ => {
                let name = source.to_string();
                let credential =
                    self.credentials.and_then(|head| head.body_credentials.iter().find(|(own, _)| *own == name));
                credential.map(|(_, value)| value).or_else(|| self.metadata.lookup.as_ref()?.values.get(&name)).cloned()
            }
        };
        text.into_iter().map(Field::Text).collect()
    }
}
