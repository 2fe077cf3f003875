//! A set of changed cells, and its bytes. These are a stored format.

use std::collections::BTreeMap;

use bytes::Buf;
use sled::IVec;

const ABSENT: u16 = u16::MAX;

/// Cells by name; `None` is a cell that is not there.
pub type Changes = BTreeMap<Vec<u8>, Option<IVec>>;

/// For each cell two lengths, its name and its content.
pub fn encode(changes: &Changes, out: &mut Vec<u8>) {
    for (name, cell) in changes {
        let lengths = [name.len() as u16, cell.as_ref().map_or(ABSENT, |cell| cell.len() as u16)].map(u16::to_be_bytes);
        for part in [lengths.as_flattened(), name, cell.as_deref().unwrap_or_default()] {
            out.extend_from_slice(part);
        }
    }
}

pub fn decode(mut bytes: &[u8]) -> Option<Changes> {
    let mut cells = Changes::new();
    while !bytes.is_empty() {
        let (name_length, cell_length) = (bytes.try_get_u16().ok()?, bytes.try_get_u16().ok()?);
        let name = bytes.split_off(..usize::from(name_length))?;
        let cell = if cell_length == ABSENT { None } else { Some(bytes.split_off(..usize::from(cell_length))?.into()) };
        cells.insert(name.to_vec(), cell);
    }
    Some(cells)
}
