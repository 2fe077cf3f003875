//! Sites in subdirectories, which the real WordPress of the other tests does not have.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::{Gate, Received, Reply, Server, post};

#[tokio::test]
async fn each_directory_has_its_own_keys_and_lookups() {
    let network = Server::answering(|request| match request.is_read() {
        true => Reply::json(200, json!([])),
        false => Reply::json(201, json!({ "link": request.path() })),
    });
    let gate = Gate::to(network.url()).flags(&["--preset", "wordpress"]).start().await;

    for (site, outcome) in
        [("", "created"), ("/index.php", "replayed"), ("/blog", "created"), ("/news", "created"), ("/blog", "replayed")]
    {
        let create = post(&format!("{site}/wp-json/wp/v2/posts")).json(json!({ "slug": "hello" }));
        gate.send(create).await.assert_outcome(201, outcome);
    }
    for (target, outcome) in [
        ("/blog/?rest_route=/wp/v2/posts", "replayed"),
        ("/blog/index.php?rest_route=/wp/v2/posts", "replayed"),
        ("/blog/index.php/wp-json/wp/v2/posts", "replayed"),
        ("/shop/?rest_route=/wp/v2/posts", "created"),
        ("/shop/wp-json/wp/v2/posts", "replayed"),
    ] {
        gate.send(post(target).json(json!({ "slug": "hello" }))).await.assert_outcome(201, outcome);
    }
    assert_eq!(network.writes().len(), 4);
    let reads = network.reads();
    assert_eq!(reads.iter().map(Received::path).collect::<BTreeSet<_>>(), ["/", "/blog/", "/news/", "/shop/"].into());
}
