//! Reads a whole store, which may be in use. Each item is copied as it stood at some moment of the export.

use bytes::Bytes;
use tokio::sync::mpsc;

use super::{Encoder, Header, Item, events::is_import_receipt};
use crate::store::{Result, SharedStore, StoreError, inbox::EventFilter};

const PAGE: usize = 100;
/// A page of keys ends early once its answers have this size.
const PAGE_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 * 1024;

/// Returns the export in chunks, each made when the reader asks for it. A failure becomes the last line.
pub async fn export(store: SharedStore) -> Result<mpsc::Receiver<Bytes>> {
    let (keys, inbox) = (store.key_counts().await?, store.inbox_counts().await?);
    let estimate = keys.in_flight + keys.done + keys.unknown + inbox.queued + inbox.delivered + inbox.dead;
    let encoder = Encoder::new(&Header::new(store.now(), store.caller_secret()?, estimate));
    let (chunks, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut export = Export { store, encoder, chunks };
        let last = match export.everything().await {
            Ok(()) => export.encoder.finish(),
            Err(error) => export.encoder.fail(error.to_string()),
        };
        export.chunks.send(last).await.ok();
    });
    Ok(receiver)
}

struct Export {
    store: SharedStore,
    encoder: Encoder,
    chunks: mpsc::Sender<Bytes>,
}

impl Export {
    /// Receipts come before events, and events before marks. In that order, an export of a running inbox holds no
    /// receipt without its event, and no event above its entry's mark.
    async fn everything(&mut self) -> Result<()> {
        self.metadata().await?;
        self.keys().await?;
        self.receipts().await?;
        self.events().await?;
        self.marks().await
    }

    async fn metadata(&mut self) -> Result<()> {
        let mut after = None;
        while let Some(page) = unless_empty(self.store.list_meta(after.as_deref(), PAGE).await?) {
            for (name, value) in page {
                after = Some(name.clone());
                self.add(Item::Meta { name, value }).await?;
            }
        }
        Ok(())
    }

    async fn keys(&mut self) -> Result<()> {
        let mut after = None;
        while let Some(page) = unless_empty(self.store.whole_records(after, PAGE, PAGE_BYTES).await?) {
            for (key, record) in page {
                after = Some(key);
                self.add(Item::Key { key, record: record.into() }).await?;
            }
        }
        Ok(())
    }

    async fn receipts(&mut self) -> Result<()> {
        let mut after = None;
        while let Some(page) = unless_empty(self.store.receipts(after, PAGE).await?) {
            for receipt in page {
                after = Some(receipt.digest);
                if !is_import_receipt(receipt.digest) {
                    self.add(Item::Receipt(receipt)).await?;
                }
            }
        }
        Ok(())
    }

    async fn events(&mut self) -> Result<()> {
        let mut filter = EventFilter { limit: PAGE, ..EventFilter::default() };
        while let Some(page) = unless_empty(self.store.events(&filter).await?) {
            for event in page {
                filter.after = Some(event.id);
                match self.store.payload(event.id).await? {
                    Some(payload) => self.add(Item::Event { event: event.into(), payload: payload.into() }).await?,
                    // The event was removed after it was listed.
                    None if self.store.event(event.id).await?.is_none() => {}
                    None => return Err(StoreError::Damaged(format!("event {} has no payload", event.id))),
                }
            }
        }
        Ok(())
    }

    async fn marks(&mut self) -> Result<()> {
        let mut after = None;
        while let Some(page) = unless_empty(self.store.marks(after, PAGE).await?) {
            for mark in page {
                after = Some(mark.entry.key);
                self.add(Item::Mark(mark)).await?;
            }
        }
        Ok(())
    }

    async fn add(&mut self, item: Item) -> Result<()> {
        self.encoder.push(&item);
        if self.encoder.buffered() >= CHUNK_BYTES {
            let sent = self.chunks.send(self.encoder.take()).await;
            sent.map_err(|_| StoreError::Unavailable("nobody reads the export".into()))?;
        }
        Ok(())
    }
}

fn unless_empty<T>(page: Vec<T>) -> Option<Vec<T>> {
    Some(page).filter(|page| !page.is_empty())
}
