//! `mode: observe`: requests stream through as ever, while a copy tells what the gate would have done.
//!
//! The keys seen are kept in memory. Stored, they would be claims that nothing enforced.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use super::{Permit, report};
use crate::{
    config::{Config, OnMissingKey},
    ledger::Key,
    once::identify,
    problem::Code,
    request::{Head, Request},
    route,
    telemetry::metrics,
};

/// The gate remembers at least this many keys, and at most twice as many.
const GENERATION: usize = 100_000;

#[derive(Default)]
pub struct Observer(Mutex<Seen>);

/// Each key with the end of its retention.
#[derive(Default)]
struct Seen {
    newer: HashMap<Key, Option<Instant>>,
    older: HashMap<Key, Option<Instant>>,
}

/// One request on its way through.
pub struct Watch {
    config: Arc<Config>,
    /// Taken when the request is judged.
    head: Option<Head>,
    /// `None` once it is too large to copy.
    body: Option<Vec<u8>>,
    permit: Permit,
    /// The key, if this request was the first with it.
    claimed: Option<Key>,
}

impl Watch {
    pub fn new(config: Arc<Config>, head: Head, permit: Permit) -> Self {
        Self { config, head: Some(head), body: Some(Vec::new()), permit, claimed: None }
    }

    pub fn copy(&mut self, chunk: &[u8]) {
        let limits = &self.config.limits;
        match &mut self.body {
            Some(body)
                if body.len() + chunk.len() <= limits.body.0
                    && self.permit.memory.try_grow(chunk.len(), limits).is_ok() =>
            {
                body.extend_from_slice(chunk);
            }
            _ => self.body = None,
        }
    }
}

impl Observer {
    /// Counts a request whose body has passed.
    pub fn judge(&self, watch: &mut Watch) {
        let (Some(head), config) = (watch.head.take(), &watch.config) else { return };
        let (matched, request) = match watch.body.take() {
            Some(body) => {
                let request = Request::new(head, body.into(), config.limits.body);
                (route::by_request(config, &request), Some(request))
            }
            None => (route::of_oversized(config, &head), None),
        };
        let Some((matched, once)) = matched.as_ref().and_then(|matched| Some((matched, matched.route.once()?))) else {
            return;
        };
        let route = matched.route.name.as_str();
        report::unguarded(route, "observe");

        // No caller is stored or compared here, so any secret will do.
        let verdict = match request.map(|request| identify(once, &request, &matched.captures, &[0; 32])) {
            Some(Ok(identity))
                if self.seen().insert(identity.key, once.retention.0.map(|span| Instant::now() + span)) =>
            {
                watch.claimed = Some(identity.key);
                "first"
            }
            Some(Ok(identity)) => {
                tracing::warn!(route, key = %identity.key, alias = identity.alias, "a duplicate went through, which enforce mode would have stopped");
                "duplicate"
            }
            Some(Err(problem)) if problem.code == Code::KeyMissing && once.key.on_missing == OnMissingKey::Pass => {
                return;
            }
            refusal => {
                let code = refusal.and_then(Result::err).map_or(Code::BodyTooLarge, |problem| problem.code).name();
                tracing::warn!(route, code, "a request went through, which enforce mode would have refused");
                "refused"
            }
        };
        metrics::OBSERVED.with_label_values(&[route, verdict]).inc();
    }

    /// The CMS refused the request, so its repeat is no duplicate.
    pub fn forget(&self, watch: &Watch) {
        if let Some(key) = watch.claimed {
            let mut seen = self.seen();
            seen.newer.remove(&key);
            seen.older.remove(&key);
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seen {
    /// Says whether the key is new.
    fn insert(&mut self, key: Key, until: Option<Instant>) -> bool {
        let known = self.newer.get(&key).or_else(|| self.older.get(&key));
        if known.is_some_and(|until| until.is_none_or(|until| until > Instant::now())) {
            return false;
        }
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, until);
        true
    }
}
