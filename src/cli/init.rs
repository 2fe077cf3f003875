//! `oncegate init`.

use super::{CliError, Result, print};
use crate::config::Preset;

const STARTER: &str = include_str!("../../config/oncegate.yaml");
/// The line of the starter file at which its example routes begin.
const ROUTES_HEADING: &str = "# What to guard.";

#[derive(clap::Args)]
pub struct Args {
    /// Start from a CMS's routes: wordpress, wordpress-marker, ghost, strapi, directus, wagtail, payload, coredna or blogent
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,
    /// Print the preset's routes in full, to change them. The file then misses later fixes to the preset
    #[arg(long, requires = "preset")]
    expand: bool,
}

pub fn run(args: &Args) -> Result {
    let Some(name) = &args.preset else { return print(STARTER.trim_end()) };
    let preset = Preset::named(name).map_err(|error| CliError::Usage(format!("--preset `{name}`: {error}")))?;
    if args.expand || preset.needs_path {
        return print(preset.yaml.trim_end());
    }
    let (settings, _) = STARTER.split_once(ROUTES_HEADING).unwrap_or((STARTER, ""));
    let name = preset.name;
    print(format_args!(
        "{settings}{ROUTES_HEADING} `oncegate init --preset {name} --expand` prints these routes in full.\npreset: {name}"
    ))
}
