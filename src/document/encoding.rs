//! Decompresses a body according to its `Content-Encoding`, within a size limit.

use std::io::Read;

use bytes::Bytes;
use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::{HeaderMap, header::CONTENT_ENCODING};

/// Stacked encodings are limited, because each one can cost `limit` bytes of decompression.
const MAX_ENCODINGS: usize = 2;

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is too large once decompressed")]
    TooLarge,
    #[error("its Content-Encoding is `{0}`; use gzip, deflate or br")]
    Unsupported(String),
    #[error("it is not the {0} data that its Content-Encoding claims: {1}")]
    Damaged(String, std::io::Error),
}

/// Returns `None` if the body is not compressed.
pub fn decompress(headers: &HeaderMap, body: &Bytes, limit: usize) -> Result<Option<Bytes>, DecodeError> {
    let listed =
        headers.get_all(CONTENT_ENCODING).iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    let codings: Vec<String> = listed
        .map(|coding| String::from_utf8_lossy(coding.trim_ascii()).to_lowercase())
        // Some clients put the character set here, and servers ignore it.
        .filter(|coding| !matches!(coding.as_str(), "" | "identity" | "utf-8" | "utf8"))
        .collect();
    if codings.len() > MAX_ENCODINGS {
        return Err(DecodeError::Unsupported(codings.join(", ")));
    }
    let mut decoded: Option<Bytes> = None;
    for coding in codings.into_iter().rev() {
        decoded = Some(decode_one(coding, decoded.as_ref().unwrap_or(body), limit)?);
    }
    Ok(decoded)
}

fn decode_one(coding: String, body: &[u8], limit: usize) -> Result<Bytes, DecodeError> {
    if body.is_empty() {
        return Ok(Bytes::new());
    }
    let decoder: Box<dyn Read> = match coding.as_str() {
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(body)),
        "deflate" if has_zlib_header(body) => Box::new(ZlibDecoder::new(body)),
        "deflate" => Box::new(DeflateDecoder::new(body)),
        "br" => Box::new(brotli_decompressor::Decompressor::new(body, 8192)),
        _ => return Err(DecodeError::Unsupported(coding)),
    };
    let mut decoded = Vec::new();
    decoder.take(limit as u64 + 1).read_to_end(&mut decoded).map_err(|error| DecodeError::Damaged(coding, error))?;
    if decoded.len() > limit { Err(DecodeError::TooLarge) } else { Ok(decoded.into()) }
}

/// `deflate` means data with a zlib header, but some clients leave the header out.
fn has_zlib_header(body: &[u8]) -> bool {
    matches!(body, &[method, flags, ..] if method & 0x0F == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}
