//! The presets keep the keys, fingerprints, lookups and key recipes that their releases gave.
//!
//! `tests/fixtures/preset-keys` has a file for each preset of the first release, and `added/` has lines for later routes.
//! Add lines for a new route, and never edit one.

use std::fs;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Gate, Reply, Request, Server, Store, oncegate, run};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const FIRST_RELEASE: [&str; 5] = ["wordpress", "wordpress-marker", "ghost", "coredna", "blogent"];

#[derive(Deserialize)]
#[serde(untagged)]
enum Golden {
    /// What the store keeps to notice that a route's keys have changed.
    Recipe { route: String, recipe: String },
    /// What `explain` says of a request, and what a running gate stores for it if it is guarded.
    Request { request: Box<Sample>, explained: Value, stored: Option<Value> },
}

#[derive(Debug, Deserialize)]
struct Sample {
    method: String,
    target: String,
    #[serde(default)]
    headers: std::collections::BTreeMap<String, String>,
    /// Text is sent as it is, labelled as a form unless a header says otherwise, and anything else is JSON.
    body: Option<Value>,
}

impl Golden {
    fn route(&self) -> Option<&str> {
        match self {
            Self::Recipe { route, .. } => Some(route),
            Self::Request { explained, .. } => explained["route"].as_str(),
        }
    }
}

impl Sample {
    fn headers_and_body(&self) -> (Vec<(&str, &str)>, String) {
        let mut headers = vec![("host", "cms.example")];
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let (content_type, body) = match &self.body {
            None => return (headers, String::new()),
            Some(Value::String(form)) => ("application/x-www-form-urlencoded", form.clone()),
            Some(json) => ("application/json", json.to_string()),
        };
        if !self.headers.contains_key("content-type") {
            headers.push(("content-type", content_type));
        }
        (headers, body)
    }

    async fn explain(&self, gate: &Gate) -> Value {
        let (headers, body) = self.headers_and_body();
        fs::write(gate.path("body"), body).unwrap();
        let mut command = gate.command(&["explain", "--config", "oncegate.yaml", "--json", "--body", "body"]);
        command.args([&self.method, &self.target]);
        command.args(headers.iter().map(|(name, value)| format!("-H{name}: {value}")));
        let all = run(&mut command).await.assert_exit(0).json();
        json!({ "route": all["route"], "key": all["key"], "fingerprint": all["fingerprint"], "lookup": all["lookup"] })
    }

    fn request(&self) -> Request {
        let (headers, body) = self.headers_and_body();
        let request = Request::new(&self.method, &self.target).body(body);
        headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))
    }
}

