//! Finding a record by its content, among those that are newer than its claim.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Gate, Received, Reply, Request, Server, eventually, post};

const CONFIG: &str = r#"
routes:
  - name: notes
    match: { method: POST, path: /notes }
    once:
      namespace: null
      alias: "{header.idempotency-key|fingerprint}"
      attempt_time: [body.date]
      lookup:
        newest: { get: "/notes?page={page}", match: { text: { text: "{body.text}" } } }
        details: { get: "/notes/{id}" }
        reply: { status: 200, json: { note: "{found}", ids: ["{found.id}"], ok: true } }
        on_absent: resend
        settle: 1ms
"#;

/// A CMS whose list has three ids to a page, the highest first.
#[derive(Default)]
struct Notes {
    stored: Vec<Value>,
    /// Whether the next write is kept. Its answer is lost either way.
    next_write: Option<bool>,
    refuses_reads: bool,
    lists_oldest_first: bool,
}

struct Rig {
    notes: Arc<Mutex<Notes>>,
    cms: Server,
    gate: Gate,
}

impl Notes {
    fn add(&mut self, text: &str) -> Value {
        self.stored.push(json!({ "id": self.stored.len() + 8, "text": text }));
        self.stored[self.stored.len() - 1].clone()
    }

    fn answer(&mut self, request: &Received) -> Reply {
        if !request.is_read() {
            let fate = self.next_write.take();
            let note = (fate != Some(false)).then(|| self.add(request.json()["text"].as_str().unwrap()));
            if let (Some(_), Some(tag)) = (&note, request.json().get("tag")) {
                self.stored.last_mut().unwrap()["tag"] = tag.clone();
            }
            self.refuses_reads = fate.is_some();
            return note.filter(|_| fate.is_none()).map_or(Reply::Close, |note| Reply::json(200, note));
        }
        let mut ids: Vec<_> = self.stored.iter().rev().map(|note| json!({ "id": note["id"] })).collect();
        if self.lists_oldest_first {
            ids.reverse();
        }
        match request.query("page").map(|page| page.parse::<usize>().unwrap()) {
            _ if std::mem::take(&mut self.refuses_reads) => Reply::status(429),
            Some(page) => Reply::json(200, json!(ids.chunks(3).nth(page - 1).unwrap_or_default())),
            None => {
                Reply::json(200, self.stored[request.path()["/notes/".len()..].parse::<usize>().unwrap() - 8].clone())
            }
        }
    }
}

impl Rig {
    async fn start() -> Self {
        Self::with(CONFIG).await
    }

    async fn with(config: &str) -> Self {
        let notes = Arc::new(Mutex::new(Notes::default()));
        let shared = notes.clone();
        let cms = Server::answering(move |request| shared.lock().unwrap().answer(request));
        Self { notes, gate: Gate::to(cms.url()).config(format!("{config}      audit: false")).start().await, cms }
    }

    fn add(&self, text: &str) -> Value {
        self.notes.lock().unwrap().add(text)
    }

    /// Leaves the key unknown.
    async fn lose(&self, request: Request, is_kept: bool) {
        self.notes.lock().unwrap().next_write = Some(is_kept);
        self.gate.send(request).await.assert_problem(503, "outcome_unknown");
    }

    fn count(&self, text: &str) -> usize {
        self.notes.lock().unwrap().stored.iter().filter(|note| note["text"] == text).count()
    }
}

fn note(text: &str) -> Request {
    post("/notes").json(json!({ "text": text }))
}

#[tokio::test]
async fn ours_is_found_pages_back_and_answered_by_the_template() {
    let rig = Rig::start().await;
    rig.add("Storm warning");
    rig.lose(note("Storm warning"), true).await;
    (0..10).for_each(|number| _ = rig.add(&format!("Other {number}")));
    let answer = rig.gate.send(note("Storm warning")).await.assert_outcome(200, "recovered").json();
    assert_eq!(answer, json!({ "note": { "id": 9, "text": "Storm warning" }, "ids": [9], "ok": true }));
    assert_eq!(rig.cms.writes().len(), 1);
}

#[tokio::test]
async fn an_older_twin_is_not_ours_and_a_create_costs_one_read() {
    let rig = Rig::start().await;
    rig.add("Storm warning");
    rig.gate.send(note("First")).await.assert_outcome(200, "created");
    assert_eq!(rig.cms.reads().len(), 1);
    rig.lose(note("Storm warning"), false).await;
    rig.gate.retry(note("Storm warning")).await.assert_outcome(200, "created");
    assert_eq!(rig.count("Storm warning"), 2);
}

#[tokio::test]
async fn a_newer_twin_that_another_key_made_is_not_ours() {
    let rig = Rig::start().await;
    let [lost, other] = ["a", "b"].map(|key| note("Vote").idempotency_key(key));
    rig.lose(lost.clone(), false).await;
    rig.gate.send(other).await.assert_outcome(200, "created");
    rig.gate.retry(lost).await.assert_outcome(200, "created");
    assert_eq!(rig.count("Vote"), 2);
}

#[tokio::test]
async fn a_list_that_cannot_be_relied_on_holds_the_key() {
    type Spoil = fn(&mut Notes);
    let cases: [(Spoil, &str); 3] = [
        (|notes| _ = notes.add("URGENT: storm warning tonight"), "rewritten"),
        (|notes| notes.lists_oldest_first = true, "highest id first"),
        (|notes| notes.stored.clear(), "ends before"),
    ];
    for (spoil, cause) in cases {
        let rig = Rig::start().await;
        rig.add("One");
        rig.add("Two");
        rig.lose(note("Storm warning"), false).await;
        spoil(&mut rig.notes.lock().unwrap());
        for _ in 0..3 {
            rig.gate.send(note("Storm warning")).await.assert_problem(503, "outcome_unknown").assert_mentions(cause);
        }
        assert_eq!(rig.cms.writes().len(), 1);
    }
}

