//! `oncegate init`.

use super::{Failure, Result, print};
use crate::config::Preset;

const STARTER: &str = include_str!("../../config/oncegate.yaml");
/// From here on, the starter file is about its own routes.
const ROUTES_MARK: &str = "# What to guard.";

#[derive(clap::Args)]
pub struct Args {
    /// Start from a CMS's routes: wordpress, wordpress-marker, ghost, coredna or blogent
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Print the preset's routes in full, to change them. The file then misses later fixes to the preset
    #[arg(long, requires = "preset")]
    expand: bool,
}

pub fn run(args: &Args) -> Result {
    let Some(name) = &args.preset else { return print(STARTER.trim_end()) };
    let preset = Preset::named(name).map_err(|fault| Failure::Usage(format!("--preset `{name}`: {fault}")))?;
    if args.expand || preset.needs_path {
        return print(preset.yaml.trim_end());
    }
    let (settings, _) = STARTER.split_once(ROUTES_MARK).unwrap_or((STARTER, ""));
    let name = preset.name;
    print(format_args!(
        "{settings}{ROUTES_MARK} `oncegate init --preset {name} --expand` prints these routes in full.\npreset: {name}"
    ))
}
