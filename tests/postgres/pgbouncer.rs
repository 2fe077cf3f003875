use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};
use tokio_postgres::Client;

use super::{
    cluster::{Cluster, free_port},
    gate_on,
};
use crate::support::{Cms, GateBuilder, Output, article, connect_to_postgres, eventually, eventually_some};

struct PgBouncer {
    port: u16,
    _process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    /// Each of `databases` is a name for clients, and its settings. Every password is `right`.
    async fn start(cluster: &Cluster, databases: &[(&str, &str)], settings: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let line =
            |(name, settings): &(&str, &str)| format!("{name} = host=127.0.0.1 port={} {settings}\n", cluster.port);
        let databases: String = databases.iter().map(line).collect();
        let own = format!("listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_file = users");
        fs::write(folder.path().join("ini"), format!("[databases]\n{databases}[pgbouncer]\n{own}\n{settings}\n"))
            .unwrap();
        fs::write(folder.path().join("users"), "\"oncegate\" \"right\"\n\"ghost\" \"right\"\n").unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new("pgbouncer");
        if folder.path().metadata().unwrap().uid() == 0 {
            command.args(["-u", "postgres"]);
        }
        command.arg("ini").current_dir(&folder).stderr(Stdio::null()).kill_on_drop(true);
        let process = command.spawn().expect("pgbouncer is on PATH");
        eventually("PgBouncer to listen", async || TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        Self { port, _process: process, _folder: folder }
    }

    fn url(&self, login: &str, database: &str) -> String {
        format!("postgres://{login}@127.0.0.1:{}/{database}", self.port)
    }

    /// A client that keeps a server connection to itself until it commits.
    async fn begin(&self, database: &str) -> Client {
        let client = connect_to_postgres(&self.url("oncegate:right", database)).await.unwrap();
        client.batch_execute("BEGIN").await.unwrap();
        client
    }
}

/// A gate rightly starts if the database is too slow to be tested, which a loaded machine can bring about.
async fn refusal(gate: GateBuilder) -> Output {
    eventually_some("a refusal", async || match gate.clone().try_start().await {
        Ok(started) => {
            let log = started.log();
            assert!(log.contains("within 6s") || log.contains("no second connection"), "the gate started");
            None
        }
        Err(output) => Some(output),
    })
    .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_wrong_password_or_database_ends_start_up() {
    let (cms, cluster) = (Cms::start(), Cluster::start().await);
    for method in ["scram-sha-256", "md5"] {
        let databases = [("cms", "dbname=postgres"), ("dropped", "")];
        let pooler = PgBouncer::start(&cluster, &databases, &format!("auth_type = {method}")).await;
        for (login, database, cause) in [
            ("oncegate:hunter2", "cms", "authentication failed"),
            ("stranger:hunter2", "cms", "authentication failed"),
            ("ghost:right", "cms", "does not exist"),
            ("oncegate:right", "typo", "no such database: typo"),
            ("oncegate:right", "dropped", "does not exist"),
            ("oncegate:right", "cms?options=-csearch_path%3Dgate", "unsupported startup parameter"),
        ] {
            let output = refusal(gate_on(&cms, &pooler.url(login, database))).await;
            let output = output.assert_exit(1).assert_mentions(cause);
            assert!(!format!("{output:?}").contains("hunter2"));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn transaction_pooling_is_refused_by_name() {
    let (cms, cluster) = (Cms::start(), Cluster::start().await);
    let databases = [
        ("transactions", "dbname=postgres pool_mode=transaction"),
        ("single", "dbname=postgres pool_mode=transaction pool_size=1"),
        ("statements", "dbname=postgres pool_mode=statement"),
    ];
    for order in ["server_round_robin = 0", "server_round_robin = 1"] {
        let pooler = PgBouncer::start(&cluster, &databases, order).await;
        // The second start meets server connections that have been used.
        for (database, _) in databases.iter().chain(&databases) {
            let output = refusal(gate_on(&cms, &pooler.url("oncegate:right", database))).await;
            output.assert_exit(1).assert_mentions("transaction pooling").assert_mentions("pool_mode = session");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_statement_that_an_earlier_gate_left_does_not_hide_transaction_pooling() {
    let (cms, cluster) = (Cms::start(), Cluster::start().await);
    let pooler = PgBouncer::start(&cluster, &[("cms", "dbname=postgres pool_mode=transaction")], "").await;
    let (used, unused) = (pooler.begin("cms").await, pooler.begin("cms").await);
    used.batch_execute("PREPARE s0 AS SELECT pg_backend_pid()::text; COMMIT").await.unwrap();
    // PgBouncer hands out the connection that came back last.
    unused.batch_execute("COMMIT").await.unwrap();

    let output = refusal(gate_on(&cms, &pooler.url("oncegate:right", "cms"))).await;
    output.assert_exit(1).assert_mentions("pool_mode = session");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_connection_that_comes_free_during_the_test_does_not_hide_transaction_pooling() {
    let (cms, cluster) = (Cms::start(), Cluster::start().await);
    let pooler = PgBouncer::start(&cluster, &[("cms", "dbname=postgres pool_mode=transaction")], "").await;
    let (neighbour, port) = (pooler.begin("cms").await, pooler.port);
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://oncegate:right@{}/cms", relay.local_addr().unwrap());
    tokio::spawn(async move {
        for number in 1.. {
            let (mut gate, _) = relay.accept().await.unwrap();
            if number == 2 {
                neighbour.batch_execute("COMMIT").await.unwrap();
            }
            let mut pooler = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut gate, &mut pooler).await });
        }
    });

    refusal(gate_on(&cms, &url)).await.assert_exit(1).assert_mentions("pool_mode = session");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn session_pooling_works_and_an_outage_behind_it_is_no_mistake() {
    let (cms, cluster) = (Cms::start(), Cluster::start().await);
    let pooler = PgBouncer::start(&cluster, &[("cms", "dbname=postgres")], "server_login_retry = 1").await;
    let url = pooler.url("oncegate:right", "cms");
    let gate = gate_on(&cms, &url).start().await;
    for response in gate.send_all((0..40).map(|number| article(&format!("a{}", number / 2)))).await {
        response.assert_status(201);
    }
    assert!(!gate.log().contains("pooling"));

    cluster.crash().await;
    let started_meanwhile = gate_on(&cms, &url).start().await;
    cluster.come_up().await;
    for gate in [gate, started_meanwhile] {
        gate.retry(article("a0")).await.assert_outcome(201, "replayed");
    }
    assert_eq!(cms.writes().len(), 20);
}
