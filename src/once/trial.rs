//! Puts a route's questions about one request to the CMS, without a store. `drill` and `learn` judge the results.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;

use super::{
    GuardedRequest, LookupClient, answer, identify,
    lookup::{LookupRequest, Picked},
    progress::Progress,
};
use crate::{
    config::{Action, Config},
    ledger::{KeyEnds, KeyMetadata, LookupResult, LookupSpec, Newest, Purpose, ResourceRef, SendOutcome, Timestamp},
    request::{Head, Request},
    route,
    upstream::{Answer, Upstream},
};

const BRIEFLY: Duration = Duration::from_secs(2);

pub struct Trial {
    pub request: GuardedRequest,
    lookups: LookupClient,
    /// What a claim of the request's key would store.
    metadata: KeyMetadata,
}

impl Trial {
    /// The error says why the gate would not guard `request`.
    pub fn new(config: &Arc<Config>, upstream: &Arc<Upstream>, request: Request) -> Result<Self, String> {
        let matched = route::by_request(config, &request).ok_or("no route matches it")?;
        let plan = match &matched.route.action {
            Action::Once(plan) => plan.clone(),
            Action::Batch(_) => return Err("it is a batch, and a sample must be one item".into()),
            _ => return Err(format!("its route `{}` has no `once`", matched.route.name)),
        };
        let identity = identify(&plan, &request, &matched.captures, &[0; 32]).map_err(|problem| problem.detail)?;
        let request = GuardedRequest::new(config.clone(), plan, matched.captures, request, identity);
        let lookups = LookupClient::new(Arc::new(ArcSwap::new(config.clone())), upstream.clone());
        Ok(Self { metadata: request.metadata(request.lookup().cloned()), request, lookups })
    }

    /// Asks what the gate asks before a first send: for the name, and where that may not do, for the highest id.
    pub async fn prepare(&mut self) {
        let request = &self.request;
        if request.plan.policy.before_create && request.lookup().is_some() {
            let metadata = request.metadata(request.lookup_before_create());
            self.lookups.ask(self.query(&metadata, &request.request.head), Purpose::BeforeCreate).await;
        }
        if request.lookup().is_some_and(|lookup| lookup.conclusive) {
            return;
        }
        let own_id = request.among_newest().and_then(|spec| spec.newest.as_ref()?.own_id.as_ref());
        let mark = match own_id {
            Some(_) => Some(String::new()),
            None => self.highest_id().await.found::<()>().ok(),
        };
        self.metadata = Progress::new(request).claim_metadata(request, mark.map(|id| (id, Timestamp::default())));
    }

    /// The id is empty if the collection is.
    pub async fn highest_id(&self) -> LookupResult<String> {
        let Some(spec) = self.request.among_newest() else { return LookupResult::Empty };
        let metadata = self.request.metadata(Some(spec.clone()));
        let (mark, _) = self.lookups.ask(self.query(&metadata, &self.request.request.head), Purpose::Mark).await;
        mark.and_then(|newest| LookupResult::Found(newest.id.unwrap_or_default()))
    }

    /// The request as the gate would send it.
    pub fn outgoing(&self) -> Request {
        let own_id = self.spec().and_then(|spec| spec.newest.as_ref()?.own_id.as_ref());
        own_id.and_then(|id| self.request.with_id(id)).unwrap_or_else(|| self.request.as_sent().clone())
    }

    pub fn classify(&self, answer: &Answer) -> SendOutcome {
        answer::classify(&self.request, answer.copy()).outcome
    }

    /// The lookup that would follow a lost answer.
    pub fn spec(&self) -> Option<&LookupSpec> {
        self.metadata.lookup.as_ref()
    }

    pub fn describe_lookup(&self) -> String {
        self.spec().and_then(|spec| self.request.describe(spec)).unwrap_or_default()
    }

    /// Whether the same request is a new write once this one has been answered.
    pub fn ends_when_answered(&self) -> bool {
        self.request.key_ends() == KeyEnds::Answered
    }

    /// What the lookup shows after a lost answer.
    pub async fn look_up(&self) -> LookupResult<ResourceRef> {
        self.look_up_as(&self.request.request.head).await
    }

    pub async fn look_up_as(&self, caller: &Head) -> LookupResult<ResourceRef> {
        let query = self.query(&self.metadata, caller);
        let result = match self.spec() {
            Some(spec @ LookupSpec { newest: Some(newest), .. }) => {
                match self.among_newest(query, spec, newest).await {
                    Ok(picked) => self.lookups.describe(query, &picked, Purpose::Recover).await,
                    Err(other) => other,
                }
            }
            _ => self.lookups.ask(query, Purpose::Recover).await.0,
        };
        self.unless_hidden(query, result).await
    }

    /// Asks until the lookup finds the resource, or for `patience`. Also returns how long it was not to be found.
    pub async fn wait_for_record(&self, patience: Duration) -> (LookupResult<ResourceRef>, Duration) {
        let started = Instant::now();
        loop {
            let waited = started.elapsed();
            let result = self.look_up().await;
            // Only a list that has yet to show the resource gets better with time.
            let is_lasting = matches!(result, LookupResult::Taken(_) | LookupResult::Unclear(_)) && waited >= BRIEFLY;
            if matches!(result, LookupResult::Found(_)) || is_lasting || waited >= patience {
                return (result, waited);
            }
            tokio::time::sleep((waited / 4).clamp(BRIEFLY / 20, BRIEFLY)).await;
        }
    }

    /// The result is `Empty` if the gate would take the resource for deleted.
    pub async fn recheck_as(&self, caller: &Head, id: &str) -> LookupResult<ResourceRef> {
        let query = LookupRequest { id: Some(id), ..self.query(&self.metadata, caller) };
        self.unless_hidden(query, self.lookups.ask(query, Purpose::Recheck).await.0).await
    }

    /// The path and query that `recheck` asks, if it asks by GET.
    pub fn recheck_target(&self, id: &str) -> Option<String> {
        let call = &self.request.plan.recheck.as_ref().filter(|query| query.get.body.is_none())?.get;
        call.target
            .render_target(&LookupRequest { id: Some(id), ..self.query(&self.metadata, &self.request.request.head) })
    }

    /// The same with `{id}` left in it.
    pub fn recheck_pattern(&self) -> Option<String> {
        const PLACEHOLDER: &str = "oncegate-id";
        self.recheck_target(PLACEHOLDER).map(|target| target.replace(PLACEHOLDER, "{id}"))
    }

    fn query<'a>(&'a self, metadata: &'a KeyMetadata, caller: &'a Head) -> LookupRequest<'a> {
        LookupRequest::new(&self.request.plan, self.request.key(), metadata, Some(caller))
    }

    async fn among_newest(
        &self,
        query: LookupRequest<'_>,
        spec: &LookupSpec,
        newest: &Newest,
    ) -> Result<Picked, LookupResult<ResourceRef>> {
        if let Some(id) = &newest.own_id {
            return self.lookups.by_own_id(query, spec, id).await.found();
        }
        let newer = self.lookups.list_newer(query, newest).await.found()?;
        let mut candidates = Vec::new();
        for (id, listed) in newer.resources {
            candidates.push(self.lookups.with_details(query, &id, listed).await.found()?);
        }
        Ok(Picked { body: newer.body, resource: spec.pick_newer(candidates).found()? })
    }

    async fn unless_hidden(
        &self,
        query: LookupRequest<'_>,
        result: LookupResult<ResourceRef>,
    ) -> LookupResult<ResourceRef> {
        if result == LookupResult::Empty { self.lookups.unless_hidden(query).await } else { result }
    }
}
