//! A CMS that is asked by POST, takes its credentials in the body, and shows only ids in a list.

use serde_json::{Value, json};

use crate::support::{Gate, Reply, Request, Server, post};

const CONFIG: &str = r#"
routes:
  - name: add
    match: { method: POST, path: /rpc, where: { value: "{body.do}", matches: add } }
    once:
      namespace: null
      alias: "{body.name}"
      credentials: [body.password]
      stamp: { field: ref, in: query, value: "{key}" }
      error_fields: { error: { text: "{error.detail}", status: "{error.status}" } }
      lookup:
        get: { post: /rpc, json: { do: find, ref: "{key}", password: "{body.password}", limit: 5 } }
        details: { get: { post: /rpc, json: { do: show, id: "{id}", password: "{body.password}" } } }
        verify: { name: "{body.name}" }
        reply: record
        before_create: false
      audit: false
"#;

fn add(password: &str) -> Request {
    post("/rpc").json(json!({ "do": "add", "name": "a", "password": password }))
}

#[tokio::test]
async fn a_lost_answer_is_recovered_by_a_stamp_in_the_query_and_the_password_is_never_stored() {
    let mut stored = Vec::<Value>::new();
    let cms = Server::answering(move |request| match request.json() {
        call if call["password"] != "s3cr\"et" => Reply::status(401),
        call if call["do"] == "add" => {
            stored.push(json!({ "id": 7, "ref": request.query("ref"), "name": call["name"] }));
            Reply::Close
        }
        call if call["do"] == "find" && call["limit"] == 5 => {
            let listed = stored.iter().filter(|it| it["ref"] == call["ref"]);
            Reply::json(200, listed.map(|it| json!({ "id": it["id"], "ref": it["ref"] })).collect())
        }
        _ => Reply::json(200, stored[0].clone()),
    });
    let mut gate = Gate::to(cms.url()).config(CONFIG).start().await;

    gate.send(add("wrong")).await.assert_outcome(401, "not_applied");
    assert_eq!(gate.send(add("s3cr\"et")).await.assert_outcome(201, "recovered").json()["name"], "a");
    gate.send(add("s3cr\"et")).await.assert_outcome(201, "replayed");
    let refusal = gate.send(add("wrong")).await.assert_problem(409, "other_caller").json();
    assert_eq!(refusal["error"], json!({ "text": refusal["detail"], "status": 409 }));
    assert_eq!(gate.send(post("/rpc").json(json!({ "do": "show" }))).await.outcome(), None);
    assert_eq!(cms.received().iter().filter(|request| request.json()["do"] == "add").count(), 2);

    gate.stop().await;
    let export = gate.run(&["store", "export", "--config", "oncegate.yaml"]).await.assert_exit(0).stdout;
    assert!(!export.contains("s3cr") && !gate.log().contains("s3cr"));
}
