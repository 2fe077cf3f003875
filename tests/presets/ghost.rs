//! The `ghost` preset in front of a real Ghost, with a fresh token on every request.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::{
    FAULTS, address_of, each_until_success, members, through_fault, time_from_now, unique_word, variable, with_file,
};
use crate::support::{Gate, Hop, Request, Response, WriteFault, delete, eventually, get, post};

struct Rig {
    gate: Gate,
    hop: Hop,
    word: String,
}

impl Rig {
    async fn start(share_lost: f64, settle: &str) -> Self {
        Self::with_upstream(share_lost, settle, "").await
    }

    async fn with_upstream(share_lost: f64, settle: &str, more: &str) -> Self {
        let hop = Hop::start(address_of(&variable("GHOST_URL")), share_lost).await;
        let upstream = format!("upstream: {{ url: '{}', settle: {settle}, {more} }}", hop.url());
        let gate = Gate::to(hop.url()).config("preset: ghost").and(upstream).start().await;
        Self { gate, hop, word: unique_word() }
    }

    /// A published post or page, with `changes`. `%` in a slug or title stands for this test's word.
    fn create(&self, kind: &str, query: &str, changes: Value) -> Request {
        let mut record = json!({ "title": "%", "slug": "%", "html": "<p>Text %</p>", "status": "published" });
        record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        record.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        post(&format!("/ghost/api/admin/{kind}/{query}"))
            .json_text(json!({ kind: [record] }).to_string().replace('%', &self.word))
    }

    async fn send(&self, request: &Request) -> Response {
        self.gate.send(signed(request.clone())).await
    }

    async fn send_and_lose_reply(&self, request: &Request) -> Response {
        self.hop.lose_reply_to_next_write();
        self.send(request).await
    }

    async fn records(&self, kind: &str) -> Vec<Value> {
        let list = get(&format!("/ghost/api/admin/{kind}/?filter=title:~%27{}%27&limit=100&order=id%20asc", self.word));
        direct(list).await.assert_status(200).json()[kind].as_array().unwrap().clone()
    }
}

async fn direct(request: Request) -> Response {
    signed(request).send(address_of(&variable("GHOST_URL"))).await
}

