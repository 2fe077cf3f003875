//! What both commands promise about the CMS: they ask first, clean up, and keep credentials to themselves.

use std::process::Stdio;

use serde_json::json;

use super::{Desk, Habits, ROUTE, TOKEN, start, story};
use crate::support::{Reply, Server, eventually, run, within_patience};

const BODY: &str = r#"{"story": {"headline": "Spring sale", "handle": "spring-sale", "text": "It's here."}}"#;

fn commands(url: &str) -> [Vec<&str>; 2] {
    [vec!["learn", "--upstream", url], vec!["drill", "--upstream", url, "--config", "gate.yaml"]]
}

#[tokio::test]
async fn without_a_terminal_or_yes_nothing_is_sent() {
    let (cms, desk) = start(Habits::default());
    desk.write("gate.yaml", ROUTE);
    for command in commands(&desk.url) {
        let refused = run(desk.command(&command).args(story().as_curl(&desk.url))).await.assert_exit(2);
        refused.assert_mentions("add --yes").assert_mentions("This creates up to");
    }
    assert!(cms.server.received().is_empty());
}

#[tokio::test]
async fn a_sample_is_read_as_users_save_and_paste_it_and_goes_only_to_the_upstream() {
    let (elsewhere, cms) = (Server::scripted([Reply::status(200)]), Server::scripted([Reply::json(403, json!({}))]));
    let desk = Desk::new(&cms.url());
    desk.write("story.json", format!("\u{feff}{BODY}\r\n"));
    let (header, url) = (format!("Authorization: Bearer {TOKEN}"), format!("{}/v2/stories", elsewhere.url()));
    let quoted = format!(
        "curl -sS -X POST '{url}' \\\n  -H '{header}' \\\r\n  --json '{}' --compressed",
        BODY.replace('\'', r"'\''")
    );
    for sample in [
        vec!["post", "/v2/stories", "--body", "story.json", "-H", &header],
        vec![&quoted],
        vec!["curl", "-i", &url, "--oauth2-bearer", TOKEN, "-H", "Content-Type: application/json", "-d", "@story.json"],
        vec!["--", "curl", "--url", &url, "--header", &header, "--json", BODY],
    ] {
        let refused = run(desk.command(&["learn", "--yes", "--upstream", &desk.url]).args(sample)).await;
        refused.assert_exit(1).assert_mentions("give a request that works. It answered 403");
        let sent = cms.writes().pop().unwrap();
        assert_eq!((sent.bearer(), sent.header("content-type")), (Some(TOKEN), Some("application/json")));
        assert_eq!((sent.path(), &sent.json()["story"]["text"]), ("/v2/stories", &json!("It's here.")));
        assert_eq!(sent.header("host"), desk.url.strip_prefix("http://"));
    }
    assert_eq!((cms.writes().len(), elsewhere.received().len()), (4, 0));
}

#[tokio::test]
async fn no_output_has_a_credential_although_the_cms_quotes_it() {
    let (_cms, desk) = start(Habits::default());
    desk.write("gate.yaml", ROUTE);
    let expired = "Authorization: Bearer expired-0123456789";
    for command in commands(&desk.url) {
        let sample = ["--yes", "curl", "/v2/stories", "-H", expired, "--json", BODY];
        let refused = run(desk.command(&command).args(sample)).await.assert_exit(1).assert_mentions("bad_token");
        assert!(!format!("{refused:?}").contains("0123456789"), "{refused:?}");
        let mistyped = run(desk.command(&command).args(["POST", "/v2/stories", "-H", &expired.replace(':', "")])).await;
        assert!(!format!("{:?}", mistyped.assert_exit(2)).contains("0123456789"));
    }
    assert!(!format!("{:?}", desk.learn(&story()).await).contains(&TOKEN[..8]));
}

#[tokio::test]
async fn a_path_that_is_a_record_gets_no_write() {
    let (cms, desk) = start(Habits::default());
    let mut update = story();
    update.target = "/v2/stories/s1x".into();
    desk.run(&["learn"], &update).await.assert_exit(1).assert_mentions("is a record, which a POST may change");
    assert!(cms.server.writes().is_empty());
}

