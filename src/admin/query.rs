//! Query parameters that the listings share.

use super::{ApiError, Result};
use crate::config::Config;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

pub fn page_size(limit: &str) -> Result<usize> {
    let Some(limit) = non_empty(limit) else { return Ok(DEFAULT_PAGE_SIZE) };
    match limit.parse::<usize>() {
        Ok(size) if size > 0 => Ok(size.min(MAX_PAGE_SIZE)),
        _ => Err(ApiError::invalid(format!("Bad `limit`: `{limit}` is not a number above zero."))),
    }
}

/// The name that a route's keys and events are stored under, which a rename does not change.
pub fn stored_route_name(config: &Config, name: &str) -> String {
    config.all_routes().find(|route| route.name == name).map_or(name, |route| route.key_name()).to_owned()
}

pub fn parse_parameter<T>(
    name: &str,
    text: &str,
    parse: fn(&str) -> std::result::Result<T, String>,
) -> Result<Option<T>> {
    non_empty(text).map(parse).transpose().map_err(|error| ApiError::invalid(format!("Bad `{name}`: {error}.")))
}

pub fn non_empty(parameter: &str) -> Option<&str> {
    Some(parameter.trim()).filter(|text| !text.is_empty())
}
