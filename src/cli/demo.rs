//! `oncegate demo`.

use super::{CliError, Result, block_on, print, serve::StopSignals};
use crate::demo::Demo;

#[derive(clap::Args)]
pub struct Args {
    /// End after the scenes, instead of staying up to be tried with curl
    #[arg(long)]
    exit: bool,
}

pub fn run(args: &Args) -> Result {
    block_on(None, async {
        let mut stop = StopSignals::listen()?;
        let demo = Demo::start().await.map_err(CliError::Other)?;
        let show = async {
            demo.play(&mut |line| drop(print(line))).await.map_err(CliError::Other)?;
            if !args.exit {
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
    })
}
