//! Reads an export from a file, a store or a gate, verifies it, and shows a progress bar.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{self, LocalBoxStream},
};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::{
    cli::{CliError, Result, terminal::printable},
    store::transfer::{Decoder, Header, InvalidExport, Item, Totals},
};

/// This is also about the size of each request that an import sends to a running gate.
const CHUNK_SIZE: u64 = 1 << 20;

pub struct ExportStream {
    pub name: String,
    pub chunks: LocalBoxStream<'static, io::Result<Bytes>>,
}

impl ExportStream {
    pub fn file(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|&path| path != "-");
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let mut input: Box<dyn Read> = match path {
            None if io::stdin().is_terminal() => return Err(CliError::Usage("name an export, or pipe one in".into())),
            None => Box::new(io::stdin()),
            Some(path) => {
                Box::new(File::open(path).map_err(|error| CliError::Usage(format!("cannot read {name}: {error}")))?)
            }
        };
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            match input.by_ref().take(CHUNK_SIZE).read_to_end(&mut chunk) {
                Ok(0) => None,
                Ok(_) => Some(Ok(chunk.into())),
                Err(error) => Some(Err(error)),
            }
        });
        Ok(Self { name, chunks: stream::iter(chunks).boxed_local() })
    }
}

pub struct ExportReader {
    stream: ExportStream,
    decoder: Decoder,
    progress: ProgressBar,
    has_ended: bool,
}

pub struct ExportChunk {
    pub bytes: Bytes,
    /// The items that these bytes completed, and whose checksum has been verified.
    pub verified: Option<(Header, Vec<Item>)>,
}

impl ExportReader {
    pub fn new(stream: ExportStream, activity: &'static str) -> Self {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} keys and events, {eta} left");
        let progress = ProgressBar::no_length().with_style(style.expect("a valid template")).with_message(activity);
        Self {
            stream,
            decoder: Decoder::default(),
            progress: progress.with_finish(ProgressFinish::AndClear),
            has_ended: false,
        }
    }

    /// Returns `None` only at the end of a complete export. One that is cut off is an error.
    pub async fn next(&mut self) -> Result<Option<ExportChunk>> {
        if self.has_ended {
            return Ok(None);
        }
        let name = &self.stream.name;
        let invalid =
            |error: InvalidExport| CliError::Other(format!("{name} is not usable: {}", printable(&error.to_string())));
        let chunk = self.stream.chunks.next().await.transpose();
        let Some(bytes) = chunk.map_err(|error| CliError::Other(format!("cannot read {name}: {error}")))? else {
            self.has_ended = true;
            return Ok(Some(ExportChunk {
                bytes: Bytes::new(),
                verified: Some(self.decoder.finish().map_err(invalid)?),
            }));
        };
        let items = self.decoder.push(&bytes).map_err(invalid)?;
        let (header, totals) = (self.decoder.header(), self.decoder.totals());
        self.progress.set_length(header.map_or(0, |header| header.estimate).max(totals.keys + totals.events));
        self.progress.set_position(totals.keys + totals.events);
        let verified = match header {
            Some(header) if !items.is_empty() => Some((header.clone(), items)),
            _ => None,
        };
        Ok(Some(ExportChunk { bytes, verified }))
    }

    pub async fn verify(mut self) -> Result<Totals> {
        while self.next().await?.is_some() {}
        Ok(self.finish())
    }

    pub fn finish(self) -> Totals {
        self.decoder.totals()
    }
}
