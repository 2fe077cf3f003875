//! The release binary beside nginx and HAProxy. Start it with `benches/run.sh`.
//!
//! What is measured runs on core 0, with one worker. The load and the backend share core 1.
#![cfg(test)]

mod chart;
mod client;
mod content;
mod figures;
mod latency;
mod load;
mod proxies;
mod scale;
mod servers;
mod stores;
mod webhooks;
mod wordpress;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let without_services = ["proxies", "preset", "latency", "webhooks", "scale"];
    let scenarios = if named.is_empty() { without_services.map(String::from).into() } else { named };
    for scenario in scenarios {
        match scenario.as_str() {
            "proxies" => proxies::run(),
            "preset" => proxies::run_preset(),
            "latency" => latency::run(),
            "webhooks" => webhooks::run(),
            "scale" => scale::run(),
            "stores" => stores::run(),
            "wordpress" => wordpress::run(),
            other => panic!("there is no scenario `{other}`; see benches/run.sh"),
        }
    }
}

/// A number from the environment.
fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
