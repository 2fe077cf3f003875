//! Reading an export from a file, a store or a gate, with every check and a progress bar.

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
    cli::{Failure, Result, terminal::printable},
    store::transfer::{DecodeError, Decoder, Header, Item, Totals},
};

/// Also the size of the parts in which an import reaches a running gate.
const PIECE: u64 = 1 << 20;

pub struct Source {
    pub name: String,
    pub pieces: LocalBoxStream<'static, io::Result<Bytes>>,
}

impl Source {
    pub fn file(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|&path| path != "-");
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let mut input: Box<dyn Read> = match path {
            None if io::stdin().is_terminal() => return Err(Failure::Usage("name an export, or pipe one in".into())),
            None => Box::new(io::stdin()),
            Some(path) => {
                Box::new(File::open(path).map_err(|error| Failure::Usage(format!("cannot read {name}: {error}")))?)
            }
        };
        let pieces = std::iter::from_fn(move || {
            let mut piece = Vec::new();
            input.by_ref().take(PIECE).read_to_end(&mut piece).map(|size| (size > 0).then(|| piece.into())).transpose()
        });
        Ok(Self { name, pieces: stream::iter(pieces).boxed_local() })
    }
}

pub struct Reader {
    source: Source,
    decoder: Decoder,
    progress: ProgressBar,
    has_ended: bool,
}

pub struct Part {
    pub bytes: Bytes,
    /// The items that these bytes have completed and vouched for.
    pub checked: Option<(Header, Vec<Item>)>,
}

impl Reader {
    pub fn new(source: Source, activity: &'static str) -> Self {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} keys and events, {eta} left");
        let progress = ProgressBar::no_length().with_style(style.expect("a valid template")).with_message(activity);
        Self {
            source,
            decoder: Decoder::default(),
            progress: progress.with_finish(ProgressFinish::AndClear),
            has_ended: false,
        }
    }

    /// Returns `None` only after a whole export.
    pub async fn next(&mut self) -> Result<Option<Part>> {
        if self.has_ended {
            return Ok(None);
        }
        let name = &self.source.name;
        let flawed =
            |flaw: DecodeError| Failure::Other(format!("{name} is not usable: {}", printable(&flaw.to_string())));
        let piece = self.source.pieces.next().await.transpose();
        let Some(bytes) = piece.map_err(|error| Failure::Other(format!("cannot read {name}: {error}")))? else {
            self.has_ended = true;
            return Ok(Some(Part { bytes: Bytes::new(), checked: Some(self.decoder.finish().map_err(flawed)?) }));
        };
        let items = self.decoder.push(&bytes).map_err(flawed)?;
        let (header, totals) = (self.decoder.header(), self.decoder.totals());
        self.progress.set_length(header.map_or(0, |header| header.estimate).max(totals.keys + totals.events));
        self.progress.set_position(totals.keys + totals.events);
        Ok(Some(Part { bytes, checked: header.filter(|_| !items.is_empty()).map(|header| (header.clone(), items)) }))
    }

    pub async fn skim(mut self) -> Result<Totals> {
        while self.next().await?.is_some() {}
        Ok(self.finish())
    }

    pub fn finish(self) -> Totals {
        self.decoder.totals()
    }
}
