//! A set of changed cells, and its encoding, which is a stored format.

use std::collections::BTreeMap;

use bytes::Buf;
use sled::IVec;

const ABSENT: u16 = u16::MAX;

/// Cells by name; `None` is a cell that is deleted or absent.
pub type Changes = BTreeMap<Vec<u8>, Option<IVec>>;

/// One cell: the length of its name, the length of its content, its name and its content.
pub fn encode(name: &[u8], cell: Option<&[u8]>) -> Vec<u8> {
    let lengths = [name.len() as u16, cell.map_or(ABSENT, |cell| cell.len() as u16)].map(u16::to_be_bytes);
    [lengths.as_flattened(), name, cell.unwrap_or_default()].concat()
}

/// Reads any number of encoded cells.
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
