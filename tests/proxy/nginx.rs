//! The recipe in `deploy/`, which sends only writes through the gate.

use std::net::TcpListener;

use tokio::process::Command;

use crate::support::{article, eventually, get, guarded, post};

#[tokio::test]
#[ignore = "needs nginx"]
async fn writes_are_guarded_and_reads_do_not_depend_on_the_gate() {
    let (cms, mut gate) = guarded("").await;
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let recipe = include_str!("../../deploy/nginx-writes-only.conf")
        .replace("listen 80;", &format!("listen {address};"))
        .replace("127.0.0.1:8440", &gate.address().to_string())
        .replace("127.0.0.1:8080", &cms.address().to_string());
    let paths =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let whole =
        format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {paths}\n{recipe} }}");
    std::fs::write(gate.path("nginx.conf"), whole).unwrap();
    let mut nginx = Command::new("nginx");
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(gate.path(""));
    let _nginx = nginx.kill_on_drop(true).spawn().expect("nginx is on the PATH");
    eventually("nginx", async || get("/pages").try_send(address).await.is_ok()).await;

    article("a").send(address).await.assert_outcome(201, "created");
    let mut disguised = [article("a"), article("a").header("X-HTTP-Method-Override", "POST"), article("a")];
    disguised[2].target += "?_method=POST";
    disguised[1..].iter_mut().for_each(|request| request.method = "GET".into());
    for request in disguised {
        assert_eq!(request.send(address).await.assert_outcome(201, "replayed").url(), cms.only_url());
    }
    let large = post("/articles").json(serde_json::json!({ "alias": "b", "text": "x".repeat(3 << 20) }));
    large.send(address).await.assert_outcome(201, "created");

    gate.kill().await;
    get("/articles").send(address).await.assert_status(200);
    article("c").send(address).await.assert_status(502);
    assert_eq!(cms.records().len(), 2);
}
