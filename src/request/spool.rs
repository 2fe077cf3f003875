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

use crate::{
    document::{
        MAX_FIELDS,
        multipart::{self, PartHeaders},
    },
    random::random,
};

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
    /// `None` if the whole body is one file, or no more parts can follow.
    delimiter: Option<Vec<u8>>,
    /// What has arrived, and is in neither the skeleton nor the file yet.
    pending: Vec<u8>,
    /// Whether `pending` begins with a new line, as it does at the start of the body and of a part's content.
    starts_line: bool,
    place: Place,
    parts: usize,
}

enum Place {
    /// At a delimiter, which the part's headers follow.
    Headers,
    /// In a text field, or outside the parts.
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
            delimiter: boundary.map(|boundary| [b"--", boundary].concat()),
            pending: Vec::new(),
            parts: 0,
            starts_line: true,
            place: if boundary.is_some() { Place::Text } else { Place::File },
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

    /// Moves on to the next place in the body, and says whether it got there. The parts must be the very ones that the
    /// form's parser finds, or a field could vanish into a file, and the key with it.
    fn advance(&mut self) -> io::Result<bool> {
        if let Place::Headers = self.place {
            return Ok(self.take_headers());
        }
        let find = |delimiter: &Vec<u8>| multipart::delimiters(&self.pending, delimiter, self.starts_line).next();
        if let Some(at) = self.delimiter.as_ref().and_then(find) {
            let length = multipart::without_line_break(&self.pending[..at]).len();
            self.take_content(length)?;
            self.end_content();
            self.skeleton.extend(self.pending.drain(..at - length));
            return Ok(true);
        }
        let kept = self.delimiter.as_ref().map_or(0, |delimiter| delimiter.len() + DELIMITER_CONTEXT);
        let certain = self.pending.len().saturating_sub(kept);
        if certain >= SMALLEST_SPOOLED {
            self.take_content(certain)?;
        }
        Ok(false)
    }

    /// Says whether the headers had all arrived.
    fn take_headers(&mut self) -> bool {
        let is_last =
            self.delimiter.as_ref().is_some_and(|delimiter| self.pending[delimiter.len()..].starts_with(b"--"));
        let headers = PartHeaders::read(&self.pending);
        // No real form has such long headers, or so many parts. The rest stays in memory, until it reaches its limit.
        let is_endless = self.parts > MAX_FIELDS || (headers.is_none() && self.pending.len() > 2 * SMALLEST_SPOOLED);
        if is_last || is_endless {
            (self.delimiter, self.place) = (None, Place::Text);
            return true;
        }
        let Some(PartHeaders { length, filename, .. }) = headers else { return false };
        self.skeleton.extend(self.pending.drain(..length));
        self.parts += 1;
        self.starts_line = true;
        self.place = if filename.is_some() { Place::File } else { Place::Text };
        true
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
        self.starts_line = false;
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
