//! Keeps the files of a large upload on disk, and the rest of its body in memory.
//!
//! That rest is the *skeleton*: the body with a short placeholder where each large file was. It can be parsed, routed
//! and stamped like any other body, and has the same fingerprint as the whole would have.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    sync::Arc,
};

use blake3::{Hash, Hasher};
use bytes::Bytes;
use memchr::memmem;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::{document::MAX_FIELDS, random::random};

/// A smaller file stays in the skeleton.
const SMALLEST_SPOOLED: usize = 64 << 10;
const READ_SIZE: u64 = 256 << 10;
/// Enough to see the line break before a delimiter, and what follows it.
const DELIMITER_CONTEXT: usize = 4;

#[derive(Debug)]
pub struct Spool {
    file: File,
    /// In the order of the body, which is also that of the file.
    pieces: Vec<Piece>,
}

#[derive(Debug)]
struct Piece {
    placeholder: Vec<u8>,
    length: u64,
    digest: Hash,
}

/// Takes a body chunk by chunk.
pub struct Spooler {
    spool: Spool,
    skeleton: Vec<u8>,
    /// The line break and boundary that end a part. `None` if the whole body is one file.
    delimiter: Option<Vec<u8>>,
    /// What has arrived, and is in neither the skeleton nor the file yet.
    pending: Vec<u8>,
    place: Place,
    parts: usize,
}

enum Place {
    Headers,
    /// In a text field, or before the first part.
    Text,
    /// In a file that may yet turn out to be small.
    File,
    Spooled(Box<Hasher>),
}

impl Spool {
    /// The digest of the file that `value` stands for, if it is a placeholder.
    pub fn digest_of(&self, value: &[u8]) -> Option<Hash> {
        self.pieces.iter().find(|piece| piece.placeholder == value).map(|piece| piece.digest)
    }

    /// The length of the file that `value` stands for, if it is a placeholder.
    pub fn length_of(&self, value: &[u8]) -> Option<u64> {
        self.pieces.iter().find(|piece| piece.placeholder == value).map(|piece| piece.length)
    }

    /// How much longer the whole body is than its skeleton.
    pub fn extra_length(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.length - piece.placeholder.len() as u64).sum()
    }

    pub async fn write_whole(
        self: &Arc<Self>,
        mut skeleton: &[u8],
        out: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let mut offset = 0;
        for Piece { placeholder, length, .. } in &self.pieces {
            let at = memmem::find(skeleton, placeholder).ok_or(io::ErrorKind::InvalidData)?;
            out.write_all(&skeleton[..at]).await?;
            skeleton = &skeleton[at + placeholder.len()..];
            let end = offset + length;
            while offset < end {
                let (spool, mut chunk) = (self.clone(), vec![0; READ_SIZE.min(end - offset) as usize]);
                let read = move || spool.file.read_exact_at(&mut chunk, offset).map(|()| chunk);
                let chunk = tokio::task::spawn_blocking(read).await??;
                out.write_all(&chunk).await?;
                offset += chunk.len() as u64;
            }
        }
        out.write_all(skeleton).await
    }
}

impl Spooler {
    /// `boundary` is that of a multipart form.
    pub fn new(file: File, boundary: Option<&[u8]>) -> Self {
        Self {
            spool: Spool { file, pieces: Vec::new() },
            skeleton: Vec::new(),
            delimiter: boundary.map(|boundary| [b"\n--", boundary].concat()),
            pending: Vec::new(),
            parts: 0,
            // The first delimiter has no line break before it, so it counts among the first part's headers.
            place: if boundary.is_some() { Place::Headers } else { Place::File },
        }
    }

    /// How much of the body is in memory.
    pub fn held(&self) -> usize {
        self.skeleton.len() + self.pending.len()
    }

    pub fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        // Each step moves what is pending, so that is kept short however large the chunk is.
        for piece in chunk.chunks(SMALLEST_SPOOLED) {
            self.pending.extend_from_slice(piece);
            while self.advance()? {}
        }
        Ok(())
    }

    /// Returns the skeleton, and the files.
    pub fn finish(mut self) -> io::Result<(Bytes, Spool)> {
        self.take_content(self.pending.len())?;
        self.end_content();
        Ok((self.skeleton.into(), self.spool))
    }

    /// Moves on to the next place in the body, and says whether it got there.
    fn advance(&mut self) -> io::Result<bool> {
        // Nothing that is this long, or has this many parts, is a form that can be read. It only has to reach its limit.
        if matches!(self.place, Place::Headers)
            && (self.parts > MAX_FIELDS || self.pending.len() > 2 * SMALLEST_SPOOLED)
        {
            (self.delimiter, self.place) = (None, Place::Text);
        }
        if let Place::Headers = self.place {
            let blank_lines = [&b"\n\r\n"[..], b"\n\n"].into_iter();
            let ends = blank_lines.filter_map(|blank| Some(memmem::find(&self.pending, blank)? + blank.len()));
            let Some(end) = ends.min() else { return Ok(false) };
            let is_file = memmem::find(&self.pending[..end].to_ascii_lowercase(), b"filename=").is_some();
            self.skeleton.extend(self.pending.drain(..end));
            self.parts += 1;
            self.place = if is_file { Place::File } else { Place::Text };
            return Ok(true);
        }
        if let Some(end) = self.end_of_content() {
            self.take_content(end)?;
            self.end_content();
            return Ok(true);
        }
        let kept = self.delimiter.as_ref().map_or(0, |delimiter| delimiter.len() + DELIMITER_CONTEXT);
        let certain = self.pending.len().saturating_sub(kept);
        if certain >= SMALLEST_SPOOLED {
            self.take_content(certain)?;
        }
        Ok(false)
    }

    /// Where the line break before the next delimiter begins. The rule is that of `document::multipart`.
    fn end_of_content(&self) -> Option<usize> {
        let delimiter = self.delimiter.as_ref()?;
        let ends_line = |at: &usize| {
            matches!(self.pending[at + delimiter.len()..], [b'\r' | b'\n' | b' ' | b'\t', ..] | [b'-', b'-', ..])
        };
        let at = memmem::find_iter(&self.pending, delimiter).find(ends_line)?;
        Some(at - usize::from(self.pending[..at].ends_with(b"\r")))
    }

    fn take_content(&mut self, length: usize) -> io::Result<()> {
        if matches!(self.place, Place::File) && length >= SMALLEST_SPOOLED {
            self.place = Place::Spooled(Box::default());
        }
        if let Place::Spooled(hasher) = &mut self.place {
            hasher.update(&self.pending[..length]);
            self.spool.file.write_all(&self.pending[..length])?;
        } else {
            self.skeleton.extend_from_slice(&self.pending[..length]);
        }
        self.pending.drain(..length);
        Ok(())
    }

    fn end_content(&mut self) {
        if let Place::Spooled(hasher) = std::mem::replace(&mut self.place, Place::Headers) {
            let placeholder = format!("spooled {}", hex::encode(random::<16>())).into_bytes();
            self.skeleton.extend_from_slice(&placeholder);
            self.spool.pieces.push(Piece { placeholder, length: hasher.count(), digest: hasher.finalize() });
        }
    }
}