#[tokio::test]
async fn the_audit_notices_a_cms_that_rewrites_records_beyond_recognition() {
    let stored = Mutex::new(Vec::new());
    let cms = Server::answering(move |request| {
        let mut stored = stored.lock().unwrap();
        match (request.is_read(), request.query("page").as_deref()) {
            (false, _) => {
                stored.push(json!({ "id": 1, "text": "Sturmwarnung" }));
                Reply::json(200, stored[0].clone())
            }
            (true, None) => Reply::json(200, stored[0].clone()),
            (true, page) => Reply::json(200, if page == Some("1") { json!(*stored) } else { json!([]) }),
        }
    });
    let gate = Gate::to(cms.url()).config(CONFIG).start().await;
    gate.send(note("Storm warning")).await.assert_outcome(200, "created");
    eventually("a verdict", async || gate.metric("oncegate_lookup_blind", &[("route", "notes")]).await == 1.0).await;
}

#[tokio::test]
async fn a_date_that_moves_with_the_clock_is_a_retry_and_any_other_is_another_write() {
    let rig = Rig::start().await;
    let dated = |ahead: i64| {
        post("/notes").json(json!({ "text": "Daily", "date": jiff::Timestamp::now().as_second() + ahead }))
    };
    rig.lose(dated(7200), true).await;
    rig.gate.send(dated(7203)).await.assert_outcome(200, "recovered");
    rig.gate.send(dated(10_800)).await.assert_outcome(200, "created");
    assert_eq!(rig.count("Daily"), 2);

    let attempts = rig.gate.send_all((0..8).map(|drift| dated(drift - 3))).await;
    assert!(attempts.iter().all(|answer| answer.status == 200), "{attempts:?}");
    assert_eq!(rig.count("Daily"), 3);
}

#[tokio::test]
async fn the_stored_lookup_lacks_the_member_that_earlier_releases_require() {
    let mut rig = Rig::start().await;
    rig.lose(note("Storm warning"), true).await;
    rig.gate.stop().await;
    let export = rig.gate.run(&["store", "export", "--config", "oncegate.yaml"]).await.assert_exit(0).stdout;
    let mut items = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lookup = items.find_map(|item| item.pointer("/key/record/subject/probe").cloned()).unwrap();
    assert!(lookup.get("get").is_none() && lookup["newest"]["after"] == "", "{lookup}");
}

#[tokio::test]
async fn a_record_that_fits_two_lost_requests_goes_to_the_one_that_describes_it_more_fully_or_to_neither() {
    let by_members = CONFIG.replace(r#"{ text: { text: "{body.text}" } }"#, r#"{ "*": { members: "{body}" } }"#);
    let tagged = |name: &str, value: &str| post("/notes").json(json!({ "text": "Vote", name: value }));

    let rig = Rig::with(&by_members).await;
    rig.lose(note("Vote"), false).await;
    rig.lose(tagged("tag", "b"), true).await;
    rig.gate.send(note("Vote")).await.assert_problem(503, "outcome_unknown");
    assert_eq!(rig.gate.send(tagged("tag", "b")).await.assert_outcome(200, "recovered").json()["ids"][0], 8);
    eventually("the resend", async || rig.gate.send(note("Vote")).await.outcome() == Some("created")).await;
    assert_eq!(rig.count("Vote"), 2);

    // The CMS does not show this field, so the record may be either's.
    let rig = Rig::with(&by_members).await;
    rig.lose(tagged("poll", "a"), false).await;
    rig.lose(tagged("poll", "b"), true).await;
    for poll in ["a", "b", "a", "b"] {
        rig.gate.send(tagged("poll", poll)).await.assert_problem(503, "outcome_unknown");
    }
    assert_eq!(rig.count("Vote"), 1);
}

#[tokio::test]
async fn a_record_that_is_deleted_between_the_list_and_its_details_holds_up_no_other() {
    let fault = "<methodResponse><fault><value><struct><member><name>faultCode</name><value><int>404</int></value>\
                 </member></struct></value></fault></methodResponse>";
    for gone in [Reply::json(404, json!({})), Reply::body(200, "text/xml", fault)] {
        let ours = json!({ "id": 1, "title": "Storm", "text": "Storm warning" });
        let mut listed = json!([]);
        let cms = Server::answering(move |request| match (request.is_read(), request.query("page").as_deref()) {
            (false, _) => {
                listed = json!([{ "id": 2, "title": "Harvest" }, { "id": 1, "title": "Storm" }]);
                Reply::Close
            }
            (true, None) if request.path() == "/notes/1" => Reply::json(200, ours.clone()),
            (true, None) => gone.clone(),
            (true, page) => Reply::json(200, if page == Some("1") { listed.clone() } else { json!([]) }),
        });
        let config = CONFIG.replace("match: { text:", r#"match: { title: { text: "{body.title}" }, text:"#);
        let recheck = r#"      recheck: { get: "/notes/{id}", gone_if: { fault.faultCode: 404 } }"#;
        let gate = Gate::to(cms.url()).config(config + recheck).start().await;
        let request = post("/notes").json(json!({ "title": "Storm", "text": "Storm warning" }));
        assert_eq!(gate.send(request).await.assert_outcome(200, "recovered").json()["ids"], json!([1]));
        assert_eq!(cms.writes().len(), 1);
    }
}
