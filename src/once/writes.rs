//! Notes the updates and DELETEs that pass through the gate, since they can end the key that created their resource.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use super::{Engine, GuardedRequest, lookup::LookupRequest};
use crate::{
    config::OncePlan,
    document::ResourceAddress,
    ledger::{KeyEnds, KeyRecord, SeenWrites, Timestamp},
    locked,
    request::Head,
    store::Result,
    telemetry::metrics::timed_store,
};

/// A store that is away must not hold up the response to a write for long.
const NOTE_TIMEOUT: Duration = Duration::from_secs(1);
const NOTES_PER_PAGE: usize = 256;
const MOST_UNSAVED: usize = 10_000;
/// The time of the latest DELETE of anything. While it is old, a replay need not read the other notes.
const ANY_DELETE: &str = "deleted_at";
const DELETED: &str = "deleted:";
const UPDATED: &str = "updated:";
pub(super) const OWNER: &str = "owner:";
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// After this long, a recheck has to show the change, and a lookup by content no longer knows whose a resource is.
const KEPT_FOR: [(&str, Duration); 3] = [(DELETED, Duration::from_secs(3600)), (UPDATED, WEEK), (OWNER, WEEK)];
const EVERY_MEMBER: &str = "*";

/// A request that may change a resource.
#[derive(Clone, Debug)]
pub struct PassingWrite {
    pub target: String,
    pub may_delete: bool,
}

/// Notes that the store has yet to take.
#[derive(Default)]
pub struct UnsavedNotes(Mutex<HashMap<String, Timestamp>>);

impl PassingWrite {
    /// `None` for a request that only reads.
    pub fn of(head: &Head) -> Option<Self> {
        let methods = head.methods();
        let target = || String::from_utf8_lossy(&head.target).into_owned();
        (!methods.are_safe()).then(|| Self { target: target(), may_delete: methods.may_delete() })
    }
}

impl Engine {
    /// Tells the engine that a write has reached the CMS and was not refused, before its client hears of it.
    pub async fn note_write(&self, write: &PassingWrite) {
        let (config, mut addresses) = (self.config.load_full(), ResourceAddress::all_in(&write.target));
        let any_plan = |test: &dyn Fn(&OncePlan) -> bool| config.once_plans().any(|plan| test(plan));
        let mut names = Vec::new();
        if write.may_delete {
            if !ResourceAddress::has_id_parameter(&write.target) {
                let collections = ResourceAddress::collections_in(&write.target);
                addresses.extend(collections.iter().map(|name| ResourceAddress::new(name, EVERY_MEMBER)));
            }
            if any_plan(&|plan| plan.recheck.is_some()) {
                names.extend(addresses.iter().map(|address| note_name(DELETED, address)));
                names.push(ANY_DELETE.to_owned());
            }
        } else {
            let matters = |address: &&ResourceAddress| any_plan(&|plan| plan.ends_on_update_in(&address.collection));
            names.extend(addresses.iter().filter(matters).map(|address| note_name(UPDATED, address)));
        }
        self.audits.note_write(&addresses);
        if !names.is_empty() {
            let _ = tokio::time::timeout(NOTE_TIMEOUT, self.save_notes(names)).await;
        }
    }

    /// What has passed through any gate for the resource of a done key, as far as its decision can depend on it.
    pub(super) async fn seen_writes(&self, request: &GuardedRequest, record: &KeyRecord) -> Result<SeenWrites> {
        let (Some(done), mut writes) = (record.done(), SeenWrites::default()) else { return Ok(SeenWrites::default()) };
        let addresses = || addresses_of(request, record);
        if request.plan.recheck.is_some() && self.read_note(ANY_DELETE).await? >= Some(done.confirmed_at) {
            let (whole, own): (Vec<_>, _) = addresses().into_iter().partition(|it| it.member == EVERY_MEMBER);
            writes.deleted_at = self.latest_note(DELETED, &own).await?;
            writes.bulk_deleted_at = self.latest_note(DELETED, &whole).await?;
        }
        if request.key_ends() == KeyEnds::Changed && done.delivered_at.is_some() {
            writes.updated_at = self.latest_note(UPDATED, &addresses()).await?;
        }
        Ok(writes)
    }

    pub(super) async fn remove_old_notes(&self) -> Result<()> {
        let now = self.records.now();
        let is_old = |name: &str, at: Timestamp| {
            KEPT_FOR.iter().any(|(kind, span)| name.starts_with(kind) && now.since(at) > *span)
        };
        locked(&self.unsaved_notes.0).retain(|name, at| !is_old(name, *at));
        let (store, mut after) = (&self.records.store, None);
        loop {
            let page = timed_store("list", store.list_meta(after.as_deref(), NOTES_PER_PAGE)).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            after = Some(last.clone());
            for (name, value) in page {
                if value.split(' ').next().unwrap_or_default().parse().is_ok_and(|at| is_old(&name, Timestamp(at))) {
                    timed_store("write", store.remove_meta(&name)).await?;
                }
            }
        }
    }

    async fn save_notes(&self, names: Vec<String>) {
        let now = self.records.now();
        for name in &names {
            let mut unsaved = locked(&self.unsaved_notes.0);
            if unsaved.len() < MOST_UNSAVED {
                unsaved.insert(name.clone(), now);
            }
        }
        let save = async |name: &String| {
            if timed_store("write", self.records.store.set_meta(name, &now.0.to_string())).await.is_ok() {
                let mut unsaved = locked(&self.unsaved_notes.0);
                if unsaved.get(name) == Some(&now) {
                    unsaved.remove(name);
                }
            }
        };
        futures_util::future::join_all(names.iter().map(save)).await;
    }

    async fn latest_note(&self, kind: &str, addresses: &[ResourceAddress]) -> Result<Option<Timestamp>> {
        let mut latest = None;
        for address in addresses {
            latest = latest.max(self.read_note(&note_name(kind, address)).await?);
        }
        Ok(latest)
    }

    async fn read_note(&self, name: &str) -> Result<Option<Timestamp>> {
        let unsaved = locked(&self.unsaved_notes.0).get(name).copied();
        let stored = timed_store("get", self.records.store.meta(name)).await?;
        Ok(stored.and_then(|at| at.parse().ok()).map(Timestamp).max(unsaved))
    }
}

/// The addresses under which a write may name the resource of a done key. A whole collection is among them.
pub(super) fn addresses_of(request: &GuardedRequest, record: &KeyRecord) -> Vec<ResourceAddress> {
    let query = LookupRequest::about(&request.plan, request.key(), record, None);
    let own_addresses = request.plan.recheck.iter().filter_map(|recheck| recheck.get.target.render_target(&query));
    let own_addresses = own_addresses.flat_map(|target| ResourceAddress::all_in(&target));
    let is_by_id = |it: &ResourceAddress| query.id.is_some_and(|id| *it == ResourceAddress::new(&it.collection, id));

    let mut collections = ResourceAddress::collections_in(&String::from_utf8_lossy(&request.request.head.target));
    collections.extend(own_addresses.filter(is_by_id).map(|address| address.collection));
    collections.sort();
    collections.dedup();
    let members = || query.id.into_iter().chain([record.metadata.alias.as_str(), EVERY_MEMBER]);
    collections.iter().flat_map(|name| members().map(|member| ResourceAddress::new(name, member))).collect()
}

/// The name is a hash, since an address is a client's text and may be of any length.
fn note_name(kind: &str, ResourceAddress { collection, member }: &ResourceAddress) -> String {
    format!("{kind}{}", &blake3::hash(format!("{collection}/{member}").as_bytes()).to_hex()[..32])
}
