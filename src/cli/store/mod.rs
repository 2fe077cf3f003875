//! `oncegate store`: export, import and verify.

mod handle;
mod reader;
mod rotation;
mod writer;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use handle::{OpenMode, StoreFlags, StoreHandle};
use reader::{ExportReader, ExportStream};
use writer::ExportWriter;

use super::{CliError, Result, block_on, print, terminal::printable};
use crate::{
    store::{
        StoreError,
        transfer::{Imported, Totals, WhichSecret},
    },
    telemetry::logs,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    store: StoreFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Copy every key and webhook event. The copy holds stored answers, so keep it private
    Export {
        /// Where to write it [default: standard output]
        file: Option<PathBuf>,
        /// Copy what can still be read of a damaged sled store
        #[arg(long, requires = "data")]
        salvage: bool,
    },
    /// Add the items of an export. Nothing in the store is replaced
    Import {
        /// The export [default: standard input]
        file: Option<PathBuf>,
        /// If the store has keys of its own already: whose callers keep their replays
        #[arg(long, value_name = "WHOSE")]
        caller_secret: Option<WhichSecret>,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Read the whole store, or an export, and say whether it is intact
    Verify {
        /// An export to check instead of the store; `-` is standard input
        file: Option<PathBuf>,
        /// If the export is intact, delete all but the newest COUNT exports in its directory
        #[arg(long, value_name = "COUNT", requires = "file")]
        keep: Option<NonZeroUsize>,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(args: &Args) -> Result {
    logs::init("warn");
    block_on(None, async {
        if let Command::Verify { file: Some(file), keep, json } = &args.command {
            let stream = ExportStream::file(Some(file))?;
            report_intact(&stream.name.clone(), ExportReader::new(stream, "checking").verify().await?, *json)?;
            return keep.map_or(Ok(()), |count| rotation::keep_newest(file, count));
        }
        let mode = match &args.command {
            Command::Export { salvage: true, .. } => OpenMode::Salvage,
            Command::Import { file, .. } => {
                verify_before_import(file.as_deref()).await?;
                OpenMode::Write
            }
            _ => OpenMode::Read,
        };
        let store = args.store.open(mode).await?;
        let result = match &args.command {
            Command::Export { file, .. } => export(&store, file.as_deref()).await,
            Command::Import { file, caller_secret, json } => {
                import(&store, file.as_deref(), *caller_secret, *json).await
            }
            Command::Verify { json, .. } => verify(&store, *json).await,
        };
        store.close().await;
        result
    })
}

async fn export(store: &StoreHandle, file: Option<&Path>) -> Result {
    let mut writer = ExportWriter::open(file)?;
    let mut reader = ExportReader::new(store.export().await?, "exporting");
    while let Some(chunk) = reader.next().await? {
        writer.write(&chunk.bytes)?;
    }
    writer.finish()?;
    eprintln!("Exported {} from {}.", reader.finish(), store.name);
    Ok(())
}

/// Reads a file once before the import, so that nothing of a bad one is imported. A pipe is verified as it is imported.
async fn verify_before_import(file: Option<&Path>) -> Result {
    // Opening and closing a named pipe would make its writer exit.
    if file.is_some_and(|file| file.exists() && !file.is_file()) {
        return Ok(());
    }
    let stream = ExportStream::file(file)?;
    if file.is_some_and(Path::is_file) {
        ExportReader::new(stream, "checking")
            .verify()
            .await
            .map_err(|error| error.with_note("Nothing was imported"))?;
    }
    Ok(())
}

async fn import(store: &StoreHandle, file: Option<&Path>, secret: Option<WhichSecret>, json: bool) -> Result {
    let (mut reader, mut imported) = (ExportReader::new(ExportStream::file(file)?, "importing"), Imported::default());
    let outcome: Result = async {
        while let Some(chunk) = reader.next().await? {
            if let Some((header, items)) = chunk.verified {
                imported.merge(store.import(&header, items, secret).await?);
            }
        }
        Ok(())
    }
    .await;
    let (totals, Imported { added, same, different, differences }) = (reader.finish(), &imported);
    match outcome {
        Err(error) if *added > 0 => {
            Err(error.with_note(&format!("Items added before that: {added}; run the import again to add the rest")))
        }
        Err(error) => Err(error),
        Ok(()) if json => print(serde_json::json!(imported)),
        Ok(()) => print(format_args!("Read {totals}. Items added to {}: {added}; there already: {same}.", store.name)),
    }?;
    if *different == 0 {
        return Ok(());
    }
    let named: String = differences.iter().map(|name| format!("\n  {}", printable(name))).collect();
    Err(CliError::Other(format!(
        "{different} item(s) were left out, because the store has something else in their place. To take a key from \
         the export, release it and import again. They include:{named}"
    )))
}

async fn verify(store: &StoreHandle, json: bool) -> Result {
    report_intact(&store.name, ExportReader::new(store.export().await?, "checking").verify().await?, json)
}

fn report_intact(name: &str, totals: Totals, json: bool) -> Result {
    if json { print(serde_json::json!(totals)) } else { print(format_args!("Intact: {name} holds {totals}.")) }
}

impl CliError {
    fn with_note(self, note: &str) -> Self {
        match self {
            Self::Other(message) => Self::Other(format!("{}. {note}", message.trim_end_matches('.'))),
            usage => usage,
        }
    }
}

impl From<StoreError> for CliError {
    fn from(error: StoreError) -> Self {
        Self::Other(error.to_string())
    }
}
