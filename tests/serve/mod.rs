//! The life of the `serve` process: configuration, start-up, telemetry and shutdown.

mod configuration;
mod draining;
mod own_ports;
mod route_changes;
mod start_up;
mod store_faults;
mod telemetry;
mod tls;