fn goldens(preset: &str) -> Vec<Golden> {
    let lines = fs::read_to_string(format!("{FIXTURES}/preset-keys/{preset}.jsonl")).unwrap_or_default();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn by_name(preset: &str) -> String {
    let path = if preset == "blogent" { "preset_path: /api/blogent" } else { "" };
    format!("preset: {preset}\n{path}")
}

/// Every preset of the binary, from the error that lists them.
async fn presets() -> Vec<String> {
    let refusal = run(&mut oncegate(&["init", "--preset", "?"])).await.assert_exit(2).stderr;
    let (_, names) = refusal.split_once("one of ").unwrap();
    names.trim().split(", ").map(str::to_owned).collect()
}

/// Runs a copy of the released preset, and then today's preset on the same store.
async fn assert_upgrade_keeps_the_goldens(preset: &str) {
    let config = fs::read_to_string(format!("{FIXTURES}/presets-0.1.0/{preset}.yaml")).unwrap();
    // Refused lookups and failed writes leave every key `unknown`, with its lookup.
    let cms = Server::answering(|request| Reply::json(if request.is_read() { 403 } else { 500 }, json!({})));
    // The import brings a fixed caller secret, on which keys with `{caller}` depend.
    let store = Store::sled();
    let mut import = oncegate(&["store", "import", &format!("{FIXTURES}/preset-keys/empty-store.jsonl"), "--data"]);
    run(import.arg(store.sled_path())).await.assert_exit(0);
    let mut gate = Gate::to(cms.url()).config(config).flags(&["--upstream", &cms.url()]).store(&store).start().await;

    let mut goldens = goldens(preset);
    // The copy of this one builds on today's `wordpress`, which has taken other requests since.
    if preset == "wordpress-marker" {
        goldens.retain(|golden| golden.route().is_some_and(|route| route.starts_with("wordpress-")));
    }
    for golden in &goldens {
        let Golden::Request { request, explained, stored } = golden else { continue };
        assert_eq!(request.explain(&gate).await, *explained, "{preset}: {request:?}");
        if let Some(stored) = stored {
            assert_eq!(gate.send(request.request()).await.key(), stored["key"], "{preset}: {request:?}");
        }
    }

    gate.stop().await;
    let export = gate.run(&["store", "export", "--config", "oncegate.yaml"]).await.assert_exit(0).stdout;
    let items: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for golden in &goldens {
        match golden {
            Golden::Recipe { route, recipe } => {
                let item = items.iter().find(|item| item["note"]["name"] == format!("recipe:{route}"));
                assert_eq!(item.expect(route)["note"]["value"], *recipe, "{preset}: {route}");
            }
            Golden::Request { request, stored: Some(stored), .. } => {
                let item = items.iter().find(|item| item["key"]["key"] == stored["key"]).unwrap();
                let lookup = &item["key"]["record"]["subject"]["probe"];
                // A later release may store more fields beside these.
                for field in ["get", "also_absent", "matches", "verify", "conclusive"] {
                    assert_eq!(lookup[field], stored["probe"][field], "{preset}: {field} of {request:?}");
                }
            }
            Golden::Request { stored: None, .. } => {}
        }
    }

    let writes = cms.writes().len();
    gate.rewrite_config(by_name(preset));
    gate.restart().await;
    for golden in &goldens {
        if let Golden::Request { request, stored: Some(stored), .. } = golden {
            assert_eq!(gate.send(request.request()).await.key(), stored["key"], "{preset}: {request:?}");
        }
    }
    assert_eq!(cms.writes().len(), writes, "{preset}");
    assert!(!gate.log().contains("key template has changed") && !gate.log().contains("now takes"), "{}", gate.log());
}

#[tokio::test]
async fn later_routes_give_their_golden_values() {
    for preset in presets().await {
        let gate = Gate::to("http://127.0.0.1:1").config(by_name(&preset)).start().await;
        for golden in goldens(&format!("added/{preset}")) {
            let Golden::Request { request, explained, .. } = golden else { continue };
            assert_eq!(request.explain(&gate).await, explained, "{preset}: {request:?}");
        }
    }
}

#[tokio::test]
async fn a_repeat_meets_the_key_that_the_released_preset_gave_it() {
    for preset in FIRST_RELEASE {
        assert_upgrade_keeps_the_goldens(preset).await;
    }
}

#[tokio::test]
async fn every_route_of_every_preset_has_a_golden_request() {
    for preset in presets().await {
        let is_pinned =
            |route: &str, golden: &Golden| matches!(golden, Golden::Request { .. }) && golden.route() == Some(route);
        // No route takes this request, so `explain` names them all.
        let arguments = ["explain", "--config", "oncegate.yaml", "--json", "OPTIONS", "/"];
        let gate = Gate::to("http://127.0.0.1:1").config(by_name(&preset));
        let explained = gate.run(&arguments).await.assert_exit(0).json();
        let skipped = explained["skipped"].as_array().unwrap();
        let goldens: Vec<_> = goldens(&preset).into_iter().chain(goldens(&format!("added/{preset}"))).collect();
        assert!(explained["route"].is_null() && !skipped.is_empty(), "{explained}");
        for line in skipped {
            let (route, _) = line.as_str().unwrap().split_once(':').unwrap();
            assert!(goldens.iter().any(|golden| is_pinned(route, golden)), "{preset}: {route} has no golden request");
        }
    }
}
