//! Reads a guarded upload that is too large for memory into a temporary file.

use std::{io, sync::Arc};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;

use super::body::BodyReader;
use crate::{
    config::{Limits, OncePlan, Size},
    document::{ContentType, Json, file_name},
    problem::{Code, Problem},
    request::{Head, Spool, Spooler},
    store::Room,
    template::Source,
    upstream::headers,
};

/// Chunks are gathered to this size, since each write takes a trip to a blocking thread.
const WRITE_SIZE: usize = 256 << 10;

/// Whether the body is made of files. One that is made of fields has to be parsed, and so to fit in memory.
pub fn can_spool(head: &Head, plan: &OncePlan) -> bool {
    let media_type = ContentType::of(&head.headers).media_type();
    let is_labelled_fields = media_type == ContentType::URL_ENCODED || media_type.ends_with("json");
    // `curl --data-binary` labels any file a form.
    let has_fields = (is_labelled_fields && file_name(&head.headers).is_none())
        || plan.key.uses(|source| matches!(source, Source::Body(_)));
    !head.headers.contains_key(CONTENT_ENCODING) && (media_type == ContentType::MULTIPART || !has_fields)
}

/// Returns the body's skeleton and its files. `beginning` is what has been read of it.
pub async fn spool(
    reader: &mut BodyReader<'_>,
    head: &Head,
    beginning: Bytes,
    limits: &Limits,
) -> Result<(Bytes, Arc<Spool>), Problem> {
    let length = headers::content_length(&head.headers);
    if length.is_some_and(|length| length > limits.upload.0) {
        return Err(too_large(limits.upload));
    }
    let content_type = ContentType::of(&head.headers);
    let boundary = content_type.boundary().filter(|_| content_type.is_form());
    require_room(length.unwrap_or(0)).map_err(cannot_spool)?;
    let mut spooler = Spooler::new(tempfile::tempfile().map_err(cannot_spool)?, boundary.as_deref());

    reader.begin_spooling().await;
    let (mut gathered, mut total, mut is_last) = (Vec::from(beginning), 0, false);
    while !is_last {
        while gathered.len() < WRITE_SIZE && !is_last {
            let chunk = reader.next_chunk(spooler.held() + gathered.len()).await?;
            is_last = chunk.is_none();
            gathered.extend_from_slice(&chunk.unwrap_or_default());
        }
        // JSON is read whatever its label says, and its fingerprint is not that of its bytes.
        let is_json = total == 0 && is_json(&gathered) && file_name(&head.headers).is_none();
        total += gathered.len();
        if total > limits.upload.0 {
            return Err(too_large(limits.upload));
        }
        let chunk = std::mem::take(&mut gathered);
        let write = move || require_room(chunk.len()).and_then(|()| spooler.push(&chunk)).map(|()| spooler);
        spooler = blocking(write).await?;
        if is_json || spooler.held() > limits.body.0.max(WRITE_SIZE) {
            return Err(Problem::too_large(limits.body));
        }
    }
    let (skeleton, spool) = blocking(move || spooler.finish()).await?;
    if skeleton.len() > limits.body.0 && boundary.is_some() {
        return Err(Problem::too_large(limits.body));
    }
    Ok((skeleton, spool.into()))
}

fn is_json(beginning: &[u8]) -> bool {
    Json::looks_like_json(beginning) && matches!(beginning.trim_ascii_start(), [b'{' | b'[' | 0xEF, ..])
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, Problem> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from).flatten().map_err(cannot_spool)
}

/// The store may be on the same volume, so an upload stops well before the store would.
fn require_room(bytes: usize) -> io::Result<()> {
    let room = Room::at(&std::env::temp_dir())?;
    let left = Room { free: room.free.saturating_sub(bytes as u64), ..room };
    if left.is_low() { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

fn cannot_spool(error: io::Error) -> Problem {
    let directory = std::env::temp_dir();
    tracing::error!(%error, directory = %directory.display(), "cannot spool an upload; set TMPDIR to a writable directory with room");
    Problem::new(Code::Overloaded, "The gate has no room on disk for this upload. Nothing was sent; try again later.")
}

fn too_large(limit: Size) -> Problem {
    let detail = format!(
        "The upload is larger than `limits.upload` ({limit}). Nothing was sent. Send less, or raise the limit."
    );
    Problem::new(Code::BodyTooLarge, detail)
}
