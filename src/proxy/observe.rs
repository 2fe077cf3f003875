//! `mode: observe`: requests stream through unchanged, while a copy shows what the gate would have done.
//!
//! The keys are kept in memory only. In the store they would be claims that nothing had enforced.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use super::{offload::Executor, report};
use crate::{
    config::{Config, OnMissingKey},
    ledger::Key,
    limits::Permit,
    once::{Identity, identify},
    problem::Code,
    request::{Head, Request},
    route::{self, Matched},
    telemetry::metrics,
};

/// The gate remembers at least this many keys, and at most twice as many.
const GENERATION_SIZE: usize = 100_000;

#[derive(Default)]
pub struct Observer(Mutex<SeenKeys>);

/// Two generations of keys, each key with the end of its retention.
#[derive(Default)]
struct SeenKeys {
    newer: HashMap<Key, Option<Instant>>,
    older: HashMap<Key, Option<Instant>>,
}

/// The copy of one request that is passing through.
pub struct Observation {
    config: Arc<Config>,
    /// The head is taken out when the request is counted.
    head: Option<Head>,
    /// The body becomes `None` once it is too large to copy.
    body: Option<Vec<u8>>,
    permit: Permit,
    /// The key, if this request was the first with it.
    claimed: Option<Key>,
}

impl Observation {
    pub fn new(config: Arc<Config>, head: Head, permit: Permit) -> Self {
        Self { config, head: Some(head), body: Some(Vec::new()), permit, claimed: None }
    }

    pub fn copy(&mut self, chunk: &[u8]) {
        let limits = &self.config.limits;
        match &mut self.body {
            Some(body)
                if body.len() + chunk.len() <= limits.body.0 && self.permit.memory.try_grow(chunk.len()).is_ok() =>
            {
                body.extend_from_slice(chunk);
            }
            _ => self.body = None,
        }
    }
}

impl Observer {
    /// Counts a request whose body has passed.
    pub async fn count(&self, observation: &mut Observation) {
        let Some(head) = observation.head.take() else { return };
        let (config, body) = (observation.config.clone(), observation.body.take());
        let size = body.as_ref().map_or(0, Vec::len);
        let executor = Executor::for_body(&head, size, config.limits.body).await;
        let Some((matched, identity)) = executor.run(move || identify_copy(&config, head, body)).await else { return };
        let Some(plan) = matched.route.once() else { return };
        let route = matched.route.name.as_str();
        report::unguarded(route, "observe");

        let verdict = match identity {
            Ok(identity) => {
                let retained_until = plan.retention.0.map(|retention| Instant::now() + retention);
                // Whether such a request is a repeat depends on an answer that is not watched here.
                if identity.is_by_content || self.seen().insert(identity.key, retained_until) {
                    observation.claimed = Some(identity.key);
                    "first"
                } else {
                    tracing::warn!(route, key = %identity.key, alias = identity.alias, "a duplicate went through, which enforce mode would have stopped");
                    "duplicate"
                }
            }
            Err(Code::KeyMissing) if plan.key.on_missing == OnMissingKey::Pass => return,
            Err(code) => {
                tracing::warn!(
                    route,
                    code = code.name(),
                    "a request went through, which enforce mode would have refused"
                );
                "refused"
            }
        };
        metrics::OBSERVED.with_label_values(&[route, verdict]).inc();
    }

    /// The CMS refused the request, so its repeat is no duplicate.
    pub fn forget(&self, observation: &Observation) {
        if let Some(key) = observation.claimed {
            let mut seen = self.seen();
            seen.newer.remove(&key);
            seen.older.remove(&key);
        }
    }

    fn seen(&self) -> MutexGuard<'_, SeenKeys> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `None` if the request has no route to count it under. `body` is `None` if it was too large to copy.
fn identify_copy(config: &Config, head: Head, body: Option<Vec<u8>>) -> Option<(Matched, Result<Identity, Code>)> {
    let Some(body) = body else { return Some((route::of_oversized(config, &head)?, Err(Code::BodyTooLarge))) };
    let request = Request::new(head, body.into(), config.limits.body);
    let matched = route::by_request(config, &request)?;
    // No caller is stored or compared here, so any secret will do.
    let identity = identify(matched.route.once()?, &request, &matched.captures, &[0; 32]);
    Some((matched, identity.map_err(|problem| problem.code)))
}

impl SeenKeys {
    /// Returns whether the key is new.
    fn insert(&mut self, key: Key, until: Option<Instant>) -> bool {
        let known = self.newer.get(&key).or_else(|| self.older.get(&key));
        if known.is_some_and(|until| until.is_none_or(|until| until > Instant::now())) {
            return false;
        }
        if self.newer.len() >= GENERATION_SIZE {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, until);
        true
    }
}
