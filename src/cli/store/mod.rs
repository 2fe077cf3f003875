//! `oncegate store`: export, import and verify.

mod output;
mod source;
mod target;

use std::path::{Path, PathBuf};

use output::Output;
use source::{Reader, Source};
use target::{Access, StoreFlags, Target};

use super::{Failure, Result, block_on, print, terminal::printable};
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
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(args: &Args) -> Result {
    logs::init("warn");
    block_on(None, async {
        if let Command::Verify { file: Some(file), json } = &args.command {
            let source = Source::file(Some(file))?;
            return report_intact(&source.name.clone(), Reader::new(source, "checking").skim().await?, *json);
        }
        let access = match &args.command {
            Command::Export { salvage: true, .. } => Access::Salvage,
            Command::Import { file, .. } => check_first(file.as_deref()).await.map(|()| Access::Write)?,
            _ => Access::Read,
        };
        let target = args.store.target(access).await?;
        let result = match &args.command {
            Command::Export { file, .. } => export(&target, file.as_deref()).await,
            Command::Import { file, caller_secret, json } => {
                import(&target, file.as_deref(), *caller_secret, *json).await
            }
            Command::Verify { json, .. } => verify(&target, *json).await,
        };
        target.close().await;
        result
    })
}

async fn export(target: &Target, file: Option<&Path>) -> Result {
    let mut output = Output::open(file)?;
    let mut reader = Reader::new(target.export().await?, "exporting");
    while let Some(part) = reader.next().await? {
        output.write(&part.bytes)?;
    }
    output.finish()?;
    eprintln!("Exported {} from {}.", reader.finish(), target.name);
    Ok(())
}

/// A file is read twice, so that nothing of a bad one is imported. A pipe can only be checked as it comes.
async fn check_first(file: Option<&Path>) -> Result {
    // A named pipe that was opened and closed again would lose its writer.
    if file.is_some_and(|file| file.exists() && !file.is_file()) {
        return Ok(());
    }
    let source = Source::file(file)?;
    if file.is_some_and(Path::is_file) {
        Reader::new(source, "checking").skim().await.map_err(|failure| failure.and("Nothing was imported"))?;
    }
    Ok(())
}

async fn import(target: &Target, file: Option<&Path>, secret: Option<WhichSecret>, json: bool) -> Result {
    let (mut reader, mut imported) = (Reader::new(Source::file(file)?, "importing"), Imported::default());
    let outcome: Result = async {
        while let Some(part) = reader.next().await? {
            if let Some((header, items)) = part.checked {
                imported.merge(target.import(&header, items, secret).await?);
            }
        }
        Ok(())
    }
    .await;
    let (totals, Imported { added, same, different, differences }) = (reader.finish(), &imported);
    match outcome {
        Err(failure) if *added > 0 => {
            Err(failure.and(&format!("Items added before that: {added}; run the import again to add the rest")))
        }
        Err(failure) => Err(failure),
        Ok(()) if json => print(serde_json::json!(imported)),
        Ok(()) => print(format_args!("Read {totals}. Items added to {}: {added}; there already: {same}.", target.name)),
    }?;
    if *different == 0 {
        return Ok(());
    }
    let named: String = differences.iter().map(|name| format!("\n  {}", printable(name))).collect();
    Err(Failure::Other(format!(
        "{different} item(s) were left out, because the store has something else in their place. To take a key from \
         the export, release it and import again. They include:{named}"
    )))
}

async fn verify(target: &Target, json: bool) -> Result {
    report_intact(&target.name, Reader::new(target.export().await?, "checking").skim().await?, json)
}

fn report_intact(name: &str, totals: Totals, json: bool) -> Result {
    if json { print(serde_json::json!(totals)) } else { print(format_args!("Intact: {name} holds {totals}.")) }
}

impl Failure {
    fn and(self, more: &str) -> Self {
        match self {
            Self::Other(message) => Self::Other(format!("{}. {more}", message.trim_end_matches('.'))),
            usage => usage,
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Other(error.to_string())
    }
}
