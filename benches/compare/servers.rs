//! The programs under test. Each is one process on loopback, pinned to a core, and ends when it is dropped.

use std::{
    fs::{self, File},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::{Child, Command},
    time::{Duration, Instant},
};

use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256};
use tempfile::TempDir;

use crate::content::{POSTS, answer};

pub const MEASURED_CORE: &str = "0";
pub const LOAD_CORE: &str = "1";
pub const POSTS_ROUTE: &str =
    "routes: [{ name: posts, match: { method: POST, path: /wp-json/wp/v2/posts }, once: { alias: '{body.slug}' } }]";
/// A replay stores and repeats these too.
const ANSWER_HEADERS: &str = r#"add_header Location https://cms.example/wp-json/wp/v2/posts/$connection;
    add_header X-Content-Type-Options nosniff; add_header X-Robots-Tag noindex; add_header Vary Origin;
    add_header Link '<https://cms.example/wp-json/>; rel="https://api.w.org/"'; add_header Allow 'GET, POST';"#;

/// Whether nginx writes a line for each request.
#[derive(Clone, Copy, PartialEq)]
pub enum Logs {
    Off,
    On,
}

pub struct Server {
    pub port: u16,
    child: Child,
    command: Command,
    folder: TempDir,
}

impl Server {
    /// Stands in for the CMS: it answers at once, and keeps nothing.
    pub fn backend() -> Self {
        Self::nginx(LOAD_CORE, "", "", &backend_locations())
    }

    /// The same over TLS, with the certificate to trust.
    pub fn tls_backend() -> (Self, PathBuf, TempDir) {
        let (folder, pair) = (TempDir::new().unwrap(), KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap());
        let made = CertificateParams::new(["localhost".into()]).unwrap().self_signed(&pair).unwrap();
        let (certificate, key) = (folder.path().join("certificate.pem"), folder.path().join("key.pem"));
        fs::write(&certificate, made.pem()).unwrap();
        fs::write(&key, pair.serialize_pem()).unwrap();
        let tls = format!(
            "ssl_protocols TLSv1.3; ssl_certificate {}; ssl_certificate_key {};",
            certificate.display(),
            key.display()
        );
        (Self::nginx(LOAD_CORE, "ssl", &tls, &backend_locations()), certificate, folder)
    }

    pub fn nginx_pooled(backend: &Self) -> Self {
        let pool =
            format!("upstream cms {{ server 127.0.0.1:{}; keepalive 64; keepalive_requests 1000000; }}", backend.port);
        let pass = "location / { proxy_pass http://cms; proxy_http_version 1.1; proxy_set_header Connection ''; \
                    proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; }";
        Self::nginx(MEASURED_CORE, "", &pool, pass)
    }

    /// With a fresh upstream connection for each request, as the gate has for a create.
    pub fn nginx_unpooled(backend: &Self, logs: Logs) -> Self {
        let pass = format!("{} location / {{ proxy_pass http://127.0.0.1:{}; }}", logs.directive(), backend.port);
        Self::nginx(MEASURED_CORE, "", "", &pass)
    }

    /// Replays from `proxy_cache`, keyed on the body, with buffers just large enough for that key.
    pub fn nginx_cache(backend: &Self, body_size: usize, logs: Logs) -> Self {
        let buffer = body_size.next_power_of_two().max(4096) + 4096;
        let cache = format!(
            "{} location / {{ proxy_pass http://127.0.0.1:{}; proxy_cache answers; proxy_cache_methods POST; \
             proxy_cache_key $request_body; proxy_cache_valid 201 1d; proxy_ignore_headers Vary; client_body_in_single_buffer on; \
             proxy_buffer_size {buffer}; proxy_buffers 4 {buffer}; add_header cache $upstream_cache_status; }}",
            logs.directive(),
            backend.port
        );
        Self::nginx(MEASURED_CORE, "", "proxy_cache_path cache keys_zone=answers:1m;", &cache)
    }

    pub fn haproxy(backend: &Self) -> Self {
        Self::start(MEASURED_CORE, &["haproxy", "-db", "-f", "config"], |port| {
            format!(
                "global\n nbthread 1\n maxconn 400\ndefaults\n mode http\n timeout client 60s\n timeout server 60s\n timeout connect 5s\n\
                 listen cms\n bind 127.0.0.1:{port}\n option forwardfor\n http-reuse always\n server cms 127.0.0.1:{}\n",
                backend.port
            )
        })
    }