fn signed(request: Request) -> Request {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    let key = variable("GHOST_ADMIN_KEY");
    let (id, secret) = key.split_once(':').unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let before_admin = request.target.trim_start_matches("/ghost/api").split("/admin").next().unwrap();
    let audience = format!("{before_admin}/admin/");
    let claims = json!({ "iat": now, "exp": now + 300, "aud": audience, "jti": SERIAL.fetch_add(1, Ordering::Relaxed).to_string() });
    let parts = [json!({ "alg": "HS256", "typ": "JWT", "kid": id }), claims];
    let token = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&hex::decode(secret).unwrap()).unwrap().chain_update(&token);
    request.header(
        "Authorization",
        &format!("Ghost {token}.{}", BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())),
    )
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn a_hundred_articles_through_a_hop_that_loses_a_third_of_the_replies() {
    let rig = Rig::start(1.0 / 3.0, "60s").await;
    let article = |number| signed(rig.create("posts", "?source=html", json!({ "slug": format!("%-n{number}") })));
    let answers = each_until_success(&rig.gate, 100, article).await;

    let posts = rig.records("posts").await;
    assert_eq!(posts.len(), 100);
    for (number, answer) in answers.iter().enumerate() {
        let post = posts.iter().find(|post| post["slug"] == format!("{}-n{number}", rig.word)).unwrap();
        assert_eq!(answer.json()["posts"][0]["url"], post["url"]);
    }
    assert!(answers.iter().filter(|answer| answer.outcome() == Some("recovered")).count() > 10);
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn sixteen_at_once_leave_one_post_in_every_spelling() {
    let rig = Rig::start(0.0, "1ms").await;
    let targets = [
        "/ghost/api/admin/posts/",
        "/ghost/api/admin/posts",
        "/ghost/api/v4/admin/posts/",
        "/ghost/api/canary/admin/posts/",
    ];
    for (earlier, target) in targets.into_iter().enumerate() {
        let mut create =
            rig.create("posts", "", json!({ "slug": format!("%-n{earlier}") })).header("Accept-Encoding", "br");
        create.target = target.into();
        for mut answer in rig.gate.send_all((0..16).map(|_| signed(create.clone()))).await {
            // On a loaded machine, sixteen lookups can outlast their time-out.
            if answer.header("retry-after").is_some() {
                answer = rig.send(&create).await;
            }
            answer.assert_status(201).assert_mentions(&rig.word);
        }
        assert_eq!(rig.records("posts").await.len(), earlier + 1);
    }
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn ordinary_posts_and_pages_are_recovered() {
    let rig = Rig::start(0.0, "1ms").await;
    let html = "<h2 class='a'>Q&amp;A &mdash; 🙂</h2><!-- note --><p><b>1</b> &lt; 2 <a href='https://example.com/?a=1&b=2' target=_blank>Link</a></p>\
                <ul><li>One</li></ul><img src='https://example.com/a.png' alt='A'><table><tr><td>Cell</td></tr></table><pre><code>a &lt;b&gt;</code></pre>";
    // Ghost would contact any other site that a post links to.
    let html = html.replace("https://example.com", &variable("GHOST_URL"));
    let text = json!({ "type": "text", "text": "Café", "version": 1 });
    let lexical = json!({ "root": { "type": "root", "version": 1, "children": [{ "type": "paragraph", "version": 1, "children": [text] }] } });
    let mobiledoc = json!({ "version": "0.3.1", "atoms": [], "cards": [], "markups": [], "sections": [[1, "p", [[0, [], 0, "Text"]]]] });
    let cases = [
        (
            "?source=html",
            json!({ "slug": "%-html", "html": html, "title": " % & \"Co\" ", "tags": ["News"], "custom_excerpt": "Short" }),
        ),
        (
            "?source=html",
            json!({ "slug": "%-relative", "html": "<p><a href='/about/'>About</a></p><img src='/content/images/a.png'>" }),
        ),
        ("", json!({ "slug": "%-dropped-html" })),
        ("", json!({ "slug": "%-lexical", "lexical": format!("{lexical:#}"), "html": null })),
        ("", json!({ "slug": "%-mobiledoc", "mobiledoc": mobiledoc.to_string(), "html": null })),
        ("", json!({ "slug": "%-draft", "status": null })),
        ("", json!({ "slug": "%-later", "status": "scheduled", "published_at": "2099-01-01T00:00:00.000Z" })),
        ("?source=html", json!({ "slug": null, "title": "% unnamed" })),
    ];
    for kind in ["posts", "pages"] {
        let rig_of_kind = |(query, changes): &(&str, Value)| {
            let changes = changes.to_string().replace("%-", &format!("%-{kind}-"));
            rig.create(kind, query, serde_json::from_str(&changes).unwrap())
        };
        let keyed = rig.create(kind, "", json!({ "slug": null, "title": "% keyed" })).idempotency_key("key");
        for (earlier, request) in cases.iter().map(rig_of_kind).chain([keyed]).enumerate() {
            let answers = [rig.send_and_lose_reply(&request).await, rig.send(&request).await];
            let records = rig.records(kind).await;
            assert_eq!(records.len(), earlier + 1);
            for answer in answers {
                assert_eq!(answer.outcome(), Some("recovered"), "case {earlier}: {answer:?}");
                assert_eq!(answer.json()[kind][0]["url"], records[earlier]["url"]);
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn a_post_that_gets_another_slug_is_found_by_its_content_or_held() {
    let rig = Rig::start(0.0, "1ms").await;
    direct(rig.create("pages", "", json!({}))).await.assert_status(201);
    for (earlier, slug) in
        ["%", "%-café", "% two", "rss", "ghost", &format!("%-{}", "a".repeat(175))].into_iter().enumerate()
    {
        let create = rig.create("posts", "", json!({ "slug": slug }));
        // That a page owns the slug shows only afterwards, when it is too late to take a mark.
        let (status, outcome) = if slug == "%" { (503, "unknown") } else { (201, "recovered") };
        rig.send_and_lose_reply(&create).await.assert_outcome(status, outcome);
        let repeat = rig.send(&create).await.assert_outcome(status, outcome).json();
        assert!(status == 201 || repeat["errors"][0]["message"].is_string());
        assert_eq!(rig.records("posts").await.len(), earlier + 1);
    }
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn refused_and_deleted_posts_can_be_created_and_older_ones_cannot() {
    let (rig, without_store) = (Rig::start(0.0, "1ms").await, Rig::start(0.0, "1ms").await);
    let create = rig.create("posts", "?source=html", json!({}));
    rig.send(&rig.create("posts", "", json!({ "status": "nonsense" }))).await.assert_outcome(422, "not_applied");
    let created = rig.send(&create).await.assert_outcome(201, "created").json();
    rig.gate.send(create.clone()).await.assert_problem(409, "other_caller").assert_hides(&rig.word);

    let id = created["posts"][0]["id"].as_str().unwrap();
    rig.send(&delete(&format!("/ghost/api/admin/posts/{id}/"))).await.assert_status(204);
    rig.send(&create).await.assert_outcome(201, "created");

    let other = rig.create("posts", "?source=html", json!({ "html": "<p>Other</p>" }));
    without_store.send(&other).await.assert_problem(422, "alias_taken");
    without_store.send(&create).await.assert_outcome(201, "recovered");
    assert_eq!(rig.records("posts").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn every_kind_of_write_ends_as_one_record_under_every_fault() {
    type Build = fn(&Rig) -> Request;
    let kinds: [(&str, &str, Build); 7] = [
        ("posts", "title", |rig| rig.create("posts", "?source=html", json!({}))),
        ("posts", "title", |rig| rig.create("posts", "?source=html", json!({ "slug": null }))),
        ("posts", "title", |rig| rig.create("posts", "?source=html", json!({ "slug": "münchen-%" }))),
        ("posts", "title", |rig| {
            rig.create("posts", "", json!({ "slug": null, "published_at": time_from_now(0) + ".000Z" }))
        }),
        ("pages", "title", |rig| rig.create("pages", "", json!({ "slug": null, "status": "draft" }))),
        ("tags", "name", |rig| post("/ghost/api/admin/tags/").json(json!({ "tags": [{ "name": rig.word }] }))),
        ("members", "email", |rig| {
            post("/ghost/api/admin/members/")
                .json(json!({ "members": [{ "email": format!("{}@example.com", rig.word) }] }))
        }),
    ];
    for (number, (kind, field, request)) in kinds.into_iter().enumerate() {
        let usual = direct(request(&Rig::start(0.0, "1ms").await)).await.assert_status(201).json();
        for fault in FAULTS {
            let rig = Rig::start(0.0, "1ms").await;
            let answer =
                through_fault((&rig.gate, &rig.hop), fault, || signed(request(&rig)), |it| it.status == 201).await;
            let answer = answer.unwrap_or_else(|last| panic!("kind {number}, {fault:?}: {last:?}")).json();
            let list = get(&format!("/ghost/api/admin/{kind}/?filter={field}:~%27{}%27", rig.word));
            let stored = direct(list).await.json()[kind]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["id"].clone())
                .collect::<Vec<_>>();
            assert_eq!(stored, [answer[kind][0]["id"].clone()], "kind {number}, {fault:?}");
            let missing: Vec<_> = members(&usual[kind][0]).difference(&members(&answer[kind][0])).cloned().collect();
            assert_eq!((members(&answer), missing), (members(&usual), vec![]), "kind {number}, {fault:?}");
        }
    }
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn an_image_is_uploaded_once_and_held_if_ghosts_answer_is_lost() {
    let rig = Rig::start(0.0, "1ms").await;
    let upload = |name: &str| {
        let image = "<svg xmlns='http://www.w3.org/2000/svg'><rect width='1' height='1'/></svg>";
        signed(with_file(
            post("/ghost/api/admin/images/upload/"),
            &[],
            &format!("{}-{name}.svg", rig.word),
            "image/svg+xml",
            image,
        ))
    };
    let answer = through_fault((&rig.gate, &rig.hop), FAULTS[0], || upload("a"), |it| it.status == 201).await.unwrap();
    assert!(answer.json()["images"][0]["url"].as_str().unwrap().ends_with("-a.svg"), "{answer:?}");
    rig.hop.fail_next_write(WriteFault::BadGateway);
    rig.gate.send(upload("c")).await.assert_outcome(502, "unknown");
    rig.gate.send(upload("c")).await.assert_problem(503, "outcome_unknown");
    rig.hop.fail_next_write(WriteFault::LoseReply);
    for _ in 0..2 {
        rig.gate.send(upload("b")).await.assert_problem(503, "outcome_unknown");
    }
    // Ghost numbers the copies of a name, so this shows how many it has.
    for name in ["a", "b"] {
        direct(upload(name)).await.assert_mentions(&format!("-{name}-1.svg"));
    }
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn the_editor_makes_two_untitled_drafts() {
    let rig = Rig::start(0.0, "1ms").await;
    for _ in 0..2 {
        rig.send(&rig.create("posts", "", json!({ "slug": "untitled", "status": "draft" })))
            .await
            .assert_outcome(201, "created");
    }
    assert_eq!(rig.records("posts").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn with_an_admin_api_key_the_gate_looks_up_in_the_background() {
    let rig = Rig::with_upstream(0.0, "60s", &format!("jwt: {{ key: '{}' }}", variable("GHOST_ADMIN_KEY"))).await;
    let create = rig.create("posts", "", json!({ "slug": null }));
    rig.hop.fail_next_write(WriteFault::BadGateway);
    let key = rig.send(&create).await.assert_outcome(502, "unknown").key().to_owned();
    direct(create).await.assert_status(201);
    let state = async || get(&format!("/api/keys/{key}")).send(rig.gate.admin_address()).await.json()["state"].clone();
    eventually("the key to be done", async || state().await == "done").await;
}

#[tokio::test]
#[ignore = "needs Ghost: tests/tools/ghost.sh"]
async fn the_preset_and_what_is_learnt_pass_the_drill() {
    let rig = Rig::start(0.0, "1s").await;
    let sample = || signed(rig.create("posts", "?source=html", json!({})));
    crate::canaries::Desk::new(&variable("GHOST_URL")).prove_preset_and_learn("ghost", sample).await;
    assert!(rig.records("posts").await.is_empty());
}
