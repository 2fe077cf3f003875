//! The gate as a reverse proxy.

mod headers;
mod hung_cms;
mod limits;
mod nginx;
mod overload;
mod slow_clients;
mod streaming;
mod uploads;
mod upstreams;
