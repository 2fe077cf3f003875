//! The settings of a `batch` route.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;
use crate::{document::FieldPath, template::Template};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// The field of the JSON body that holds the list of items. By default it is the whole body.
    #[serde(default)]
    #[schemars(with = "Option<FieldPath>", !default)]
    pub items: FieldPath,
    /// What the items are. With `requests`, each has a `path`, and may have a `method` (by default POST), `headers` and
    /// a `body`. With `records`, each is a body for the batch's own address, and the CMS makes all of them or none.
    #[serde(default)]
    pub of: BatchOf,
    /// The field of the CMS's answer that lists the items' answers. For `requests` they are in order. Each has
    /// `status`, `headers` and `body`, or is null if the item was not run.
    pub answers: FieldPath,
    /// The text to put before an item's `path`, to get the address that the item would have alone.
    pub prefix: Option<Template>,
    /// The status with which the CMS answers a batch.
    #[serde(default = "default_status")]
    pub status: u16,
    /// Conditions under any of which a batch is all or nothing. If the gate refuses one item of such a batch, it sends
    /// none.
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
