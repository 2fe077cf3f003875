//! Recovers a resource by its content, and keeps track of which key each new resource belongs to.
//!
//! Two keys may send the same content. Without this, the one whose request was lost would take the other's resource.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Engine, GuardedRequest,
    lookup::{LookupRequest, Picked},
    writes::OWNER,
};
use crate::{
    document::Json,
    ledger::{Key, LookupResult, LookupSpec, Newest, Purpose, ResourceRef, Timestamp},
    locked,
    store::Result,
    telemetry::metrics::timed_store,
};

const DETAILS_AT_ONCE: usize = 4;

/// Beyond this, a send whose answer is lost is forgotten.
const MOST_UNSETTLED: usize = 10_000;

#[derive(Default)]
pub struct Owners {
    /// This gate's sends that may have made a resource, and have yet to note which.
    unsettled: Mutex<HashMap<Key, Unsettled>>,
    /// Held from reading a resource's owner to writing it.
    adopting: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Unsettled {
    spec: Arc<LookupSpec>,
    is_in_flight: bool,
}

/// Held from a send until its outcome is stored.
pub struct Sending<'a> {
    owners: &'a Owners,
    key: Key,
    /// Whether the send may have made a resource that has no owner.
    pub is_in_doubt: bool,
}

impl Owners {
    pub fn begin_send(&self, request: &GuardedRequest, key: Key) -> Option<Sending<'_>> {
        let spec = Arc::new(request.among_newest()?.clone());
        locked(&self.unsettled).insert(key, Unsettled { spec, is_in_flight: true });
        Some(Sending { owners: self, key, is_in_doubt: true })
    }

    /// The other keys' sends in the same collection.
    fn rivals(&self, key: Key, newest: &Newest) -> Vec<(Key, Unsettled)> {
        let is_in_scope = |send: &Unsettled| send.spec.newest.as_ref().is_some_and(|own| own.scope == newest.scope);
        let unsettled = locked(&self.unsettled);
        unsettled
            .iter()
            .filter(|(own, send)| **own != key && is_in_scope(send))
            .map(|(own, send)| (*own, send.clone()))
            .collect()
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let mut unsettled = locked(&self.owners.unsettled);
        let is_kept = self.is_in_doubt && unsettled.len() <= MOST_UNSETTLED;
        match unsettled.get_mut(&self.key) {
            Some(send) if is_kept => send.is_in_flight = false,
            _ => drop(unsettled.remove(&self.key)),
        }
    }
}

impl Engine {
    /// If this is not stored, another key with similar content is held where it could have been sent again.
    pub(super) async fn note_owner(&self, request: &GuardedRequest, key: Key, resource: &ResourceRef) {
        if let Some((newest, id)) =
            request.among_newest().and_then(|spec| spec.newest.as_ref()).zip(resource.id.as_ref())
        {
            let _ = self.set_owner(newest, id, key).await;
        }
    }

    pub(super) async fn recover_among_newest(
        &self,
        query: LookupRequest<'_>,
        spec: &LookupSpec,
        newest: &Newest,
    ) -> LookupResult<ResourceRef> {
        let search = async {
            if let Some(id) = &newest.own_id {
                let picked = self.lookups.by_own_id(query, spec, id).await.found()?;
                return Ok(self.lookups.describe(query, &picked, Purpose::Recover).await);
            }
            let picked = self.pick_among_newest(query, spec, newest).await?;
            let found = self.lookups.describe(query, &picked, Purpose::Recover).await.found()?;
            let id = found.id.as_deref().unwrap_or_default();

            let _adopting = self.owners.adopting.lock().await;
            // An owner is noted before its send is forgotten, so the note is read last.
            if self.is_contested(query.key, spec, newest, &picked.resource).await.map_err(unavailable)?
                || self.is_anothers(newest, id, query.key).await.map_err(unavailable)?
            {
                return Err(LookupResult::Unclear("the CMS has a record that may be this key's or another's".into()));
            }
            self.set_owner(newest, id, query.key).await.map_err(unavailable)?;
            Ok(LookupResult::Found(found))
        };
        search.await.unwrap_or_else(|other| other)
    }

    pub(super) async fn pick_among_newest(
        &self,
        query: LookupRequest<'_>,
        spec: &LookupSpec,
        newest: &Newest,
    ) -> std::result::Result<Picked, LookupResult<ResourceRef>> {
        let newer = self.lookups.list_newer(query, newest).await.found()?;
        let candidate = |(id, listed)| self.candidate(query, spec, newest, id, listed);
        let candidates: Vec<_> =
            stream::iter(newer.resources).map(candidate).buffered(DETAILS_AT_ONCE).try_collect().await?;
        Ok(Picked { body: newer.body, resource: spec.pick_newer(candidates.into_iter().flatten().collect()).found()? })
    }

    /// The whole resource, unless it is another key's or nothing like ours.
    async fn candidate(
        &self,
        query: LookupRequest<'_>,
        spec: &LookupSpec,
        newest: &Newest,
        id: String,
        listed: Json,
    ) -> std::result::Result<Option<Json>, LookupResult<ResourceRef>> {
        if self.is_anothers(newest, &id, query.key).await.map_err(unavailable)? {
            return Ok(None);
        }
        // The details would add nothing, and after a lost batch each item would ask for those of every other.
        let is_listed_whole = spec.matches.iter().all(|check| !listed.fields(&check.field).is_empty());
        let resource = if is_listed_whole && !spec.is_match(&listed) {
            listed
        } else {
            self.lookups.with_details(query, &id, listed).await.found()?
        };
        Ok(Some(resource).filter(|resource| spec.resembles(resource)))
    }

    /// Whether another key that has yet to find its resource may have made this one.
    async fn is_contested(&self, key: Key, spec: &LookupSpec, newest: &Newest, resource: &Json) -> Result<bool> {
        for (other, send) in self.owners.rivals(key, newest) {
            if !spec.yields_to(&send.spec, send.is_in_flight, resource) {
                continue;
            }
            // An operator or another gate may have settled that key.
            if send.is_in_flight || self.unexpired(other).await?.is_some_and(|record| record.done().is_none()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A note from before the mark is about an earlier resource, whose id the CMS has used again.
    async fn is_anothers(&self, newest: &Newest, id: &str, key: Key) -> Result<bool> {
        let note = timed_store("get", self.records.store.meta(&note_name(newest, id))).await?.unwrap_or_default();
        let Some((at, owner)) = note.split_once(' ') else { return Ok(false) };
        Ok(owner != key.to_string() && at.parse().is_ok_and(|at| Timestamp(at) >= newest.marked_at))
    }

    pub(super) async fn set_owner(&self, newest: &Newest, id: &str, key: Key) -> Result<()> {
        let note = format!("{} {key}", self.records.now().0);
        timed_store("write", self.records.store.set_meta(&note_name(newest, id), &note)).await?;
        locked(&self.owners.unsettled).remove(&key);
        Ok(())
    }
}

/// The hash alone names the resource. Before it comes the start of the id, so that the notes of new resources lie next
/// to each other in the store. Scattered, each would make sled write yet another page.
fn note_name(newest: &Newest, id: &str) -> String {
    let hash = blake3::hash(format!("{}/{id}", newest.scope).as_bytes()).to_hex();
    let (collection, start) = (newest.scope.get(..8).unwrap_or_default(), &id.as_bytes()[..id.len().min(12)]);
    format!("{OWNER}{collection}{}{}", hex::encode(start), &hash[..32])
}

fn unavailable(_: crate::store::StoreError) -> LookupResult<ResourceRef> {
    LookupResult::Unavailable("the gate's store is unavailable".into())
}
