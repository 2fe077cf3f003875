//! What an operator, or the background task on their behalf, can do to a key.

use super::{Engine, ask::count_lookup, lookup::LookupRequest};
use crate::{
    config::OncePlan,
    failpoint::failpoint,
    ledger::{Caller, Change, InFlight, Key, KeyRecord, Purpose, Question, State, StateName, Viewer},
    request::Head,
    store::{self, StoreError},
};

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error("there is no such key; it is free")]
    NoSuchKey,
    #[error("the key is in flight; wait for its request to end")]
    InFlight,
    #[error("this key has no lookup; check the CMS yourself, then adopt or release it")]
    NoLookup,
    #[error("the key is {} now, so nothing was changed; look at it again", .0.as_str())]
    OtherState(StateName),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Engine {
    /// Looks an unknown key up now, with the operator's `credentials` or else with the gate's own, if it has any.
    pub async fn reconcile(&self, key: Key, credentials: Option<&Head>) -> Result<KeyRecord, OperatorError> {
        let record = self.read_unless_in_flight(key).await?;
        if record.unknown().is_none() {
            return Ok(record);
        }
        let config = self.config.load_full();
        let plan = config.plan_of_keys(&record.metadata.route).ok_or(OperatorError::NoLookup)?;
        if !record.can_look_up(&plan.policy) {
            return Err(OperatorError::NoLookup);
        }
        self.look_up_unattended(plan, key, record, credentials).await?.ok_or(OperatorError::NoSuchKey)
    }

    /// Makes the key done, with `url` as the answer for the caller that sent it.
    pub async fn adopt(
        &self,
        key: Key,
        url: &str,
        id: Option<&str>,
        if_state: Option<StateName>,
    ) -> Result<KeyRecord, OperatorError> {
        self.apply_decision(key, if_state, |record| record.adopt(url, id.map(str::to_owned), self.records.now()))
            .await?;
        self.records.get(key).await?.ok_or(OperatorError::NoSuchKey)
    }

    /// Frees the key, and returns the record that it had.
    pub async fn release(&self, key: Key, if_state: Option<StateName>) -> Result<KeyRecord, OperatorError> {
        self.apply_decision(key, if_state, KeyRecord::release).await
    }

    /// A lookup that no request waits for. It can settle the key, but it never leads to a send.
    pub(super) async fn look_up_unattended(
        &self,
        plan: &OncePlan,
        key: Key,
        record: KeyRecord,
        credentials: Option<&Head>,
    ) -> store::Result<Option<KeyRecord>> {
        let uses_own_credentials = credentials.is_none() && plan.policy.has_own_credentials;
        let viewer = if uses_own_credentials { Viewer::Gate } else { Viewer::Caller(Caller::ANONYMOUS) };
        let query = LookupRequest::about(plan, key, &record, credentials);
        let seen = self.observe(query, Question { purpose: Purpose::Recover, viewer }).await;
        count_lookup(plan, &seen);
        if seen.is_found() {
            failpoint("background.found");
            tracing::info!(%key, route = plan.name, "a lookup found the record of an unknown key");
        }
        let (attempt, trust) = (record.last_send.attempt, self.trust(plan, key).await?);
        let Some(record) = self.store_observation(plan, key, record, &seen).await? else { return Ok(None) };
        let reconcile = |record: &KeyRecord| record.reconcile(attempt, &seen, &plan.policy, &trust, self.records.now());
        self.records.update(key, record, reconcile).await
    }

    /// Applies an operator's decision, and returns the record that it applied to.
    async fn apply_decision(
        &self,
        key: Key,
        if_state: Option<StateName>,
        decision: impl Fn(&KeyRecord) -> Result<Change, InFlight>,
    ) -> Result<KeyRecord, OperatorError> {
        loop {
            let record = self.read_unless_in_flight(key).await?;
            if if_state.is_some_and(|state| state != record.state.name()) {
                return Err(OperatorError::OtherState(record.state.name()));
            }
            let change = decision(&record).map_err(|InFlight| OperatorError::InFlight)?;
            if self.records.apply(key, &record, &change).await? {
                return Ok(record);
            }
        }
    }

    async fn read_unless_in_flight(&self, key: Key) -> Result<KeyRecord, OperatorError> {
        let record = match self.locks.try_lock(key) {
            Some(lock) => self.records.current(key, &lock).await?,
            None => self.records.get(key).await?,
        };
        match record.ok_or(OperatorError::NoSuchKey)? {
            KeyRecord { state: State::InFlight(_), .. } => Err(OperatorError::InFlight),
            record => Ok(record),
        }
    }
}
