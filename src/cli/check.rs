//! `oncegate check`. With `--live` it sends the CMS nothing but GETs.

use std::{path::Path, sync::Arc};

use arc_swap::ArcSwap;
use http::Method;

use super::{CliError, Result, block_on, config_flags::ConfigFlags, headers::HeaderFlags, print};
use crate::{
    config::Config,
    ledger::LookupResult,
    once::LookupClient,
    request::Head,
    server::refuse_orphaned_keys,
    store::{self, Location},
    upstream::Upstream,
};

#[derive(clap::Args)]
pub struct Args {
    /// Also try the store, the CMS and the lookups; give the lookups credentials with -H
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    headers: HeaderFlags,
    #[command(flatten)]
    config_flags: ConfigFlags,
}

enum Trial {
    Passed(String),
    /// Nothing is known to be wrong, but nothing was shown to be right.
    Open(String),
    Failed(String),
}

pub fn run(args: &Args) -> Result {
    let config = args.config_flags.load()?;
    let routes: Vec<_> = config.all_routes().map(|route| route.name.as_str()).collect();
    print(format_args!(
        "The configuration is valid.
Upstream: {}
Routes: {}",
        config.upstream.url,
        routes.join(", ")
    ))?;
    if let Some(preset) = &config.preset {
        let endpoint = config.preset_path.as_ref().map(|path| format!(", at {path}"));
        print(format_args!("Preset: {preset}{}", endpoint.unwrap_or_default()))?;
    }
    if args.live { block_on(None, try_all(config.into(), &args.headers)) } else { Ok(()) }
}

async fn try_all(config: Arc<Config>, headers: &HeaderFlags) -> Result {
    let mut failures = 0;
    let mut report = |subject: &str, trial| {
        let (mark, words) = match trial {
            Trial::Passed(words) => ("ok", words),
            Trial::Open(words) => ("open", words),
            Trial::Failed(words) => ("FAILED", words),
        };
        failures += usize::from(mark == "FAILED");
        print(format_args!("{mark:<7}{subject}: {words}"))
    };
    report("store", try_store(&config).await)?;

    let upstream = Arc::new(Upstream::new(&config.upstream));
    let connected = upstream.connect(tokio::time::Instant::now() + upstream.timeout()).await.map(drop);
    report(
        "CMS",
        connected
            .as_ref()
            .map_or_else(|cause| Trial::Failed(cause.to_string()), |()| Trial::Passed("it accepts connections".into())),
    )?;

    let head = Head::new(Method::GET, b"/", headers.with_default_host(&config.upstream.url.authority));
    let asker = LookupClient::new(Arc::new(ArcSwap::new(config.clone())), upstream);
    for (route, once) in
        config.routes.iter().filter(|_| connected.is_ok()).filter_map(|route| Some((route, route.once()?)))
    {
        let has_credentials = once.policy.has_own_credentials || !headers.is_empty();
        let trial = match asker.try_lookup(once, &head).await {
            None => Trial::Open("there is none, so a lost answer waits for an operator".into()),
            Some((target, sighting)) => judge_lookup(&target, sighting, has_credentials),
        };
        report(&format!("lookup of {}", route.name), trial)?;
    }
    if failures == 0 { Ok(()) } else { Err(CliError::Other(format!("{failures} of the live checks failed"))) }
}

async fn try_store(config: &Config) -> Trial {
    let location = config.store_location();
    match &location {
        Location::Sled(directory) if !directory.exists() => return try_making(directory),
        Location::Sled(directory) if store::is_in_use(directory) => {
            return Trial::Open("a running gate has it open".into());
        }
        _ => {}
    }
    let store = match store::open(&location).await {
        Ok(store) => store,
        Err(error) => return Trial::Failed(error.to_string()),
    };
    let counts = refuse_orphaned_keys(&store, config).await;
    store.close().await;
    counts.map_or_else(
        |error| Trial::Failed(error.to_string()),
        |counts| Trial::Passed(format!("it opens, and holds {} keys", counts.values().sum::<u64>())),
    )
}

/// Leaves nothing behind: a store made now could belong to the wrong user.
fn try_making(directory: &Path) -> Trial {
    let outermost = directory
        .ancestors()
        .take_while(|path| !path.exists() && !path.as_os_str().is_empty())
        .last()
        .unwrap_or(directory);
    match std::fs::create_dir(outermost).and_then(|()| std::fs::remove_dir(outermost)) {
        Ok(()) => Trial::Passed(format!("{} does not exist yet, and can be made", directory.display())),
        Err(error) => Trial::Failed(format!("cannot make {}: {error}", directory.display())),
    }
}

fn judge_lookup<T>(target: &str, sighting: LookupResult<T>, has_credentials: bool) -> Trial {
    match sighting {
        LookupResult::Empty => Trial::Passed(format!("GET {target} shows nothing for a made-up record, as it should")),
        LookupResult::Unclear(why)
            if !has_credentials && ["400", "401", "403"].iter().any(|status| why.contains(status)) =>
        {
            Trial::Open(format!("{why}; to try it with credentials, add -H 'Authorization: ...'"))
        }
        LookupResult::Found(_) => {
            Trial::Failed(format!("GET {target} shows a record that does not exist; check `match`"))
        }
        LookupResult::Taken(why) | LookupResult::Unclear(why) | LookupResult::Unavailable(why) => {
            Trial::Failed(format!("GET {target} should show nothing for a made-up record, but {why}"))
        }
    }
}
