//! Logs go to standard error: readable on a terminal, and JSON otherwise.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

pub use super::log_queue::flush;
use super::log_queue::{self, QueueWriter};

/// pingora's log lines can quote a request's query, which may hold credentials.
const QUIET_LIBRARIES: &str = "pingora=off,sled=off,tokio_postgres=warn,rustls=off";
/// Operators' actions are logged whatever the log level is.
const AUDIT: &str = "audit=info";

/// `ONCEGATE_LOG` overrides `default_level`.
pub fn init(default_level: &str) {
    let level =
        std::env::var("ONCEGATE_LOG").ok().filter(|level| !level.is_empty()).unwrap_or_else(|| default_level.into());
    let filter = EnvFilter::builder().parse_lossy(format!("{QUIET_LIBRARIES},{AUDIT},{level}"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(|| QueueWriter)
        .log_internal_errors(false);
    let _ = if std::io::stderr().is_terminal() {
        logs.try_init()
    } else {
        logs.json().flatten_event(true).with_span_list(false).try_init()
    };
    std::thread::spawn(log_queue::write_forever);
    // The default hook writes to standard error itself, and would hang if nobody reads it.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}
