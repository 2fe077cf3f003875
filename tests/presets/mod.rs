//! The presets: against stand-ins, and against the real thing where it can be installed.

mod adjusting;
mod blogent;
mod coredna;
mod ghost;
mod golden;
mod shorthands;
mod stripe;
mod wordpress;

use std::net::SocketAddr;

use futures_util::{StreamExt, stream};

use crate::support::{Gate, Request, Response, eventually_some};

/// A setting that the script which starts the service exports.
fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test by the script that it names"))
}

fn address_of(url: &str) -> SocketAddr {
    url.trim_start_matches("http://").parse().unwrap()
}

/// A word that no other test uses, since they share one site.
fn unique_word() -> String {
    std::iter::repeat_with(fastrand::lowercase).take(12).collect()
}

/// Sends each numbered request until it succeeds, four at a time, building it anew for every attempt.
async fn each_until_success(gate: &Gate, count: usize, request: impl Fn(usize) -> Request) -> Vec<Response> {
    let succeed = async |number| {
        let attempt = async || Some(gate.send(request(number)).await).filter(|response| response.status == 201);
        eventually_some("a 201", attempt).await
    };
    stream::iter(0..count).map(succeed).buffered(4).collect().await
}
