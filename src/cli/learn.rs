//! `oncegate learn`.

use super::{CliError, Result, block_on, canaries, print, sample::SampleFlags};
use crate::learn::{Learner, Target};

#[derive(clap::Args)]
pub struct Args {
    /// The CMS, such as https://staging.example
    #[arg(long, global = true, value_name = "URL", env = "ONCEGATE_UPSTREAM")]
    upstream: Option<String>,
    /// The longest that the CMS can go on working on a request, or take to show its record [default: 60s]
    #[arg(long, global = true, value_name = "DURATION", env = "ONCEGATE_SETTLE")]
    settle: Option<String>,
    /// PEM certificates to trust instead of the system's
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<String>,
    #[command(flatten)]
    sample: SampleFlags,
}

pub fn run(args: &Args) -> Result {
    let written = args.sample.read()?;
    let url = args.upstream.clone().or(written.origin());
    let url = url.ok_or_else(|| CliError::Usage("say where the CMS is, with --upstream URL".into()))?;
    let target = Target { url, settle: args.settle.clone(), ca_file: args.ca_file.clone() };
    let config = target.load(None)?;
    let learner = Learner::new(target, &config, written.into_request(&config)?);
    let mut learner = learner.map_err(|cause| CliError::Usage(format!("the sample cannot be used: {cause}")))?;
    let site = learner.site.clone();
    canaries::confirm(&site, &learner.sample, &config.upstream.url.to_string(), args.sample.yes)?;

    let report = |subject: &str, finding: &str| canaries::say(&site, &format!("{subject:<10}{finding}"));
    let (learnt, leftovers) = block_on(None, canaries::with_clean_up(&site, learner.learn(&report)))?;
    canaries::describe(&leftovers).iter().for_each(|line| canaries::say(&site, line));
    let yaml = learnt
        .unwrap_or_else(|| Err("interrupted, so no configuration was written".into()))
        .map_err(CliError::Other)?;
    print(yaml.trim_end())?;
    canaries::say(&site, "Next, prove it: run `oncegate drill --config FILE` with the same request.");
    Ok(())
}
