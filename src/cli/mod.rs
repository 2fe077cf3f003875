//! The command line: one file for each group of commands.

mod audit;
mod bulk;
mod canaries;
mod check;
mod client;
mod config_flags;
mod curl;
mod demo;
mod drill;
mod explain;
mod headers;
mod inbox;
mod init;
mod keys;
mod learn;
mod sample;
mod serve;
mod store;
mod terminal;

use std::{
    io::Write,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use futures_util::FutureExt;
use tokio::runtime::Builder;

use crate::{config::ConfigError, server::StartError, telemetry::logs};

/// For the fuzz targets.
#[cfg(any(test, fuzzing))]
pub mod parsers {
    pub use super::{curl::Written, sample::SampleFlags};
}

/// A reverse proxy that makes writes to a CMS safe to retry.
#[derive(Parser)]
#[command(name = "oncegate", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    /// Run the gate in front of a CMS
    Serve(config_flags::ConfigFlags),
    /// Write a configuration for your CMS, from one request that works
    Learn(learn::Args),
    /// Prove a configuration on the real CMS, by losing requests and answers
    Drill(drill::Args),
    #[command(name = crate::drill::GATE_COMMAND, hide = true)]
    DrillGate,
    /// Print a commented configuration
    Init(init::Args),
    /// Validate a configuration
    Check(check::Args),
    /// Find and settle the keys of a running gate
    Keys(keys::Args),
    /// List the routes of a running gate whose lookup is blind, or clear one
    Audit(audit::Args),
    /// Look into the webhook inbox of a running gate, and redeliver or drop its events
    Inbox(inbox::Args),
    /// Say which route and key a request would get, and why
    Explain(explain::Args),
    /// Print the JSON Schema of the configuration
    Schema,
    /// Print a shell's completion script
    Completions {
        shell: clap_complete::Shell,
    },
    /// Back up, restore or check the store
    Store(store::Args),
}

/// Why a command failed, as a message for its user.
#[derive(Debug)]
pub enum CliError {
    /// Bad usage or configuration, which exits with 2. Other errors exit with 1.
    Usage(String),
    Other(String),
}

type Result<T = ()> = std::result::Result<T, CliError>;

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(config_flags) => serve::run(&config_flags),
        Command::Learn(args) => learn::run(&args),
        Command::Drill(args) => drill::run(&args),
        Command::DrillGate => block_on(None, crate::drill::serve_order().map(Ok)),
        Command::Init(args) => init::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Keys(args) => keys::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::Inbox(args) => inbox::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Schema => print(format_args!("{:#}", crate::config::schema())),
        Command::Completions { shell } => print_completions(shell),
        Command::Store(args) => store::run(&args),
    };
    let is_stderr_read = logs::flush();
    let (message, code) = match result {
        Ok(()) => return ExitCode::SUCCESS,
        Err(CliError::Usage(message)) => (message, 2),
        Err(CliError::Other(message)) => (message, 1),
    };
    if is_stderr_read {
        eprintln!("oncegate: {message}");
    }
    ExitCode::from(code)
}

fn print_completions(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "oncegate", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

/// Unlike `println!`, this does not panic when the reader closes the pipe, as `head` does.
fn print(text: impl std::fmt::Display) -> Result {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(CliError::Other(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Runs `work` on a runtime of `threads` workers; by default as many as the CPU quota allows.
fn block_on<T>(threads: Option<std::num::NonZeroUsize>, work: impl Future<Output = Result<T>>) -> Result<T> {
    let threads = threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
    // One worker needs none of the bookkeeping for work stealing.
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let runtime = builder.worker_threads(threads).enable_all().build();
    let runtime = runtime.map_err(|error| CliError::Other(format!("cannot start {threads} threads: {error}")))?;
    let result = catch_unwind(AssertUnwindSafe(|| runtime.block_on(work)));
    // A DNS lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.unwrap_or_else(|panic| {
        logs::flush();
        resume_unwind(panic)
    })
}

impl CliError {
    fn into_message(self) -> String {
        let (Self::Usage(message) | Self::Other(message)) = self;
        message
    }
}

impl From<ConfigError> for CliError {
    fn from(error: ConfigError) -> Self {
        Self::Usage(error.to_string())
    }
}

impl From<StartError> for CliError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Routes(message) => Self::Usage(message),
            other => Self::Other(other.to_string()),
        }
    }
}
