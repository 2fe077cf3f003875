//! The cells that are left of a damaged store, found by replaying every whole message in sled's log.

use std::collections::{BTreeMap, HashMap};

use sled::IVec;

use super::{
    Changes, Read,
    directory::Directory,
    entry::CellRange,
    log::{Leaf, Log, PageChange, Span},
};
use crate::store::Result;

/// Where each cell's content is in the log: an offset and a length.
type Locations = BTreeMap<Vec<u8>, (u64, usize)>;

pub struct Remains {
    log: Option<Log>,
    locations: Locations,
    /// Cells that take the place of the log's.
    pub overlay: Changes,
}

#[derive(Default)]
struct Replay {
    pages: HashMap<u64, Page>,
    /// The upper part of each page that was split. It stands in for the new page, if that is lost.
    split_off: Vec<Page>,
    pages_written: u64,
}

struct Page {
    /// Of two pages that overlap, the one that was written later is right.
    order: u64,
    low: Vec<u8>,
    high: Vec<u8>,
    prefix_length: usize,
    cells: Locations,
}

impl Remains {
    pub fn find(directory: &Directory) -> Result<Self> {
        let (log, mut replay) = (Log::open(directory)?, Replay::default());
        if let Some(log) = &log {
            for segment in &log.segments {
                log.visit(segment, |message| replay.apply(message.page, message.change))?;
            }
        }
        Ok(Self { log, locations: replay.finish(), overlay: Changes::new() })
    }

    /// The name of every cell that begins with `prefix`, and perhaps of some that have been deleted.
    pub fn names<'a>(&'a self, prefix: &'a [u8]) -> impl Iterator<Item = &'a Vec<u8>> {
        self.locations.keys().chain(self.overlay.keys()).filter(move |name| name.starts_with(prefix))
    }
}

impl Read for Remains {
    fn cell(&self, name: &[u8]) -> Result<Option<IVec>> {
        match (self.overlay.get(name), self.locations.get(name), &self.log) {
            (Some(cell), ..) => Ok(cell.clone()),
            (None, Some(&(offset, length)), Some(log)) => Ok(Some(log.read(offset, length)?.into())),
            _ => Ok(None),
        }
    }

    fn cells(&self, from: &[u8], to: &[u8], limit: usize) -> Result<CellRange> {
        let names = self.locations.range(from.to_vec()..to.to_vec()).take(limit);
        let cells = names.map(|(name, _)| Ok((name.clone(), self.cell(name)?))).collect::<Result<_>>()?;
        let mut range = CellRange::new(from, to, limit, cells);
        range.overlay(&self.overlay);
        Ok(range)
    }
}

impl Replay {
    fn apply(&mut self, id: u64, change: PageChange) {
        match (change, self.pages.get_mut(&id)) {
            (PageChange::Replace(Some(leaf)), _) => self.replace(id, &leaf),
            (PageChange::Replace(None), _) => drop(self.pages.remove(&id)),
            (PageChange::Set(name, content), Some(page)) => drop(page.cells.insert(page.whole(name), locate(content))),
            (PageChange::Delete(name), Some(page)) => drop(page.cells.remove(&page.whole(name))),
            _ => {}
        }
    }

    fn replace(&mut self, id: u64, leaf: &Leaf) {
        self.pages_written += 1;
        let page = Page {
            order: self.pages_written,
            low: leaf.low.into(),
            high: leaf.high.into(),
            prefix_length: leaf.prefix.len(),
            cells: leaf.cells.iter().map(|&(name, content)| ([leaf.prefix, name].concat(), locate(content))).collect(),
        };
        if let Some(mut before) = self.pages.insert(id, page)
            && before.low == leaf.low
            && !leaf.high.is_empty()
            && before.covers(leaf.high)
        {
            self.split_off.push(Page { low: leaf.high.into(), cells: before.cells.split_off(leaf.high), ..before });
        }
    }

    fn finish(self) -> Locations {
        let mut pages: Vec<_> = self.pages.into_values().chain(self.split_off).collect();
        pages.sort_by_key(|page| page.order);
        let mut cells = Locations::new();
        for page in pages {
            let names = cells.range::<Vec<u8>, _>(&page.low..).map(|(name, _)| name);
            let outdated: Vec<_> = names.take_while(|name| page.covers(name)).cloned().collect();
            for name in outdated {
                cells.remove(&name);
            }
            cells.extend(page.cells);
        }
        cells
    }
}

impl Page {
    fn covers(&self, name: &[u8]) -> bool {
        *self.low <= *name && (self.high.is_empty() || *name < *self.high)
    }

    fn whole(&self, name: &[u8]) -> Vec<u8> {
        [&self.low[..self.prefix_length], name].concat()
    }
}

fn locate(content: Span) -> (u64, usize) {
    (content.offset, content.bytes.len())
}
