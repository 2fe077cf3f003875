//! `oncegate audit`.

use std::num::NonZeroUsize;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{
    Result, block_on,
    client::AdminFlags,
    terminal::{print_result, printable},
};
use crate::admin::{Verdict, Verdicts};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the routes whose lookup or recheck has missed a record that exists
    List,
    /// Trust a route's lookup and recheck again
    Clear { route: String },
}

pub fn run(args: &Args) -> Result {
    let client = args.admin.client()?;
    block_on(Some(NonZeroUsize::MIN), async {
        match &args.command {
            Command::List => print_result(args.json, &client.get("/api/audit", &[]).await?, format_list),
            Command::Clear { route } => {
                let path = format!("/api/audit/{}/clear", utf8_percent_encode(route, NON_ALPHANUMERIC));
                print_result(args.json, &client.post(&path, &json!({})).await?, format_cleared)
            }
        }
    })
}

pub fn describe(Verdict { route, query, request, alias, since, .. }: &Verdict) -> String {
    printable(&format!(
        "The {query} of {route} is blind: at {since}, {request} missed `{alias}`, which the CMS had created. No key is \
         resent or freed. Correct the {query}, or run `oncegate audit clear {route}`."
    ))
}

fn format_list(Verdicts { blind }: &Verdicts) -> String {
    if blind.is_empty() {
        "No route is blind.".into()
    } else {
        blind.iter().map(describe).collect::<Vec<_>>().join("\n")
    }
}

fn format_cleared(Verdicts { blind }: &Verdicts) -> String {
    if blind.is_empty() { "The route was not blind." } else { "Cleared. The route resends and frees keys again." }
        .into()
}
