//! Stops a gate. The public port stays open for reads until the last moment.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Gate;

/// Draining waits this much longer than `upstream.timeout`, so that the last answers can be stored and written.
const DRAIN_MARGIN: Duration = Duration::from_secs(5);
/// What is not real work gets this long with the port open, and then `LAST_READS` with it closed.
const STREAM_GRACE: Duration = Duration::from_millis(2500);
const LAST_READS: Duration = Duration::from_millis(1500);
/// The connections that were accepted last get this long to send their requests.
const LAST_HEADERS: Duration = Duration::from_millis(25);

impl Gate {
    /// Stops new guarded work, and returns as soon as what is in flight is finished and recorded.
    pub async fn drain(&mut self) {
        self.engine.begin_drain();
        self.drain.started.cancel();
        let drain_timeout = self.config.load().upstream.timeout.0 + DRAIN_MARGIN;
        if timeout(drain_timeout, self.drain.real_work_ended()).await.is_err() {
            self.drain.refuse_writes();
            let left = self.drain.real_work_left();
            tracing::warn!(left, "requests are still under way after `upstream.timeout`, and are cut off");
        }
        let close_store = async {
            self.services.shutdown().await;
            self.start_up = None;
            // A store that is still being checked has taken no write.
            if self.health.store_attempted.is_cancelled() {
                let _ = timeout(DRAIN_MARGIN, self.engine.repair_claims()).await;
                self.engine.report_unsaved();
                self.store.close().await;
            }
        };
        let _ = tokio::join!(close_store, timeout(STREAM_GRACE, self.drain.others_ended()));

        self.listeners.shutdown().await;
        sleep(LAST_HEADERS).await;
        let _ = timeout(LAST_READS, self.drain.others_ended()).await;
    }
}
