//! Waiting for things to happen. The limit is generous because only a failing test reaches it.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Polls until `holds` is true: `eventually("the POST", async || cms.writes().len() == 1).await`.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || holds().await.then_some(())).await;
}

/// Polls until `find` returns a value. The pauses grow, so that a long wait leaves the CPU to other tests.
pub async fn eventually_some<T>(what: &str, mut find: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    within_patience(what, async {
        loop {
            match find().await {
                Some(value) => return value,
                None => tokio::time::sleep((started.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await,
            }
        }
    })
    .await
}

/// Turns a hang into a failure that says what was awaited.
pub async fn within_patience<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} for {what}"))
}
