//! `oncegate keys`.

mod text;

use std::num::NonZeroUsize;

use serde_json::{Map, Value, json};

use super::{
    CliError, Result, block_on,
    client::{AdminClient, AdminFlags},
    terminal::{print_result, printable},
};
use crate::{
    admin::{KeyPage, KeySummary},
    document::normalize,
    ledger::StateName,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Only keys of this route
    #[arg(long, global = true, value_name = "NAME")]
    route: Option<String>,
    /// Only keys in this namespace
    #[arg(long, global = true, value_name = "NAME")]
    namespace: Option<String>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    admin: AdminFlags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List keys
    List {
        /// in_flight, done or unknown
        #[arg(long)]
        state: Option<StateName>,
        /// The whole alias, in any letter case
        #[arg(long)]
        alias: Option<String>,
        /// Stop after this many keys
        #[arg(long, value_name = "COUNT")]
        limit: Option<NonZeroUsize>,
        /// Start after this key
        #[arg(long, value_name = "KEY")]
        after: Option<String>,
    },
    /// Show a key, why it is stuck, and its history
    Show {
        /// A key or an alias
        key: String,
    },
    /// Ask the CMS about an unknown key now
    Reconcile {
        /// A key or an alias
        key: String,
        /// Lend credentials for this lookup, such as 'Authorization: Bearer TOKEN' (repeatable)
        #[arg(long, short = 'H', value_name = "NAME: VALUE")]
        header: Vec<String>,
    },
    /// The record exists: answer the key's repeats with its URL
    Adopt {
        /// A key or an alias
        key: String,
        /// The record's URL
        #[arg(long)]
        url: String,
        /// The record's id in the CMS, which `recheck` needs
        #[arg(long)]
        id: Option<String>,
        /// Refuse unless the key is still in this state
        #[arg(long, value_name = "STATE")]
        if_state: Option<StateName>,
    },
    /// The record does not exist: free the key, so that its next request is sent
    Release {
        /// A key or an alias
        key: String,
        /// Refuse unless the key is still in this state
        #[arg(long, value_name = "STATE")]
        if_state: Option<StateName>,
    },
}

pub fn run(args: &Args) -> Result {
    let keys = KeyClient { client: args.admin.client()?, args };
    block_on(Some(NonZeroUsize::MIN), async {
        match &args.command {
            Command::List { state, alias, limit, after } => {
                let filters = [("state", state.map(StateName::as_str)), ("alias", alias.as_deref())];
                let page = keys.list(&filters, after.clone(), limit.map_or(usize::MAX, usize::from)).await?;
                print_result(args.json, &page, text::page)
            }
            Command::Show { key } => {
                print_result(args.json, &keys.client.get(&keys.path_of(key).await?, &[]).await?, text::detail)
            }
            Command::Reconcile { key, header } => {
                let body = json!({ "headers": parse_headers(header)? });
                print_result(args.json, &keys.act(key, "reconcile", body).await?, text::detail)
            }
            Command::Adopt { key, url, id, if_state } => {
                let body = json!({ "url": url, "id": id, "if_state": if_state });
                print_result(args.json, &keys.act(key, "adopt", body).await?, text::adopted)
            }
            Command::Release { key, if_state } => print_result(
                args.json,
                &keys.act(key, "release", json!({ "if_state": if_state })).await?,
                text::released,
            ),
        }
    })
}

struct KeyClient<'a> {
    client: AdminClient,
    args: &'a Args,
}

impl KeyClient<'_> {
    async fn act<T: serde::de::DeserializeOwned>(&self, name: &str, action: &str, body: Value) -> Result<T> {
        self.client.post(&format!("{}/{action}", self.path_of(name).await?), &body).await
    }

    /// Resolves `name`, a key or an alias, to the API path of exactly one key.
    async fn path_of(&self, name: &str) -> Result<String> {
        const MAX_CANDIDATES: usize = 50;
        let (name, shown) = (normalize(name), printable(name));
        // An empty search would match every key.
        if name.is_empty() {
            return Err(CliError::Usage("the key is empty; give a key or an alias".into()));
        }
        let found = self.list(&[("search", Some(&name))], None, MAX_CANDIDATES).await?;
        // The search ignores letter case, but an alias in another case may be another resource's.
        // So a command that changes a key needs an exact match.
        let only_reads = matches!(self.args.command, Command::Show { .. } | Command::Reconcile { .. });
        let is_exact_enough = |key: &KeySummary| only_reads || key.alias == name || key.key.eq_ignore_ascii_case(&name);
        let message = match &found.keys[..] {
            [only] if is_exact_enough(only) => return Ok(format!("/api/keys/{}", only.key)),
            [] if self.args.route.is_some() || self.args.namespace.is_some() => {
                format!("no key or alias `{shown}` fits that route and namespace")
            }
            [] => format!("there is no key or alias `{shown}`; a free key has no record"),
            [_] => {
                format!("no alias is exactly `{shown}`; if you mean this one, give its key:\n{}", text::table(&found))
            }
            _ => format!(
                "several keys have the alias `{shown}`; give the key, or add --route or --namespace:\n{}",
                text::table(&found)
            ),
        };
        Err(CliError::Other(message))
    }

    /// Follows pages until there are `limit` keys or no more.
    async fn list(&self, filters: &[(&str, Option<&str>)], after: Option<String>, limit: usize) -> Result<KeyPage> {
        let scope = [("route", self.args.route.as_deref()), ("namespace", self.args.namespace.as_deref())];
        let mut all = KeyPage { keys: Vec::new(), next: after };
        loop {
            let wanted = (limit - all.keys.len()).to_string();
            let query = [filters, &scope, &[("after", all.next.as_deref()), ("limit", Some(&wanted))]].concat();
            let page: KeyPage = self.client.get("/api/keys", &query).await?;
            all.keys.extend(page.keys);
            all.next = page.next;
            if all.next.is_none() || all.keys.len() >= limit {
                return Ok(all);
            }
        }
    }
}

fn parse_headers(lines: &[String]) -> Result<Map<String, Value>> {
    let header = |line: &String| line.split_once(':').map(|(name, value)| (name.to_owned(), value.into()));
    let headers: Option<_> = lines.iter().map(header).collect();
    headers.ok_or_else(|| {
        CliError::Usage("-H: write a name, a colon and a value, as in 'Authorization: Bearer TOKEN'".into())
    })
}
