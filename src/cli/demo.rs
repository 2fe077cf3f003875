//! `oncegate demo`.

use std::net::SocketAddr;

use super::{CliError, Result, block_on, print, serve::StopSignals};
use crate::demo::{Demo, PracticeCms};

/// Show how retries make duplicates in a practice CMS, and how the gate prevents them
///
/// The demo starts a practice CMS and a gate on free ports of this machine, and plays three short scenes. It then
/// prints curl commands for you to try, and stays up until Ctrl-C. It needs no configuration, and keeps nothing.
#[derive(clap::Args)]
pub struct Args {
    /// End after the scenes, instead of staying up until Ctrl-C
    #[arg(long)]
    exit: bool,
    /// Run only the practice CMS, on an address such as 127.0.0.1:8000, until Ctrl-C
    ///
    /// Use it to try `learn`, `drill` and `serve`. The CMS keeps its articles in memory, and never notices a repeat:
    ///
    ///   POST /articles            saves JSON that has an "alias", and perhaps a "title"
    ///   GET /articles?alias=NAME  lists the articles with that alias, or all without it
    ///   GET /articles/ID          shows one article
    ///   DELETE /articles/ID       deletes one article
    ///
    /// With the header "Practice-Fault: slow", a POST is saved and answered a second late.
    /// With "Practice-Fault: drop", it is saved and never answered.
    #[arg(long, value_name = "ADDRESS", conflicts_with = "exit", verbatim_doc_comment)]
    cms: Option<SocketAddr>,
}

pub fn run(args: &Args) -> Result {
    block_on(None, async {
        let stop = StopSignals::listen()?;
        match args.cms {
            Some(address) => serve_cms(address, stop).await,
            None => play(args.exit, stop).await,
        }
    })
}

async fn serve_cms(address: SocketAddr, mut stop: StopSignals) -> Result {
    let (_, address) = PracticeCms::start(address).await.map_err(CliError::Other)?;
    print(format_args!("The practice CMS is at http://{address}/articles, with no gate. Ctrl-C ends it."))?;
    stop.next().await;
    Ok(())
}

async fn play(exits: bool, mut stop: StopSignals) -> Result {
    let demo = Demo::start().await.map_err(CliError::Other)?;
    let show = async {
        demo.play(&mut |line| drop(print(line))).await.map_err(CliError::Other)?;
        if !exits {
            print(demo.instructions())?;
            std::future::pending::<()>().await;
        }
        Ok(())
    };
    let result = tokio::select! {
        result = show => result,
        () = stop.next() => Ok(()),
    };
    demo.end().await;
    result
}
