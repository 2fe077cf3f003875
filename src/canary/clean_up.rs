//! Deletes the canaries, and lists those that are left.

use http::Method;
use serde::Serialize;

use super::{Address, Site, Write};
use crate::{request::add_parameter, upstream::Upstream};

#[derive(Default, Serialize)]
pub struct Leftovers {
    pub deleted: usize,
    pub left: Vec<Leftover>,
}

#[derive(Serialize)]
pub struct Leftover {
    pub name: String,
    pub id: Option<String>,
    pub cause: String,
}

impl Site {
    /// Waits for the writes that are under way, and deletes every record that they made.
    pub async fn clean_up(&self) -> Leftovers {
        self.sending.close();
        self.sending.wait().await;
        let mut causes = Vec::new();
        for write in self.writes().iter().filter(|write| may_have_record(write)) {
            let result = match self.address_of(write).await {
                _ if write.id().is_some() && write.id().as_ref() == self.overwritten_id.get() => {
                    Err("it may be a record that was there before; restore it, and do not delete it".into())
                }
                Some(address) => {
                    self.note_found(write, address.id.clone());
                    self.delete(&self.upstream, write, &address).await
                }
                None if write.success().is_some() => Err("no address shows it by its id".into()),
                None => Err("the CMS gave no clear answer to it, so it may not exist".into()),
            };
            causes.extend(result.err().map(|cause| (write.index, cause)));
        }
        for write in self.writes() {
            if let Some(address) = &write.deleted_at {
                self.empty_trash(&write, address).await;
            }
        }
        self.leftovers(&causes)
    }

    /// `causes` says, by the index of a write, why its record is left.
    pub fn leftovers(&self, causes: &[(usize, String)]) -> Leftovers {
        let writes = self.writes();
        let id_of = |write: &Write| write.found_id.clone().or(write.id());
        // A CMS that updates by alias answers two writes with one record.
        let is_gone = |write: &Write| {
            let is_same = |other: &Write| {
                other.id() == write.id()
                    && (other.index > write.index
                        || other.canary.marker == write.canary.marker
                        || write.canary.shares_alias)
            };
            write.id().is_some() && writes.iter().any(|other| other.is_deleted() && is_same(other))
        };
        let leftover = |write: &Write| {
            let cause = causes.iter().find(|(index, _)| *index == write.index).map(|(_, cause)| cause.clone());
            let cause = cause.unwrap_or_else(|| "the clean-up was interrupted".into());
            Leftover { name: write.canary.name.clone(), id: id_of(write), cause }
        };
        let left = writes.iter().filter(|write| may_have_record(write) && !is_gone(write)).map(leftover).collect();
        Leftovers { deleted: writes.iter().filter(|write| write.is_deleted()).count(), left }
    }

    /// Deletes as an editor would, which may only move the record to a trash.
    pub async fn delete(&self, via: &Upstream, write: &Write, address: &Address) -> Result<(), String> {
        self.delete_somehow(via, address).await.map(|()| self.note_deleted(write, address))
    }

    async fn delete_somehow(&self, via: &Upstream, address: &Address) -> Result<(), String> {
        let target = address.target();
        let Err(cause) = self.delete_once(via, &target).await else { return Ok(()) };
        if self.delete_once(via, &forced(address)).await.is_ok() {
            return Ok(());
        }
        // A parameter that shows a draft may be one that a DELETE does not take.
        let Some((path, "status=draft")) = target.split_once('?') else { return Err(cause) };
        self.delete_once(via, path).await
    }

    /// A cache may show a deleted record as it was, and by then its id may be another's. One in a trash has changed.
    async fn empty_trash(&self, write: &Write, address: &Address) {
        let shown = self.read_record(&address.target(), &write.canary.marker).await;
        if shown.is_some_and(|record| record.json != address.record.json && record.ids() == address.record.ids()) {
            let _ = self.delete_once(&self.upstream, &forced(address)).await;
        }
    }

    async fn delete_once(&self, via: &Upstream, target: &str) -> Result<(), String> {
        let before = self.read(target).await.map(|answer| answer.body);
        let answer = self.ask(via, Method::DELETE, target, &self.head).await.map_err(|error| error.to_string())?;
        if !answer.is_acknowledgement() {
            return Err(format!("a DELETE was answered {}", self.quote(&answer)));
        }
        // Some servers answer any method as they answer a GET.
        if Some(&answer.body) == before.as_ref() && self.read(target).await.map(|answer| answer.body) == before {
            return Err("a DELETE changed nothing".into());
        }
        Ok(())
    }
}

fn forced(address: &Address) -> String {
    let mut target = address.target();
    add_parameter(&mut target, "force", "true");
    target
}

fn may_have_record(write: &Write) -> bool {
    let is_in_doubt = write.answer.as_ref().is_none_or(|answer| answer.status >= 500);
    !write.is_deleted() && (write.success().is_some() || write.found_id.is_some() || is_in_doubt)
}
