//! Headless Chromium, steered through chromedriver's WebDriver API. Both are found on `PATH`.

use std::{net::SocketAddr, os::unix::fs::MetadataExt, path::Path, process::Stdio};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::support::{eventually, eventually_some, post};

/// The member that holds an element's id, as the WebDriver standard names it.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    driver: Child,
    address: SocketAddr,
    session: String,
    folder: TempDir,
}

impl Browser {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let (driver, port) =
            eventually_some("chromedriver to find a free port", async || start_driver(folder.path()).await).await;
        let mut browser = Self { driver, address: ([127, 0, 0, 1], port).into(), session: String::new(), folder };

        let options =
            json!({ "goog:chromeOptions": { "args": browser.flags() }, "goog:loggingPrefs": { "browser": "ALL" } });
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": options } })).await;
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn flags(&self) -> Vec<String> {
        let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --hide-scrollbars";
        let mut flags: Vec<_> = quiet.split(' ').map(String::from).collect();
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", self.folder.path().join("profile").display()));
        // Chromium's sandbox does not start as root.
        if self.folder.path().metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox".into());
        }
        flags
    }

    pub async fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url })).await;
    }

    pub async fn back(&self) {
        self.call("/back", json!({})).await;
    }

    pub async fn reload(&self) {
        self.call("/refresh", json!({})).await;
    }

    /// From the next page on, a test's script may send requests.
    pub async fn without_content_policy(&self) {
        self.devtools("Page.setBypassCSP", json!({ "enabled": true })).await;
    }

    pub async fn click(&self, selector: &str) {
        self.call(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    /// A line end presses Enter.
    pub async fn type_into(&self, selector: &str, text: &str) {
        self.call(&format!("{}/value", self.element(selector).await), json!({ "text": text })).await;
    }

    /// Waits until the page shows `text`.
    pub async fn sees(&self, text: &str) {
        let is_shown = async || {
            let shown =
                self.try_call("/execute/sync", json!({ "script": "return document.body.innerText", "args": [] })).await;
            shown.is_ok_and(|shown| shown.as_str().is_some_and(|shown| shown.contains(text)))
        };
        eventually(&format!("{text:?} on the page"), is_shown).await;
    }

    pub async fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] })).await
    }

    /// What the browser has complained of, such as a blocked or missing resource.
    pub async fn complaints(&self) -> Vec<String> {
        let entries = self.call("/se/log", json!({ "type": "browser" })).await;
        let severe = entries.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE");
        severe.map(|entry| entry["message"].to_string()).collect()
    }

    /// `light` or `dark`.
    pub async fn prefer(&self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.devtools("Emulation.setEmulatedMedia", features).await;
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let screen = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", screen).await;
    }

    pub async fn photograph(&self, file: &Path) {
        let picture = self.devtools("Page.captureScreenshot", json!({})).await;
        std::fs::write(file, STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }

    async fn element(&self, selector: &str) -> String {
        let find = async || self.try_call("/element", json!({ "using": "css selector", "value": selector })).await.ok();
        format!("/element/{}", eventually_some(selector, find).await[ELEMENT].as_str().unwrap())
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.call("/goog/cdp/execute", json!({ "cmd": command, "params": parameters })).await
    }

    async fn call(&self, command: &str, body: Value) -> Value {
        self.try_call(command, body).await.unwrap_or_else(|error| panic!("{command}: {}", error["message"]))
    }

    async fn try_call(&self, command: &str, body: Value) -> Result<Value, Value> {
        let answer = post(&format!("/session{}{command}", self.session)).json(body).send(self.address).await;
        let value = answer.json()["value"].take();
        if answer.status == 200 { Ok(value) } else { Err(value) }
    }
}

/// The browser would outlive its driver, so the driver's whole process group is ended.
impl Drop for Browser {
    fn drop(&mut self) {
        if let Some(group) = self.driver.id() {
            std::process::Command::new("sh").args(["-c", &format!("kill -s KILL -- -{group}")]).status().ok();
        }
    }
}

/// chromedriver takes a port that is free for IPv6, and exits if the same one is in use for IPv4.
async fn start_driver(folder: &Path) -> Option<(Child, u16)> {
    let log = folder.join("driver.log");
    let mut command = Command::new("chromedriver");
    command.arg("--port=0").env("TMPDIR", folder).process_group(0).kill_on_drop(true);
    command.stdout(std::fs::File::create(&log).unwrap()).stderr(Stdio::null());
    let mut driver = command.spawn().expect("chromedriver is on PATH");
    let port_or_exit = async || {
        if driver.try_wait().unwrap().is_some() {
            return Some(None);
        }
        let log = std::fs::read_to_string(&log).ok()?;
        log.split_once("successfully on port ")?.1.split_once('.')?.0.parse().ok().map(Some)
    };
    let port = eventually_some("chromedriver to listen", port_or_exit).await?;
    Some((driver, port))
}
