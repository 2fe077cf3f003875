//! Metrics, logs and health.

pub mod health;
mod log_queue;
pub mod logs;
pub mod metrics;