#[tokio::test]
async fn what_cannot_be_deleted_is_listed() {
    let (cms, desk) = start(Habits { cannot_delete: true, ..Habits::default() });
    let drilled = desk.drill(ROUTE, &story()).await.assert_exit(0);
    let left = cms.canaries();
    assert_eq!(drilled.stdout.matches("): a DELETE was answered 405").count(), left.len());
    for story in left {
        let name = story["headline"].as_str().unwrap().strip_suffix(" Spring sale").unwrap();
        assert!(drilled.stdout.contains(&format!("  {name} (id {})", story["uid"].as_str().unwrap())), "{drilled:?}");
    }
}

#[tokio::test]
async fn an_address_that_shows_another_record_is_never_deleted() {
    // The id in the answer is that of a job, and the Location is that of the record's parent.
    for has_id in [true, false] {
        let (mut job, mut last) = (0, json!(null));
        let cms = Server::answering(move |request| match (&*request.method, request.path()) {
            ("POST", _) => {
                (job, last) = (job + 1, request.json()["story"]["headline"].clone());
                if has_id {
                    Reply::json(201, json!({ "id": job }))
                } else {
                    Reply::status(201).header("Location", "/series/1")
                }
            }
            (_, "/series/1") => Reply::json(200, json!({ "id": 1, "last_headline": last })),
            (_, "/series/1/stories") => Reply::json(404, json!({})),
            _ => Reply::json(200, json!({ "id": 1, "headline": "Old" })),
        });
        let mut sample = story();
        sample.target = "/series/1/stories".into();
        let learnt = Desk::new(&cms.url()).run(&["learn", "--settle", "1s"], &sample).await.assert_exit(0);
        learnt.assert_mentions(": no address shows it by its id");
        assert!(cms.writes().iter().all(|write| write.method == "POST"));
    }
}

#[tokio::test]
async fn a_sample_that_turns_out_to_update_a_record_ends_the_run_and_nothing_is_deleted() {
    for (listed, writes) in [(json!([{ "id": 7 }]), 1), (json!([]), 2)] {
        let mut record = json!({ "id": 7 });
        let cms = Server::answering(move |request| {
            if request.method == "POST" {
                record["headline"] = request.json()["story"]["headline"].clone();
            }
            Reply::json(
                200,
                if request.is_read() && request.path() == "/v2/stories" { &listed } else { &record }.clone(),
            )
        });
        let stopped = Desk::new(&cms.url()).run(&["learn"], &story()).await.assert_exit(1);
        stopped.assert_mentions("the sample updates that record").assert_mentions("do not delete it");
        assert_eq!(cms.writes().iter().map(|write| &*write.method).collect::<Vec<_>>(), vec!["POST"; writes]);
    }
}

#[tokio::test]
async fn a_password_in_the_query_stays_out_of_the_configuration() {
    let (_cms, desk) = start(Habits::default());
    let mut sample = story();
    sample.target += "?user=ann&pwd=hunter22";
    assert!(!format!("{:?}", desk.learn(&sample).await).contains("hunter22"));
}

#[tokio::test]
async fn ctrl_c_deletes_what_was_made() {
    // A list that never shows a record keeps both commands waiting.
    let (cms, desk) = start(Habits { list_lag: std::time::Duration::from_secs(600), ..Habits::default() });
    desk.write("gate.yaml", ROUTE);
    for command in commands(&desk.url) {
        let mut command = desk.command(&command);
        let child = command
            .arg("--yes")
            .args(story().as_curl(&desk.url))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        eventually("a canary", async || !cms.canaries().is_empty()).await;
        let id = rustix::process::Pid::from_raw(child.id().unwrap().cast_signed()).unwrap();
        rustix::process::kill_process(id, rustix::process::Signal::INT).unwrap();
        let ended = within_patience("the clean-up", child.wait_with_output()).await.unwrap();
        assert_eq!((ended.status.code(), cms.canaries().len()), (Some(1), 0), "{ended:?}");
    }
}
