//! Request bodies in each content coding.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

/// `coding` is `gzip`, `deflate`, `bare deflate` or `br`.
pub fn compress(coding: &str, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    let mut encoder: Box<dyn Write> = match coding {
        "gzip" => Box::new(GzEncoder::new(&mut packed, Compression::fast())),
        "deflate" => Box::new(ZlibEncoder::new(&mut packed, Compression::fast())),
        "bare deflate" => Box::new(DeflateEncoder::new(&mut packed, Compression::fast())),
        _ => Box::new(brotli::CompressorWriter::new(&mut packed, 4096, 1, 22)),
    };
    encoder.write_all(plain).unwrap();
    drop(encoder);
    packed
}

/// Text that stays large when the store compresses it. It is the same in every call.
pub fn noise(length: usize) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..length).map(|_| rng.alphanumeric()).collect()
}
