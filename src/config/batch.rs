//! The settings of a `batch` route.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Condition;
use crate::{document::FieldPath, template::Template};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// The list of requests in the JSON body. Each has `path`, and may have `method` (by default POST), `headers` and `body`.
    pub items: FieldPath,
    /// The list of answers, in the same order. Each has `status`, `headers` and `body`, or is null if it was not run.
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

fn default_status() -> u16 {
    207
}
