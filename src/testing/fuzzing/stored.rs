//! Stored key records, the rows of a Redis store, and the export stream.

use std::time::Duration;

use bytes::Bytes;

use crate::{
    inbox::{HighWaterMark, InboxEvent, Receipt},
    ledger::{Evidence, Incoming, Key, KeyEnds, KeyRecord, Policy, SeenWrites, Situation, Timestamp, Trust, decide},
    store::{
        parsers::{RedisRow, decode_record, decode_without_body, encode_record, parse_redis, redis_json},
        transfer::{Decoder, Encoder, Header, InvalidExport, Item},
    },
};

/// Reads the input as a stored record or row, as an export, and as bare lines of items, which get past the export's checksums.
pub fn stored(input: &[u8]) {
    if let Ok(record) = decode_record(Key([0; 32]), &Bytes::copy_from_slice(input)) {
        let listed = decode_without_body(Key([0; 32]), input).expect("a listing can read what a request can");
        assert_eq!((listed.version, listed.metadata), (record.version, record.metadata.clone()));
        exercise_record(&record);
    }
    check_row::<InboxEvent>(input);
    check_row::<Receipt>(input);
    check_row::<HighWaterMark>(input);
    let chunk_size = usize::from(input.last().copied().unwrap_or_default()) + 1;
    assert_eq!(import(input, chunk_size).ok(), import(input, usize::MAX).ok(), "the result depends on the chunk size");

    let items: Vec<Item> =
        input.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let mut encoder = Encoder::new(&Header::new(Timestamp(0), [7; 32], 0));
    for item in &items {
        encoder.push(item);
        if let Item::Key { record, .. } = item {
            exercise_record(record);
        }
    }
    assert_eq!(import(&encoder.finish(), chunk_size), Ok(items));
}

fn check_row<T: RedisRow>(input: &[u8]) {
    let Ok(row) = parse_redis::<T>("row", input) else { return };
    assert!(parse_redis::<T>("row", &redis_json(&row).expect("it was read")).is_ok_and(|read| read == row));
    // An entry of the index is a sort key, this sign, and the row's name.
    assert!(!row.footprint().sort_keys.iter().any(|key| key.contains('|')), "the index would name another row");
}

fn import(export: &[u8], chunk_size: usize) -> Result<Vec<Item>, InvalidExport> {
    let (mut decoder, mut items) = (Decoder::default(), Vec::new());
    for chunk in export.chunks(chunk_size) {
        items.extend(decoder.push(chunk)?);
    }
    items.extend(decoder.finish()?.1);
    Ok(items)
}

fn exercise_record(record: &KeyRecord) {
    let stored = encode_record(record).expect("it is small");
    assert_eq!(decode_record(Key([0; 32]), &stored.into()).ok().as_ref(), Some(record));

    let (now, caller) = (record.created_at, record.last_send.caller);
    let policy = Policy { has_lookup: true, recheck_after: Some(Duration::ZERO), ..Policy::default() };
    let request = Incoming {
        has_found: false,
        caller,
        fingerprint: record.last_send.fingerprint,
        host: "",
        lookup: None,
        has_sent: false,
        arrived_at: now,
        key_ends: KeyEnds::Changed,
        is_declared_retry: false,
        has_other_alias: false,
        user: None,
        newest: None,
    };
    let writes = SeenWrites { deleted_at: Some(now), ..SeenWrites::default() };
    decide(
        Some(record),
        &Situation { request, evidence: &Evidence::default(), policy: &policy, trust: Trust::default(), writes, now },
    );
    let _ = (
        record.lapse(now),
        record.book_lookup(now),
        record.adopt(crate::ledger::ResourceRef::at_url("/a", None), true, now),
        now.to_string(),
    );
    record.answer_for(caller).map(|answer| answer.header_map());
}
