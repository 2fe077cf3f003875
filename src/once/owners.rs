//! Recovers a resource by its content, and keeps track of which key each new resource belongs to.
//!
//! Two keys may send the same content. Without this, the one whose request was lost would take the other's resource.

use std::{collections::HashMap, sync::Mutex};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Engine, GuardedRequest,
    lookup::{LookupRequest, Picked},
    writes::OWNER,
};
use crate::{
    document::Json,
    ledger::{Check, Key, LookupResult, LookupSpec, Newest, Purpose, ResourceRef, Timestamp},
    locked,
    store::Result,
    telemetry::metrics::timed_store,
};

const DETAILS_AT_ONCE: usize = 4;

/// A collection, and what a request has to show in it.
type Content = (String, Vec<Check>);

#[derive(Default)]
pub struct Owners {
    /// How many sends of each content have yet to note their resource.
    sending: Mutex<HashMap<Content, usize>>,
    /// Held from reading a resource's owner to writing it.
    adopting: tokio::sync::Mutex<()>,
}

/// Held from a send until its resource has an owner.
pub struct Sending<'a>(&'a Owners, Content);

impl Owners {
    pub fn begin_send(&self, request: &GuardedRequest) -> Option<Sending<'_>> {
        let content = content_of(request.among_newest()?)?;
        *locked(&self.sending).entry(content.clone()).or_default() += 1;
        Some(Sending(self, content))
    }
}

impl Drop for Sending<'_> {
    fn drop(&mut self) {
        let mut sending = locked(&self.0.sending);
        match sending.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(sending.remove(&self.1)),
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
            let is_being_sent =
                content_of(spec).is_some_and(|content| locked(&self.owners.sending).contains_key(&content));
            if is_being_sent || self.is_anothers(newest, id, query.key).await.map_err(unavailable)? {
                return Err(LookupResult::Unclear("another key has just sent the same content".into()));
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

    /// A note from before the mark is about an earlier resource, whose id the CMS has used again.
    async fn is_anothers(&self, newest: &Newest, id: &str, key: Key) -> Result<bool> {
        let note = timed_store("get", self.records.store.meta(&note_name(newest, id))).await?.unwrap_or_default();
        let Some((at, owner)) = note.split_once(' ') else { return Ok(false) };
        Ok(owner != key.to_string() && at.parse().is_ok_and(|at| Timestamp(at) >= newest.marked_at))
    }

    async fn set_owner(&self, newest: &Newest, id: &str, key: Key) -> Result<()> {
        let note = format!("{} {key}", self.records.now().0);
        timed_store("write", self.records.store.set_meta(&note_name(newest, id), &note)).await
    }
}

fn content_of(spec: &LookupSpec) -> Option<Content> {
    Some((spec.newest.as_ref()?.scope.clone(), spec.matches.clone()))
}

fn note_name(newest: &Newest, id: &str) -> String {
    format!("{OWNER}{}", &blake3::hash(format!("{}/{id}", newest.scope).as_bytes()).to_hex()[..32])
}

fn unavailable(_: crate::store::StoreError) -> LookupResult<ResourceRef> {
    LookupResult::Unavailable("the gate's store is unavailable".into())
}
