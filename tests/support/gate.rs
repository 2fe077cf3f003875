//! A running `oncegate serve`. Dropping it kills the process; a failing test prints its log.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::launch::Setup;
use super::{Connection, GateBuilder, Output, Request, Response, Store};
use super::{eventually, eventually_some, get, run, within_patience};

const LOG_FILE: &str = "oncegate.log";

pub struct Gate {
    child: Child,
    setup: Setup,
    /// The log line that announced the listeners.
    listening: Value,
}

impl Gate {
    pub fn to(upstream_url: impl Into<String>) -> GateBuilder {
        GateBuilder::new(upstream_url.into())
    }

    /// A builder with this gate's settings and store, for a second gate or a restart with other settings.
    pub fn twin(&self) -> GateBuilder {
        self.setup.builder.clone()
    }

    pub(super) async fn launch(setup: Setup) -> Result<Self, Output> {
        let mut gate = Self { child: spawn(&setup), setup, listening: Value::Null };
        gate.wait_until_listening().await.map(|()| gate)
    }

    pub fn address(&self) -> SocketAddr {
        self.listener("proxy")
    }

    pub fn metrics_address(&self) -> SocketAddr {
        self.listener("metrics")
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.listener("admin")
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    pub fn store(&self) -> &Store {
        &self.setup.store
    }

    /// A file in the gate's working directory, such as `oncegate.yaml`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.setup.path(name)
    }

    pub async fn send(&self, request: Request) -> Response {
        request.send(self.address()).await
    }

    /// Sends in the background.
    pub fn spawn(&self, request: Request) -> JoinHandle<Response> {
        let address = self.address();
        tokio::spawn(async move { request.send(address).await })
    }

    /// Sends them all at once, each on a connection of its own.
    pub async fn send_all(&self, requests: impl IntoIterator<Item = Request>) -> Vec<Response> {
        futures_util::future::join_all(requests.into_iter().map(|request| self.send(request))).await
    }

    /// Repeats a request, as a client would, until the status is 2xx.
    pub async fn retry(&self, request: Request) -> Response {
        let succeeded = |response: &Response| (200..300).contains(&response.status);
        eventually_some("a 2xx", async || Some(self.send(request.clone()).await).filter(succeeded)).await
    }

    /// Writes a request, and leaves the connection to be read, dropped or reset.
    pub async fn begin(&self, request: Request) -> Connection {
        let mut connection = Connection::open(self.address()).await;
        connection.start(&request).await;
        connection
    }

    /// Another command of the binary, in this gate's working directory and environment.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.setup.command(arguments)
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments)).await
    }

    /// Replaces the configuration file, for a reload or a restart to read.
    pub fn rewrite_config(&mut self, yaml: impl AsRef<str>) {
        self.setup.builder = self.twin().config(yaml);
        self.setup.write_files();
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("the gate is running")
    }

    /// `TERM`, `INT`, `HUP`...
    pub async fn signal(&self, name: &str) {
        // The shell's own `kill`, since slim systems have no other.
        run(Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.pid())])).await.assert_exit(0);
    }

    /// Waits for the process to end, and returns its exit code.
    pub async fn exited(&mut self) -> Option<i32> {
        within_patience("the gate to exit", self.child.wait()).await.unwrap().code()
    }

    /// SIGTERM, and a clean exit.
    pub async fn stop(&mut self) {
        self.signal("TERM").await;
        assert_eq!(self.exited().await, Some(0));
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.child.start_kill().ok();
        self.exited().await;
    }

    /// `kill -9` if it still runs, then a start on the same store. The ports are new and the log starts afresh.
    pub async fn restart(&mut self) {
        self.kill().await;
        self.child = spawn(&self.setup);
        self.wait_until_listening().await.expect("the gate ended during start-up");
    }

    /// Everything the process has written to either stream.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(LOG_FILE)).unwrap_or_default()).into_owned()
    }

    pub fn log_lines(&self) -> Vec<Value> {
        self.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// Waits for a log line that contains `text`, and returns it.
    pub async fn logged(&self, text: &str) -> Value {
        let find = async || self.log_lines().into_iter().find(|line| line.to_string().contains(text));
        eventually_some(&format!("{text:?} in the log"), find).await
    }

    pub async fn metrics(&self) -> String {
        get("/metrics").send(self.metrics_address()).await.assert_status(200).text()
    }

    /// The sum of the series called `name` that carry these labels. There must be one, or a typo would pass as 0.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.find_metric(name, labels).await.unwrap_or_else(|| panic!("there is no series {name}{labels:?}"))
    }

    /// Waits until the series exist and their sum is `value`.
    pub async fn metric_reaches(&self, name: &str, labels: &[(&str, &str)], value: f64) {
        let has_value = async || self.find_metric(name, labels).await == Some(value);
        eventually(&format!("{name}{labels:?} to be {value}"), has_value).await;
    }

    async fn find_metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let wanted = |series: &str| {
            series.split('{').next() == Some(name)
                && labels.iter().all(|(label, value)| series.contains(&format!("{label}=\"{value}\"")))
        };
        let text = self.metrics().await;
        let samples = text.lines().filter_map(|line| line.rsplit_once(' '));
        samples
            .filter(|(series, _)| wanted(series))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .reduce(|a, b| a + b)
    }

    async fn wait_until_listening(&mut self) -> Result<(), Output> {
        self.listening = eventually_some("the gate to listen", async || {
            let ended = self.child.try_wait().unwrap();
            let log = self.log();
            let has_tried_store = !self.setup.builder.waits_for_store
                || log.contains("the store is ready")
                || log.contains("and other requests pass");
            let listening = self.log_lines().into_iter().find(|line| has_tried_store && line["message"] == "listening");
            let refusal = ended.map(|status| Output { code: status.code(), stdout: String::new(), stderr: self.log() });
            listening.map(Ok).or(refusal.map(Err))
        })
        .await?;
        Ok(())
    }

    fn listener(&self, name: &str) -> SocketAddr {
        let address = self.listening[name].as_str().and_then(|address| address.parse().ok());
        address.unwrap_or_else(|| panic!("no {name} address in {}", self.listening))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("the end of the gate's log:\n{}", lines[lines.len().saturating_sub(30)..].join("\n"));
        }
    }
}

fn spawn(setup: &Setup) -> Child {
    let log = File::create(setup.path(LOG_FILE)).unwrap();
    setup.serve_command().stdout(log.try_clone().unwrap()).stderr(log).spawn().expect("the binary starts")
}
