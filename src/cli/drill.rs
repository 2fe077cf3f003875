//! `oncegate drill`.

use serde_json::json;

use super::{
    CliError, Result, block_on, canaries,
    config_flags::{self, ConfigFlags},
    print,
    sample::SampleFlags,
    terminal::{print_json, printable},
};
use crate::drill::{Drill, Grade, OMITTED_SETTINGS, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON document at the end, and the lines on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sample: SampleFlags,
    #[command(flatten)]
    config_flags: ConfigFlags,
}

pub fn run(args: &Args) -> Result {
    let written = args.sample.read()?;
    let mut source = args.config_flags.or_upstream(written.origin()).read()?;
    source.loader.omitted = OMITTED_SETTINGS.map(String::from).into();
    let config = config_flags::load(&source)?;
    let request = written.into_request(&config)?;
    let drill = Drill::new(source, config, request);
    let mut drill = drill.map_err(|cause| CliError::Usage(format!("the sample cannot be used: {cause}")))?;
    let site = drill.site.clone();
    canaries::confirm(&site, &drill.sample, &drill.upstream(), args.sample.yes)?;

    let show = |line: &str| match args.json {
        true => canaries::say(&site, line),
        false => drop(print(printable(&site.secrets.hide(line)))),
    };
    let mut verdicts = Vec::new();
    let mut report = |verdict: Verdict| {
        let hide = |text: String| site.secrets.hide(&text);
        let verdict = Verdict { detail: hide(verdict.detail), advice: verdict.advice.map(hide), ..verdict };
        show(&format!("{:<7}{}: {}", label(verdict.result), verdict.scene, verdict.detail));
        verdict.advice.iter().for_each(|advice| show(&format!("{:<7}to fix it: {advice}", "")));
        verdicts.push(verdict);
    };
    let (finished, leftovers) = block_on(None, canaries::with_clean_up(&site, drill.run(&mut report)))?;
    canaries::describe(&leftovers).iter().for_each(|line| show(line));

    let count = |grade| verdicts.iter().filter(|verdict| verdict.result == grade).count();
    let (failures, warnings) = (count(Grade::Failed), count(Grade::Warning));
    if args.json {
        print_json(&json!({
            "passed": finished.is_some() && failures == 0,
            "route": drill.plan.name,
            "scenes": verdicts,
            "seconds_to_show": drill.lag.map(|lag| lag.as_millis() as f64 / 1000.0),
            "deleted": leftovers.deleted,
            "left": leftovers.left,
        }))?;
    }
    match (finished, failures) {
        (None, _) => return Err(CliError::Other("the drill was interrupted".into())),
        (_, 1..) => return Err(CliError::Other(format!("the drill failed in {failures} of its scenes"))),
        _ => {}
    }
    let warned = if warnings == 0 { String::new() } else { format!(", with a warning in {warnings} of its scenes") };
    show(&format!("The route {} passed{warned}.", drill.plan.name));
    Ok(())
}

fn label(grade: Grade) -> &'static str {
    match grade {
        Grade::Passed => "ok",
        Grade::Warning => "warn",
        Grade::Failed => "FAILED",
        Grade::Skipped => "skip",
    }
}
