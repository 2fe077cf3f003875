//! The gate's peak resident memory under floods, with the default limits, and whether it serves normally afterwards.
//!
//! `cargo bench --bench memory [-- WORD]` runs the floods whose name has the word, each on a new gate.
//! `ONCEGATE_TEST_BINARY` names another build of the gate. Under `.ci/postgres.sh` it uses PostgreSQL. Linux only.

mod cms;
mod floods;
mod stored;

use std::{
    collections::BTreeMap,
    error::Error,
    fs::{self, File},
    net::SocketAddr,
    path::Path,
    time::{Duration, Instant},
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use tokio::process::{Child, Command};

use self::{cms::Cms, floods::Flood};

const TARGET_MIB: u64 = 256;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    if is_wanted(stored::NAME) {
        stored::measure(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?.path(), &new_store().await?).await?;
    }
    let mut highest = 0;
    for (name, flood) in Flood::ALL {
        if is_wanted(name) {
            highest = highest.max(measure(name, flood).await?);
        }
    }
    if highest > 0 {
        println!("highest peak: {highest} MiB; the target is under {TARGET_MIB} MiB");
    }
    Ok(())
}

async fn measure(name: &str, flood: Flood) -> Result<u64> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (cms, started) = (Cms::start().await?, Instant::now());
    let gate = Gate::start(folder.path(), cms.address, &new_store().await?).await?;
    let mut statuses = BTreeMap::<String, usize>::new();
    for status in flood.run(gate.proxy, &cms).await? {
        *statuses.entry(status.map_or("none".into(), |status| status.to_string())).or_default() += 1;
    }
    floods::serves_normally(gate.proxy, &cms).await?;

    let peak = gate.peak_bytes()? >> 20;
    println!("{peak:4} MiB  {name}; statuses {statuses:?}; then served normally ({:.0?})", started.elapsed());
    Ok(peak)
}

/// The `store` setting for an empty store: a schema on `ONCEGATE_TEST_POSTGRES` if that is set, and else sled.
async fn new_store() -> Result<String> {
    let Ok(server) = std::env::var("ONCEGATE_TEST_POSTGRES") else { return Ok("{}".into()) };
    let (client, connection) = tokio_postgres::connect(&server, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let schema = format!("bench_{:016x}", fastrand::u64(..));
    client.batch_execute(&format!("CREATE SCHEMA {schema}")).await?;
    Ok(format!("{{ postgres: '{server}?options=-csearch_path%3D{schema}' }}"))
}

struct Gate {
    process: Child,
    proxy: SocketAddr,
    admin: SocketAddr,
}

impl Gate {
    fn peak_bytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id().ok_or("the gate has ended")?))?;
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        Ok(peak.ok_or("the gate has ended")?.parse::<u64>()? << 10)
    }

    async fn start(folder: &Path, cms: SocketAddr, store: &str) -> Result<Self> {
        let config = format!(
            r#"
listen: 127.0.0.1:0
metrics: {{ listen: "127.0.0.1:0" }}
admin: {{ listen: "127.0.0.1:0" }}
upstream: {{ url: "http://{cms}" }}
store: {store}
routes:
  - {{ name: plain, match: {{ method: POST, path: /plain }}, once: {{ alias: "{{query.alias}}" }} }}
  - name: stamped
    match: {{ method: POST, path: /stamped }}
    once: {{ alias: "{{query.alias}}", stamp: {{ field: mark, value: "{{key}}" }} }}
"#
        );
        fs::write(folder.join("oncegate.yaml"), config)?;
        let binary = std::env::var_os("ONCEGATE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_oncegate").into());
        let log = File::create(folder.join("log"))?;
        let mut process = Command::new(fs::canonicalize(binary)?)
            .args(["serve", "--config", "oncegate.yaml"])
            .current_dir(folder)
            .stdout(log.try_clone()?)
            .stderr(log)
            .kill_on_drop(true)
            .spawn()?;
        loop {
            let (has_ended, log) = (process.try_wait()?.is_some(), fs::read_to_string(folder.join("log"))?);
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let address = |field: &Value| field.as_str()?.parse().ok();
            match lines.find_map(|line| address(&line["proxy"]).zip(address(&line["admin"]))) {
                Some((proxy, admin)) => return Ok(Self { process, proxy, admin }),
                None if has_ended => return Err(log.into()),
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    }
}
