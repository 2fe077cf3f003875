//! HTTPS on the public port and on the admin port.

use crate::support::{ARTICLES, Authority, Cms, Connection, Gate, GateBuilder, article, get};

const TLS: &str = "{ cert: cert.pem, key: key.pem }";

fn with_certificate(cms: &Cms, authority: &Authority) -> GateBuilder {
    let (cert, key) = authority.issue();
    Gate::to(cms.url()).config(ARTICLES).file("cert.pem", cert).file("key.pem", key).file("ca.pem", authority.pem())
}

#[tokio::test]
async fn the_cms_is_told_that_a_request_came_by_https() {
    let (cms, authority) = (Cms::start(), Authority::generate());
    let gate = with_certificate(&cms, &authority).and(format!("tls: {TLS}")).start().await;
    let mut connection = Connection::open_https(gate.address(), &authority).await.unwrap();
    connection.send(get("/pages")).await.assert_status(200);
    let large = article("a").json(serde_json::json!({ "alias": "a", "text": "x".repeat(1 << 20) }));
    for outcome in ["created", "replayed"] {
        assert_eq!(connection.send(large.clone()).await.assert_outcome(201, outcome).url(), cms.only_url());
    }
    assert!(cms.received().iter().all(|request| request.header("x-forwarded-proto") == Some("https")));
    gate.send(get("/pages")).await.assert_status(400).assert_mentions("use https://");
}

#[tokio::test]
async fn sighup_renews_the_certificate_unless_the_new_one_is_unusable() {
    let (cms, old, new) = (Cms::start(), Authority::generate(), Authority::generate());
    let gate = with_certificate(&cms, &old).and(format!("tls: {TLS}")).start().await;
    let mut kept = Connection::open_https(gate.address(), &old).await.unwrap();
    let (cert, key) = new.issue();
    for (file, content, result, trusted) in [("cert.pem", cert, "failed", &old), ("key.pem", key, "ok", &new)] {
        std::fs::write(gate.path(file), content).unwrap();
        gate.signal("HUP").await;
        gate.metric_reaches("oncegate_reloads_total", &[("result", result)], 1.0).await;
        Connection::open_https(gate.address(), trusted).await.unwrap();
        kept.send(get("/pages")).await.assert_status(200);
    }
    gate.logged("matching pair").await;
    assert!(Connection::open_https(gate.address(), &old).await.is_err());
}

#[tokio::test]
async fn the_admin_port_can_have_it_too() {
    let (cms, authority) = (Cms::start(), Authority::generate());
    let admin = format!("admin: {{ listen: '127.0.0.1:0', tls: {TLS} }}");
    let gate = with_certificate(&cms, &authority).and(admin).start().await;
    gate.send(article("hello")).await.assert_outcome(201, "created");
    let url = format!("https://localhost:{}", gate.admin_address().port());
    gate.run(&["keys", "list", "--admin", &url, "--ca-file", "ca.pem"]).await.assert_exit(0).assert_mentions("hello");
    gate.run(&["keys", "list", "--admin", &url]).await.assert_exit(1).assert_mentions("TLS");
}

#[tokio::test]
async fn a_file_that_is_missing_or_of_the_wrong_kind_is_named() {
    let (cms, authority) = (Cms::start(), Authority::generate());
    for (tls, cause) in [
        ("{ cert: gone.pem, key: key.pem }", "gone.pem"),
        ("{ cert: key.pem, key: key.pem }", "holds no certificate"),
        ("{ cert: cert.pem, key: cert.pem }", "holds no private key"),
        ("{ cert: cert.pem }", "`key`"),
    ] {
        let refusal = with_certificate(&cms, &authority).and(format!("tls: {tls}")).start_fails().await;
        refusal.assert_exit(2).assert_mentions("oncegate.yaml:2").assert_mentions(cause);
    }
}
