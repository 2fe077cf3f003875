//! The settings of a `batch` route.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use crate::{document::FieldPath, template::Template};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// The list in the JSON body; by default the whole body.
    #[serde(default)]
    #[schemars(with = "Option<FieldPath>", !default)]
    pub items: FieldPath,
    /// Each of `requests` has `path`, and may have `method` (by default POST), `headers` and `body`. Each of `records` is a body for the batch's own address, and the CMS makes all or none.
    #[serde(default)]
    pub of: BatchOf,
    /// The list of answers. For requests they are in order, each with `status`, `headers` and `body`, or null if it was not run.
    pub answers: FieldPath,
    /// What comes before an item's `path` in the address that the item would have alone.
    pub prefix: Option<Template>,
    /// The status of the CMS's answer to a batch.
    #[serde(default = "default_status")]
    pub status: u16,
    /// Batches that are all or nothing. If the gate refuses one of their items, it sends none.
    #[serde(default)]
    pub atomic_if: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BatchOf {
    #[default]
    Requests,
    Records,
}

fn default_status() -> u16 {
    207
}
