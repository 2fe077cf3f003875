//! Takes the events that are due and delivers them side by side. The store keeps the order within an entry.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::{self, JoinSet},
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::CancellationToken;

use super::{Inbox, delivery::Delivery};
use crate::{
    config::{Config, Deliver, UpstreamSettings, Url, WebhookPlan},
    inbox::EventId,
    store::Result,
    telemetry::metrics::timed_store,
    upstream::Upstream,
};

/// How often the worker looks for due events without being woken, such as those of a gate that has stopped.
const POLL: Duration = Duration::from_millis(250);
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(5);
const EXPIRY_BATCH: usize = 256;

struct Worker<'a> {
    inbox: &'a Inbox,
    draining: &'a CancellationToken,
    attempts: JoinSet<Option<Duration>>,
    /// The route and the event of each attempt.
    busy: HashMap<task::Id, (String, EventId)>,
    /// The handler of each route with a `deliver.url`. Cached, since making one reads the system's certificates.
    handlers: HashMap<String, (UpstreamSettings, Arc<Upstream>)>,
}

impl Inbox {
    /// Delivers until `draining` is cancelled, and returns once the attempts under way are recorded.
    pub async fn run(self: Arc<Self>, draining: CancellationToken) {
        let (attempts, busy, handlers) = Default::default();
        let worker = Worker { inbox: &self, draining: &draining, attempts, busy, handlers };
        tokio::join!(worker.run(), draining.run_until_cancelled(self.maintain()));
    }

    /// Store failures are counted and logged where they happen, and the next round tries again.
    async fn maintain(&self) {
        let mut stranded = BTreeSet::new();
        loop {
            let _ = self.warn_of_stranded(&mut stranded).await;
            let expired = timed_store("expire_inbox", self.store.expire_inbox(EXPIRY_BATCH)).await;
            let has_more = expired.is_ok_and(|count| count >= EXPIRY_BATCH as u64);
            sleep(if has_more { Duration::ZERO } else { MAINTENANCE_INTERVAL }).await;
        }
    }

    /// Warns once for each unconfigured route that has queued events. `stranded` remembers those routes.
    async fn warn_of_stranded(&self, stranded: &mut BTreeSet<String>) -> Result<()> {
        let config = self.config.load_full();
        let counts = timed_store("count", self.store.inbox_counts()).await?;
        let is_stranded = |name: &String| !webhook_routes(&config).any(|route| route.key_name == *name);
        let now_stranded: BTreeSet<_> = counts.queued_by_route.into_keys().filter(is_stranded).collect();
        for route in now_stranded.difference(stranded) {
            tracing::warn!(
                route,
                "events are queued for a webhook route that this gate does not have; bring it back, \
                 give its successor `renamed_from: {route}`, or use `oncegate inbox drop`"
            );
        }
        *stranded = now_stranded;
        Ok(())
    }
}

impl Worker<'_> {
    async fn run(mut self) {
        let mut next_poll = Instant::now();
        while !self.draining.is_cancelled() {
            if next_poll <= Instant::now() {
                next_poll = Instant::now() + POLL;
            }
            let config = self.inbox.config.load_full();
            for route in webhook_routes(&config) {
                let _ = self.begin_attempts(&config, route).await;
            }
            let mut ended = tokio::select! {
                Some(ended) = self.attempts.join_next_with_id() => Some(ended),
                () = self.inbox.wake.notified() => None,
                () = sleep_until(next_poll) => None,
                () = self.draining.cancelled() => None,
            };
            while let Some(attempt) = ended.take().or_else(|| self.attempts.try_join_next_with_id()) {
                let (id, due_in) = attempt.unwrap_or_else(|error| (error.id(), None));
                self.busy.remove(&id);
                next_poll = next_poll.min(Instant::now() + due_in.unwrap_or(POLL));
            }
        }
        while self.attempts.join_next().await.is_some() {}
    }

    async fn begin_attempts(&mut self, config: &Config, route: &Arc<WebhookPlan>) -> Result<()> {
        let (name, deliver, store) = (route.key_name.as_str(), &route.deliver, &self.inbox.store);
        let busy: Vec<_> = self.busy.values().filter(|(route, _)| route == name).map(|(_, event)| *event).collect();
        let capacity = deliver.concurrency.get().saturating_sub(busy.len());
        if capacity == 0 || !store.holds_lease(store.lease_id()) {
            return Ok(());
        }
        for event in timed_store("take_due", store.take_due(name, capacity, &busy)).await? {
            let busy_with = (name.to_owned(), event.id);
            let attempt = Delivery {
                event,
                route: route.clone(),
                handler: self.handler(name, deliver),
                timeout: deliver.timeout.unwrap_or(config.upstream.timeout).0,
                store: store.clone(),
                draining: self.draining.clone(),
            };
            self.busy.insert(self.attempts.spawn(attempt.run()).id(), busy_with);
        }
        Ok(())
    }

    fn handler(&mut self, route: &str, deliver: &Deliver) -> Arc<Upstream> {
        let Some(url) = &deliver.url else { return self.inbox.upstream.clone() };
        // Errors quote the URL, and its query may hold a token.
        let origin = UpstreamSettings::of(Url { target: None, ..url.clone() });
        let settings =
            UpstreamSettings { host: Some(url.authority.clone()), ca_file: deliver.ca_file.clone(), ..origin };
        if let Some((cached, handler)) = self.handlers.get(route)
            && *cached == settings
        {
            return handler.clone();
        }
        let handler = Arc::new(Upstream::new(&settings));
        self.handlers.insert(route.to_owned(), (settings, handler.clone()));
        handler
    }
}

fn webhook_routes(config: &Config) -> impl Iterator<Item = &Arc<WebhookPlan>> {
    config.routes.iter().filter_map(|route| route.webhook())
}
