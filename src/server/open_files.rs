//! Each connection is an open file, and the usual soft limit of 1,024 is far below `limits.connections`.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::http::MAX_CONNECTIONS;
use crate::config::Limits;

/// The store, the listeners, the logs, and the connections of the metrics and admin ports need this many files.
const RESERVED_FILES: u64 = 128 + 2 * MAX_CONNECTIONS as u64;

pub fn raise_limit(limits: &Limits) {
    let connections = limits.connections.get() as u64;
    let Rlimit { current: Some(soft), maximum } = getrlimit(Resource::Nofile) else { return };
    // A busy connection has a second connection to the CMS.
    // The hard limit may be infinite, which macOS refuses as a soft one.
    let wanted = maximum.unwrap_or(connections.saturating_mul(2).saturating_add(RESERVED_FILES));
    let is_raised = wanted > soft && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let open_files = if is_raised { wanted } else { soft };
    if open_files < connections.saturating_add(RESERVED_FILES) {
        tracing::warn!(
            open_files,
            connections,
            "the limit on open files is below `limits.connections`, so a flood of clients would be left waiting \
             instead of being refused; raise it (`ulimit -n`, `LimitNOFILE`) or lower the setting"
        );
    }
}
