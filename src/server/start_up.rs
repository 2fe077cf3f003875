//! Opens the store while the gate is already serving, since most requests need none.

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use super::{StartError, routes::check_routes};
use crate::{
    config::SharedConfig,
    once::Engine,
    store::{OpenError, SharedStore},
};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

pub struct StartUp {
    pub config: SharedConfig,
    pub store: SharedStore,
    pub engine: Arc<Engine>,
    /// Cancelled when the first attempt has ended. Requests that need the store wait for that.
    pub attempted: CancellationToken,
}

impl StartUp {
    /// Fails if the first attempt shows a mistake in the configuration. Otherwise it tries until the store can be used.
    pub async fn run(self) -> Result<(), StartError> {
        let mut result = match self.attempt().await {
            Err(Failure::Mistake(error)) => return Err(error),
            result => result,
        };
        // The log has the outcome before anyone is told that start-up is over.
        let mut reported = None;
        loop {
            match result {
                Ok(()) => tracing::info!("the store is ready"),
                // A late mistake does not end a gate that has long been serving. A reload can correct it.
                Err(Failure::Away(ref error) | Failure::Mistake(ref error)) => {
                    if reported.replace(error.to_string()) != reported {
                        tracing::error!("guarded writes are refused, and other requests pass: {error}");
                    }
                }
            }
            self.attempted.cancel();
            if result.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
            result = self.attempt().await;
        }
    }

    async fn attempt(&self) -> Result<(), Failure> {
        self.store.opened().await.map_err(|error| match error {
            OpenError::Away(error) => Failure::Away(error.into()),
            OpenError::Mistake(error) => Failure::Mistake(error.into()),
        })?;
        check_routes(&self.store, &self.config.load_full(), None).await.map_err(|error| match error {
            StartError::Store(_) => Failure::Away(error),
            _ => Failure::Mistake(error),
        })?;
        // A failure is logged, and the sweep tries again.
        let _ = self.engine.repair_claims().await;
        self.engine.mark_routes_checked();
        Ok(())
    }
}

enum Failure {
    Away(StartError),
    Mistake(StartError),
}
