//! The settings of a route that the rules depend on.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Policy {
    /// The key is the `Idempotency-Key` alone, so method and path count in the fingerprint.
    pub keyed_by_header: bool,
    pub on_mismatch: OnMismatch,
    pub destination_deduplicates: bool,
    pub has_lookup: bool,
    pub before_create: bool,
    /// A request passes unguarded if the CMS has no list of the newest resources for it.
    pub passes_without_list: bool,
    /// The CMS takes a resource's id from the request.
    pub can_choose_id: bool,
    pub has_own_credentials: bool,
    pub absent_for: AbsentFor,
    pub on_absent: OnAbsent,
    pub settle: Duration,
    /// `None` if the route has no `recheck`.
    pub recheck_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnMismatch {
    #[default]
    Replay,
    Reject,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AbsentFor {
    #[default]
    SameCaller,
    AnyCaller,
}

/// What ends a done key, besides `retention` and the deletion of its resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyEnds {
    #[default]
    Never,
    Changed,
    Answered,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnAbsent {
    #[default]
    Hold,
    Resend,
}
