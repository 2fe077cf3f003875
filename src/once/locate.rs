//! Finds the key that a request repeats, where that is not the key that it derives.
//!
//! Nothing new is ever claimed under such a key. Once it is free, the request goes back to its own.

use std::time::Duration;

use super::{Engine, GuardedRequest, Identity};
use crate::{
    config::KEYED_ROUTE,
    ledger::{Attempt, Binding, Fingerprint, Key, KeyMetadata, KeyRecord, OnMismatch},
    store::Result,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub key: Key,
    /// The request's `Idempotency-Key` led here, although the request has another alias.
    pub has_other_alias: bool,
    /// What is stored under the request's `Idempotency-Key`, which a claim must replace.
    header_record: Option<KeyRecord>,
}

impl Location {
    pub fn of(key: Key) -> Self {
        Self { key, has_other_alias: false, header_record: None }
    }
}

/// Where a done key's record is kept once other content has taken its alias.
pub fn archive_key(key: Key, fingerprint: Fingerprint) -> Key {
    Key(blake3::derive_key("oncegate archived key 1", &[key.0, fingerprint.0].concat()))
}

impl Engine {
    /// `own` is the record of the request's own key, if it has just been read. It must be read first, because a
    /// record is archived before its key is freed.
    pub(super) async fn locate(&self, request: &GuardedRequest, own: Option<&KeyRecord>) -> Result<Location> {
        let mut location = Location::of(request.key());
        let is_same_request = own.is_some_and(|own| {
            own.metadata.binding.is_none() && own.last_send.fingerprint == request.fingerprint_for(Some(own))
        });
        if is_same_request && own.is_some_and(|own| own.done().is_some()) {
            return Ok(location);
        }

        // A binding that was stored while `idempotency_key` was enabled still stands in the way of a stand-in.
        let own_is_binding = own.is_some_and(|own| own.metadata.binding.is_some());
        let header_key = request.header_key().or((request.identity.stand_in || own_is_binding).then(|| request.key()));
        if let Some(header_key) = header_key {
            location.header_record = self.records.get(header_key).await?;
            if let Some(key) = self.write_of_header(header_key, location.header_record.as_ref()).await?
                && key != request.key()
                && request.identity.former.is_none_or(|(former, _)| former != key)
            {
                return Ok(Location { has_other_alias: true, ..Location::of(key) });
            }
        }

        let policy = &request.plan.policy;
        let mut earlier_keys = Vec::new();
        if !is_same_request && policy.has_lookup && policy.on_mismatch == OnMismatch::Reject {
            earlier_keys.extend(request.identity.fingerprints().map(|own| archive_key(request.key(), own)));
        }
        for key in earlier_keys {
            if self.unexpired(key).await?.is_some() {
                return Ok(Location { key, ..location });
            }
        }
        if let Some((key, fingerprint)) = request.identity.former.filter(|(key, _)| *key != request.key())
            && let Some(record) = self.unexpired(key).await?
        {
            // A key that left out a field which is read now may be another request's.
            let has_same_names = request.request.is_converted || record.metadata.stand_in;
            if has_same_names || record.last_send.fingerprint == fingerprint {
                return Ok(Location { key, ..location });
            }
        }
        match if own.is_none() { self.earlier_attempt(request).await? } else { None } {
            Some(key) => Ok(Location { key, ..location }),
            None => Ok(location),
        }
    }

    /// Whether the store has the write that `identity` stands for. Under an `Idempotency-Key`, any write counts.
    pub async fn has_write(&self, identity: &Identity) -> Result<bool> {
        let is_same = |record: KeyRecord| {
            identity.stand_in || identity.fingerprints().any(|own| own == record.last_send.fingerprint)
        };
        Ok(self.unexpired(identity.key).await?.is_some_and(is_same))
    }

    /// Ties the request's `Idempotency-Key` to `claim`. Fails if another request has used the header since `location`.
    pub(super) async fn bind_header(
        &self,
        request: &GuardedRequest,
        location: &Location,
        claim: &KeyRecord,
        attempt: Attempt,
    ) -> Result<bool> {
        let (Some(header_key), Ok(Some(header))) = (request.header_key(), request.request.head.idempotency_key())
        else {
            return Ok(true);
        };
        let binding = Binding { key: location.key, origin: claim.version.origin };
        let found = location.header_record.as_ref();
        if found.is_some_and(|found| found.metadata.binding == Some(binding) && !found.is_expired(self.records.now())) {
            return Ok(true);
        }
        let retention = request.config.idempotency_key.retention.0;
        let metadata = KeyMetadata {
            route: KEYED_ROUTE.into(),
            alias: header,
            stand_in: true,
            retention_ms: retention.map(milliseconds),
            ..request.metadata(None)
        };
        self.records.swap(header_key, found, &KeyRecord::binding(metadata, binding, attempt, self.records.now())).await
    }

    /// The key of the write that an `Idempotency-Key` was sent with, unless that key has been freed since.
    async fn write_of_header(&self, header_key: Key, record: Option<&KeyRecord>) -> Result<Option<Key>> {
        let Some(record) = record.filter(|record| !record.is_expired(self.records.now())) else { return Ok(None) };
        let Some(Binding { key, origin }) = record.metadata.binding else { return Ok(Some(header_key)) };
        Ok(self.unexpired(key).await?.filter(|bound| bound.version.origin == origin).map(|_| key))
    }

    pub(super) async fn unexpired(&self, key: Key) -> Result<Option<KeyRecord>> {
        Ok(self.records.get(key).await?.filter(|record| !record.is_expired(self.records.now())))
    }
}

pub fn milliseconds(span: Duration) -> u64 {
    u64::try_from(span.as_millis()).unwrap_or(u64::MAX)
}
