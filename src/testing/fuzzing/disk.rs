//! The files of a sled store. A fuzzer cannot guess checksums, so the input is also read with the right ones added.

use std::fs;

use crate::{
    inbox::{HighWaterMark, InboxEvent, Receipt},
    store::parsers::{
        InboxRow, Table,
        disk::{
            Directory, Journal, Manifest, Read, Remains, SEGMENT_BYTES, check_gaps, decode_changes, encode_change,
            overwritten_by,
        },
        encode_payload, load_payload,
    },
};

/// Parts the input into the messages of a log.
const SEPARATOR: u8 = 0xfe;
/// sled's kinds of message for a freed page, a whole page, and a change to a page.
const KINDS: [u8; 3] = [4, NODE, 10];
const NODE: u8 = 8;
/// A value of this length fits the first cell of its entry.
const SHORT: usize = 16 << 10;

/// Reads the input as each of a store's files, as the messages of sled's log, and as cells.
pub fn disk(input: &[u8]) {
    check_changes(input);
    check_journal(input);
    let folder = tempfile::tempdir().expect("a directory can be made");
    let directory = Directory::lock(folder.path()).expect("it is new");
    let write = |name: &str, content: &[u8]| fs::write(folder.path().join(name), content).expect("the disk has room");

    write("witness", input);
    if let Ok(point) = directory.read_marker() {
        let point = point.expect("the file is there");
        assert!(input.starts_with(format!("oncegate-witness-1 {:016x} {:016x} ", point.store, point.batch).as_bytes()));
    }
    let salvage = |log: &[u8]| {
        write("sled/db", log);
        let _ = check_gaps(&directory, 2);
        let remains = Remains::find(&directory).expect("damage is no error");
        let _ = remains.scan(&[], None, 16);
        remains
    };
    salvage(input);
    let mut remains = salvage(&log_of(input));
    let last = remains.cell(b"\xfflast").expect("the log can be read");
    assert_eq!(last.as_deref(), Some(&b"whole"[..]), "a whole page after the damage is lost");

    remains.overlay = decode_changes(input).unwrap_or_default();
    let _ = remains.scan(&[], None, 16);
    check_entry(remains, &input[..input.len().min(SHORT)]);
}

/// The undo log and the journal both hold changes.
fn check_changes(input: &[u8]) {
    let changes = decode_changes(input);
    let piece = [&7u64.to_be_bytes(), input].concat();
    assert_eq!(overwritten_by(7, &piece).ok(), changes);
    assert_eq!(overwritten_by(8, &piece).ok(), Some(Default::default()), "another batch would be rolled back");
    if let Some(changes) = changes {
        let written: Vec<_> = changes.iter().flat_map(|(name, cell)| encode_change(name, cell.as_deref())).collect();
        assert_eq!(decode_changes(&written), Some(changes));
    }
}

fn check_journal(input: &[u8]) {
    Journal::parse(input);
    let Some((manifest, changes)) = input.split_at_checked(Manifest::LENGTH) else { return };
    let manifest = Manifest::from_bytes(manifest).ok().map(Manifest::to_bytes);
    // The first number is the format, which is always written as the current one.
    assert!(manifest.as_ref().is_none_or(|written| written[8..] == input[8..Manifest::LENGTH]));

    let checked = [&(input.len() as u32).to_be_bytes(), input].concat();
    let frame = [&crc32fast::hash(&checked).to_be_bytes(), &checked[..]].concat();
    let read = Journal::parse(&frame).map(|journal| (journal.manifest.to_bytes(), journal.changes));
    assert_eq!(read, manifest.zip(decode_changes(changes)));
    assert!(Journal::parse(&frame[..frame.len() - 1]).is_none(), "a frame that is cut off is applied");
}

/// Stores `value` in each of the inbox's tables, as the first releases did, and then with its own first bytes as its length.
fn check_entry(mut cells: Remains, value: &[u8]) {
    let put = |cells: &mut Remains, key: &[u8], length: &[u8], value: &[u8]| {
        let cell = [&crc32fast::hash(&[key, value].concat()).to_be_bytes(), length, value].concat();
        cells.overlay.insert([&[1], key].concat(), Some(cell.into()));
    };
    let id = 7u64.to_be_bytes();
    for table in [Table::Events, Table::Receipts, Table::Marks, Table::Payloads] {
        let key = table.key(&[&id]);
        put(&mut cells, &key, &(value.len() as u32).to_be_bytes(), value);
        assert_eq!(cells.get(&key).ok().flatten().as_deref(), Some(value));
    }
    let _ = (InboxEvent::load(&cells, &id), Receipt::load(&cells, &id), HighWaterMark::load(&cells, &id));
    if let Ok(Some(payload)) = load_payload(&cells, 7) {
        let written = encode_payload(&payload).expect("it was read");
        put(&mut cells, &Table::Payloads.key(&[&id]), &(written.len() as u32).to_be_bytes(), &written);
        assert_eq!(load_payload(&cells, 7).ok(), Some(Some(payload)));
    }
    if let Some((length, value)) = value.split_at_checked(4) {
        put(&mut cells, b"other", length, value);
        let _ = cells.get(b"other");
    }
}

/// A segment with a message for each part of the input, or with the part itself as damage. A whole page comes last.
fn log_of(input: &[u8]) -> Vec<u8> {
    // The segment's number depends on the input, so that the damage cannot hold a message of this segment.
    let segment = u64::from(crc32fast::hash(input));
    let with_checksum = |first: &[u8], second: &[u8]| {
        [&(!crc32fast::hash(&[second, first].concat())).to_le_bytes(), first, second].concat()
    };
    let message = |kind: u8, page: u8, body: &[u8]| {
        let numbers = [body.len() as u64, segment, page.into()].map(|it| [&[255], &it.to_le_bytes()[..]].concat());
        with_checksum(&[&[kind], &numbers.concat()[..]].concat(), body)
    };
    let position = (segment * SEGMENT_BYTES as u64) ^ i64::MAX.cast_unsigned();
    let mut log = with_checksum(&position.to_le_bytes().repeat(2), &[]);
    for part in input.split(|&byte| byte == SEPARATOR) {
        log.extend(match *part {
            [kind, page, ref body @ ..] if KINDS.contains(&kind) => message(kind, page % 4, body),
            _ => part.to_vec(),
        });
    }
    [log, message(NODE, 4, b"\0\0\0\0\x01\xff\0\0\x01\x05\xfflast\x05whole")].concat()
}
