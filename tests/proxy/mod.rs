//! The gate as a reverse proxy.

mod headers;
mod limits;
mod overload;
mod slow_clients;
mod streaming;
mod upstreams;