    pub fn as_upstream(&self) -> String {
        format!("upstream: {{ url: 'http://127.0.0.1:{}' }}", self.port)
    }

    pub fn wordpress_preset(port: u16) -> String {
        include_str!("../../config/wordpress.yaml").replace("127.0.0.1:8000", &format!("127.0.0.1:{port}"))
    }

    pub fn binary() -> String {
        std::env::var("ONCEGATE_TEST_BINARY").expect("start this with benches/run.sh")
    }

    pub fn gate(backend: &Self) -> Self {
        Self::gate_with(&format!("{}\n{POSTS_ROUTE}", backend.as_upstream()))
    }

    /// Metrics on, request logs off, durability as ever.
    pub fn gate_with(yaml: &str) -> Self {
        Self::pinned_gate(&Self::binary(), &format!("log: {{ requests: false }}\n{yaml}"))
    }

    pub fn pinned_gate(binary: &str, yaml: &str) -> Self {
        Self::gate_on(MEASURED_CORE, binary, &format!("threads: 1\n{yaml}"))
    }

    pub fn gate_on(cores: &str, binary: &str, yaml: &str) -> Self {
        Self::start(cores, &[binary, "serve", "--config", "config"], |port| {
            let listeners = "metrics: { listen: '127.0.0.1:0' }\nadmin: { listen: '127.0.0.1:0' }";
            format!("listen: 127.0.0.1:{port}\n{listeners}\n{yaml}\n")
        })
    }

    /// User and system time of all its threads.
    pub fn cpu_time(&self) -> Duration {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let ticks: u64 = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 10)
    }

    pub fn resident_megabytes(&self) -> f64 {
        self.megabytes("VmRSS:")
    }

    pub fn peak_megabytes(&self) -> f64 {
        self.megabytes("VmHWM:")
    }

    fn megabytes(&self, label: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse::<f64>().ok());
        kibibytes.unwrap() * 1024.0 / 1e6
    }

    pub fn store_megabytes(&self) -> f64 {
        let usage =
            Command::new("du").args(["-sB1", "oncegate-data"]).current_dir(self.folder.path()).output().unwrap();
        String::from_utf8_lossy(&usage.stdout).split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1e6
    }

    /// `kill -9`, and a new process on the same files.
    pub fn crash_and_restart(&mut self) {
        self.stop();
        self.child = self.command.spawn().unwrap();
        self.wait_until_listening();
    }

    fn nginx(core: &str, listen: &str, http: &str, server: &str) -> Self {
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        Self::start(core, &["nginx", "-p", ".", "-e", "stderr", "-c", "config"], |port| {
            format!(
                "daemon off; master_process off; user root; pid pid; events {{ worker_connections 900; }} \
                 http {{ access_log off; keepalive_requests 100000000; client_body_buffer_size 128k; client_max_body_size 0; default_type application/json; \
                 {temporary} {http} server {{ listen 127.0.0.1:{port} {listen}; {server} }} }}"
            )
        })
    }

    fn start(core: &str, arguments: &[&str], config: impl FnOnce(u16) -> String) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("config"), config(port)).unwrap();
        let mut command = Command::new("taskset");
        command.args(["-c", core]).args(arguments).current_dir(folder.path());
        command.stderr(File::create(folder.path().join("log")).unwrap());
        let mut server = Self { port, child: command.spawn().unwrap(), command, folder };
        server.wait_until_listening();
        server
    }

    fn wait_until_listening(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            let is_starting = self.child.try_wait().unwrap().is_none() && Instant::now() < deadline;
            assert!(
                is_starting,
                "{:?} did not start: {}",
                self.command,
                fs::read_to_string(self.folder.path().join("log")).unwrap()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn stop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Logs {
    fn directive(self) -> &'static str {
        if self == Self::On { "access_log access.log;" } else { "" }
    }
}

/// A create gets a new id, since it comes on a new connection. Every list is empty, and every record exists.
fn backend_locations() -> String {
    let text = |id| answer(id).replace('\\', "\\\\");
    format!(
        "location {POSTS} {{ add_header from backend; {ANSWER_HEADERS} return 201 '{}'; }} \
         location / {{ add_header from backend; if ($args ~ slug) {{ add_header X-WP-Total 0; return 200 '[]'; }} return 200 '{}'; }}",
        text("$connection"),
        text("1"),
    )
}
