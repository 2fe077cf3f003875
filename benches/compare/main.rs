//! The release binary beside nginx and HAProxy. Start it with `benches/run.sh`.
//!
//! What is measured runs on core 0, with one worker. The load and the backend share core 1.
#![cfg(test)]

mod chart;
mod client;
mod figures;
mod latency;
mod load;
mod proxies;
mod scale;
mod servers;
mod webhooks;
mod wordpress;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let scenarios =
        if named.is_empty() { ["proxies", "latency", "webhooks", "scale"].map(String::from).into() } else { named };
    for scenario in scenarios {
        match scenario.as_str() {
            "proxies" => proxies::run(),
            "latency" => latency::run(),
            "webhooks" => webhooks::run(),
            "scale" => scale::run(),
            "postgres" => proxies::run_postgres(),
            "wordpress" => wordpress::run(),
            other => panic!("there is no scenario `{other}`; see benches/run.sh"),
        }
    }
}

/// A number from the environment.
fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// A JSON create of about `size` bytes: some short fields, and HTML with the escapes that real content has.
fn article(alias: &str, size: usize) -> String {
    const PARAGRAPH: &str = "<p>The spring range is here, with lighter fabrics, longer days and a café on the ground floor. \
        Read <a href=\"https://cms.example/range\">the whole story</a>, or come by and see it for yourself.</p>\n";
    let content = PARAGRAPH.repeat(size / (PARAGRAPH.len() + 3));
    let fields = serde_json::json!({ "title": "Spring", "tags": ["news", "shop"], "content": content, "namespace": "blog", "alias": alias });
    fields.to_string()
}
