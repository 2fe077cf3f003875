use super::*;
use crate::{
    ledger::Timestamp,
    store::{
        SharedStore,
        contract::{
            Backend,
            inbox::{incoming, queue},
            on_every_store,
            samples::{claim, done, key, unknown},
        },
    },
};

on_every_store!(a_copy_holds_everything, an_import_replaces_nothing);

async fn filled(keys: u32) -> (Backend, SharedStore) {
    let backend = Backend::sled().await;
    let store = backend.open().await;
    store.set_meta("recipe", "{body.alias}").await.unwrap();
    for number in 0..keys {
        let claim = claim("articles", &format!("line\n{number}"));
        let states = [done(&claim, vec![0xff; 1000]), unknown(&claim, Timestamp(5)), claim];
        store.swap(key(number), None, Some(&states[number as usize % 3])).await.unwrap();
        queue(&store, incoming(&format!("entry {number}"), 1)).await;
    }
    (backend, store)
}

async fn exported(store: &SharedStore) -> Vec<u8> {
    let (mut chunks, mut whole) = (export(store.clone()).await.unwrap(), Vec::new());
    while let Some(chunk) = chunks.recv().await {
        whole.extend(chunk);
    }
    whole
}

fn decoded(export: &[u8]) -> Result<(Header, Totals, Vec<Item>), InvalidExport> {
    let (mut decoder, mut items) = (Decoder::default(), Vec::new());
    for chunk in export.chunks(1000) {
        items.extend(decoder.push(chunk)?);
    }
    let (header, last) = decoder.finish()?;
    Ok((header, decoder.totals(), [items, last].concat()))
}

async fn a_copy_holds_everything(backend: &Backend) {
    let ((_backend, source), store) = (filled(120).await, backend.open().await);
    let (header, totals, items) = decoded(&exported(&source).await).unwrap();
    let expected = Totals {
        keys: 120,
        in_flight: 40,
        unknown: 40,
        events: 120,
        queued: 120,
        dead: 0,
        receipts: 360,
        marks: 120,
        notes: 1,
    };
    assert_eq!((totals, header.estimate), (expected, 240));
    let imported = import(&store, &header, items.clone(), None).await.unwrap();
    assert_eq!(imported, Imported { added: 721, ..Imported::default() });
    assert!(decoded(&exported(&store).await).unwrap().2 == items);
    assert_eq!(store.caller_secret().unwrap(), source.caller_secret().unwrap());
    assert_eq!(store.key_counts().await.unwrap(), source.key_counts().await.unwrap());
    assert_eq!(import(&store, &header, items, None).await.unwrap(), Imported { same: 721, ..Imported::default() });
}

async fn an_import_replaces_nothing(backend: &Backend) {
    let ((_backend, source), store) = (filled(2).await, backend.open().await);
    let (header, _, items) = decoded(&exported(&source).await).unwrap();
    let (own, secret) = (claim("articles", "own"), store.caller_secret().unwrap());
    store.swap(key(0), None, Some(&own)).await.unwrap();
    assert!(matches!(import(&store, &header, items.clone(), None).await, Err(ImportError::OtherSecret)));
    assert_eq!(store.get(key(1)).await.unwrap(), None);

    let imported = import(&store, &header, items, Some(WhichSecret::Store)).await.unwrap();
    assert_eq!((imported.added, imported.differences), (12, vec![format!("key {}", key(0))]));
    assert_eq!((store.get(key(0)).await.unwrap(), store.caller_secret().unwrap()), (Some(own), secret));
    import(&store, &header, Vec::new(), Some(WhichSecret::Export)).await.unwrap();
    assert_eq!(store.caller_secret().unwrap(), header.caller_secret());
}

#[tokio::test]
async fn every_cut_and_every_changed_byte_is_noticed() {
    let (_backend, store) = filled(1).await;
    let whole = exported(&store).await;
    let header_end = whole.iter().position(|&byte| byte == b'\n').unwrap();
    for position in (0..whole.len() - 1).step_by(3).chain([whole.len() - 2]) {
        let error = decoded(&whole[..position]).err();
        assert!(
            matches!(error, Some(InvalidExport::CutOff(_))) || (position < header_end && error.is_some()),
            "cut at {position}"
        );
        let mut changed = whole.clone();
        changed[position] ^= 1;
        assert!(decoded(&changed).is_err(), "changed at {position}");
    }
    assert!(matches!(decoded(&whole.repeat(2)), Err(InvalidExport::Line(..))));

    let text = String::from_utf8(whole).unwrap();
    assert!(decoded(format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end()).as_bytes()).is_ok());
    let newer = text.replacen("\"oncegate_export\":1", "\"oncegate_export\":2", 1);
    assert_eq!(decoded(newer.as_bytes()).err(), Some(InvalidExport::NewerFormat(2)));
    assert_eq!(decoded(&[0x1f; 10_000]).err(), Some(InvalidExport::NotAnExport));
}

#[tokio::test]
async fn an_export_that_fails_on_the_way_says_why() {
    let (_backend, store) = filled(1).await;
    let mut chunks = export(store.clone()).await.unwrap();
    futures_util::FutureExt::now_or_never(store.close());
    while store.all_meta().await.is_ok() {
        std::thread::yield_now();
    }
    let error = decoded(&chunks.recv().await.unwrap()).err();
    assert_eq!(error, Some(InvalidExport::Failed("the store is closed".into())));
}
