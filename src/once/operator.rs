//! What an operator, or the background task on their behalf, can do to a key.

use super::{
    Engine,
    ask::{LookupRequest, Purpose},
    unknown::{Finding, MAY_RESEND, finding},
};
use crate::{
    config::Route,
    failpoint::failpoint,
    ledger::{Absence, Change, InFlight, Key, KeyRecord, LookupResult, State, StateName},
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
    /// Looks an unknown key up now: with the credentials in `viewer`, or else with the gate's own if it has any.
    pub async fn reconcile(&self, key: Key, viewer: Option<&Head>) -> Result<KeyRecord, OperatorError> {
        let record = self.settled(key).await?;
        if record.unknown().is_none() {
            return Ok(record);
        }
        let config = self.config.load_full();
        let has_lookup =
            |route: &&std::sync::Arc<Route>| route.once().is_some_and(|once| record.can_look_up(&once.policy()));
        let route =
            config.route_of_records(&record.metadata.route).filter(has_lookup).ok_or(OperatorError::NoLookup)?;
        self.look_unattended(route, key, record, viewer).await?.ok_or(OperatorError::NoSuchKey)
    }

    /// Makes the key done, with `url` as the answer for the caller that sent it.
    pub async fn adopt(
        &self,
        key: Key,
        url: &str,
        id: Option<&str>,
        if_state: Option<StateName>,
    ) -> Result<KeyRecord, OperatorError> {
        self.decide(key, if_state, |record| record.adopt(url, id.map(str::to_owned), self.records.now())).await?;
        self.records.get(key).await?.ok_or(OperatorError::NoSuchKey)
    }

    /// Frees the key, and returns the record that it had.
    pub async fn release(&self, key: Key, if_state: Option<StateName>) -> Result<KeyRecord, OperatorError> {
        self.decide(key, if_state, KeyRecord::release).await
    }

    /// A lookup on nobody's behalf: it can settle the key's state, but earns no caller an answer and never resends.
    pub(super) async fn look_unattended(
        &self,
        route: &Route,
        key: Key,
        record: KeyRecord,
        viewer: Option<&Head>,
    ) -> store::Result<Option<KeyRecord>> {
        let Some(once) = route.once() else { return Ok(Some(record)) };
        let policy = once.policy();
        let is_trusted = viewer.is_none() && policy.has_own_credentials;
        let absence = Absence {
            asked_at: self.records.now(),
            seen_by: (!is_trusted).then_some(crate::ledger::Caller::ANONYMOUS),
        };
        let question = LookupRequest { route: &route.name, once, key, metadata: &record.metadata, viewer };
        let why = match self.asker.look_up(question, Purpose::Recover).await {
            LookupResult::Found(located) => {
                failpoint("background.found");
                tracing::info!(%key, route = route.name, "a lookup found the record of an unknown key");
                return self.records.recover(key, record, &located, None).await;
            }
            sighting => match finding(&record, sighting, absence, &policy, self.records.now()) {
                Finding::MayResend => MAY_RESEND.to_owned(),
                Finding::Unsettled { why, .. } => why,
            },
        };
        self.records.amend(key, record, |record| record.note(&why, self.records.now())).await
    }

    /// Applies an operator's decision, and returns the record that it applied to.
    async fn decide(
        &self,
        key: Key,
        if_state: Option<StateName>,
        decision: impl Fn(&KeyRecord) -> Result<Change, InFlight>,
    ) -> Result<KeyRecord, OperatorError> {
        loop {
            let record = self.settled(key).await?;
            if if_state.is_some_and(|state| state != record.state.name()) {
                return Err(OperatorError::OtherState(record.state.name()));
            }
            let change = decision(&record).map_err(|InFlight| OperatorError::InFlight)?;
            if self.records.apply(key, &record, &change).await? {
                return Ok(record);
            }
        }
    }

    async fn settled(&self, key: Key) -> Result<KeyRecord, OperatorError> {
        let record = match self.turns.take_if_free(key) {
            Some(turn) => self.records.current(key, &turn).await?,
            None => self.records.get(key).await?,
        };
        match record.ok_or(OperatorError::NoSuchKey)? {
            KeyRecord { state: State::InFlight(_), .. } => Err(OperatorError::InFlight),
            record => Ok(record),
        }
    }
}
