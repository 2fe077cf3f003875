//! The parts of the canonical form that JSON and forms share. A fingerprint is the hash of that form, and fingerprints
//! are stored, so the form must never change.

use std::{borrow::Cow, ops::Range};

use blake3::Hasher;

/// Builds the canonical form of an object or a form. Members are sorted by name, and repeated names keep their order.
pub struct CanonicalObject<'a> {
    /// Where the first member's value begins in the output.
    start: usize,
    /// Each member's name, and where its canonical value lies in the output.
    members: Vec<(Cow<'a, [u8]>, Range<usize>)>,
    /// The hasher is boxed, because one in each frame of deep nesting would overflow the stack.
    earlier_batches: Option<Box<Hasher>>,
}

impl<'a> CanonicalObject<'a> {
    /// Members are sorted in batches of this many, since sorting millions would take many times the body's memory.
    const BATCH: usize = 65_536;

    pub fn begin(out: &[u8]) -> Self {
        Self { start: out.len(), members: Vec::new(), earlier_batches: None }
    }

    /// Adds the member `name`, whose canonical value is `out[from..]`.
    #[inline(never)]
    pub fn add(&mut self, name: Cow<'a, [u8]>, from: usize, out: &mut Vec<u8>) {
        self.members.push((name, from..out.len()));
        if self.members.len() == Self::BATCH {
            self.earlier_batches = Some(self.hash_batch(out).into());
        }
    }

    /// Replaces the members' values in `out` with one digest, which keeps the cost of nesting linear.
    #[inline(never)]
    pub fn finish(mut self, out: &mut Vec<u8>) {
        let digest = self.hash_batch(out).finalize();
        out.push(b'o');
        out.extend_from_slice(digest.as_bytes());
    }

    fn hash_batch(&mut self, out: &mut Vec<u8>) -> Hasher {
        self.members.sort_by(|a, b| a.0.cmp(&b.0));
        let mut hasher = self.earlier_batches.take().map_or_else(Hasher::new, |earlier| *earlier);
        for (name, span) in self.members.drain(..) {
            hasher.update(&(name.len() as u64).to_le_bytes());
            hasher.update(&name);
            hasher.update(&out[span]);
        }
        out.truncate(self.start);
        hasher
    }
}

/// Appends the canonical form of a string. A long string is reduced to its digest, so that it is not copied.
pub fn push_string(out: &mut Vec<u8>, bytes: &[u8]) {
    match u8::try_from(bytes.len()) {
        Ok(length) => {
            out.extend_from_slice(&[b's', length]);
            out.extend_from_slice(bytes);
        }
        Err(_) => push_digest(out, blake3::hash(bytes)),
    }
}

pub fn push_digest(out: &mut Vec<u8>, digest: blake3::Hash) {
    out.push(b'S');
    out.extend_from_slice(digest.as_bytes());
}
