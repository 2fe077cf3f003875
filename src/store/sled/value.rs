//! A key record as one sled value: a format byte, the length of the first part, and two parts.
//!
//! The first part is the record's JSON, and the second its answer's body. Format 1 has them as they are. In format 2,
//! which is the one written, each is a zstd frame of its own, so that a listing need not decompress the body.
//!
//! The store's own format does not change with this one. A release that knows only format 1 thus still starts, and
//! refuses just the keys that it cannot read, where a rollback would otherwise take the site down.

use std::{cell::RefCell, io, sync::LazyLock};

use bytes::Bytes;
use zstd::{
    bulk::{Compressor, Decompressor},
    dict::{DecoderDictionary, EncoderDictionary},
    zstd_safe::get_frame_content_size,
};

use crate::{
    ledger::{Key, KeyRecord},
    store::{Result, StoreError, record},
};

const PLAIN: u8 = 1;
const COMPRESSED: u8 = 2;
const ZSTD_LEVEL: i32 = 1;
/// Text that most records have, and that a single one is too short to teach the compressor. Format 2 cannot be read
/// without these very bytes, so they must never change.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");

static ENCODER_DICTIONARY: LazyLock<EncoderDictionary> =
    LazyLock::new(|| EncoderDictionary::copy(DICTIONARY, ZSTD_LEVEL));
static DECODER_DICTIONARY: LazyLock<DecoderDictionary> = LazyLock::new(|| DecoderDictionary::copy(DICTIONARY));

// Making a context takes longer than using it on one record.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        Compressor::with_prepared_dictionary(&ENCODER_DICTIONARY).expect("the dictionary is valid").into();
    static DECOMPRESSOR: RefCell<Decompressor<'static>> =
        Decompressor::with_prepared_dictionary(&DECODER_DICTIONARY).expect("the dictionary is valid").into();
}

/// Even a claim is compressed: sled keeps what was overwritten for a long time, so it adds to the store's size.
pub fn encode(record: &KeyRecord) -> Result<Vec<u8>> {
    let (json, body) = record::split(record)?;
    let (json, body) = (compress(json.as_bytes())?, compress(&body)?);
    let length = u32::try_from(json.len()).map_err(|_| StoreError::Unavailable("a record is over 4 GiB".into()))?;
    Ok([&[COMPRESSED][..], &length.to_be_bytes(), &json, &body].concat())
}

pub fn decode(key: Key, value: &Bytes) -> Result<KeyRecord> {
    let parts = Parts::of(value).ok_or_else(|| cut_off(key))?;
    let body =
        if parts.format == COMPRESSED { decompress(key, parts.body)?.into() } else { value.slice_ref(parts.body) };
    parts.into_record(key, body)
}

/// Leaves the answer's body empty. `beginning` is the value, or any start of it that [`has_record`].
pub fn decode_without_body(key: Key, beginning: &[u8]) -> Result<KeyRecord> {
    Parts::of(beginning).ok_or_else(|| cut_off(key))?.into_record(key, Bytes::new())
}

/// Whether this beginning of a value has all of its first part.
pub fn has_record(beginning: &[u8]) -> bool {
    Parts::of(beginning).is_some()
}

struct Parts<'a> {
    format: u8,
    json: &'a [u8],
    body: &'a [u8],
}

impl<'a> Parts<'a> {
    fn of(value: &'a [u8]) -> Option<Self> {
        let (&[format, length @ ..], rest) = value.split_first_chunk::<5>()?;
        let (json, body) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
        Some(Self { format, json, body })
    }

    fn into_record(self, key: Key, body: Bytes) -> Result<KeyRecord> {
        match self.format {
            PLAIN => record::join(key, record::FORMAT, self.json, body),
            COMPRESSED => record::join(key, record::FORMAT, &decompress(key, self.json)?, body),
            other => {
                Err(record::unreadable(key, format_args!("it has format {other}, which this oncegate does not know")))
            }
        }
    }
}

/// An empty part stays empty.
fn compress(bytes: &[u8]) -> Result<Vec<u8>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    Ok(COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes))?)
}

fn decompress(key: Key, frame: &[u8]) -> Result<Vec<u8>> {
    let read = || -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if !frame.is_empty() {
            let size = get_frame_content_size(frame).ok().flatten().and_then(|size| u32::try_from(size).ok());
            bytes.try_reserve_exact(size.ok_or(io::ErrorKind::InvalidData)? as usize)?;
            DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(frame, &mut bytes))?;
        }
        Ok(bytes)
    };
    read().map_err(|error| record::unreadable(key, format_args!("it cannot be decompressed ({error})")))
}

fn cut_off(key: Key) -> StoreError {
    record::unreadable(key, "it is cut off")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_dictionary_has_not_changed() {
        assert_eq!((super::DICTIONARY.len(), crc32fast::hash(super::DICTIONARY)), (2051, 0xf3f2_5678));
    }
}
