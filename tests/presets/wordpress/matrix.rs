//! Every kind of write under every fault, by a client that only retries. The site's database judges.

use std::{collections::BTreeMap, sync::Mutex};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{POSTS, Rig, batch, by, direct, ids_in_database, stored_posts, upload, xml_struct, xmlrpc};
use crate::presets::{FAULTS, members, through_fault, time_from_now, unique_word, variable, with_file};
use crate::support::{Request, Response, WriteFault, post};

pub const KINDS: [&str; 17] = [
    "slug",
    "no slug",
    "draft",
    "pending",
    "rewritten slug",
    "date of attempt",
    "date and slug",
    "custom type",
    "raw upload",
    "multipart upload",
    "tag",
    "category",
    "comment",
    "batch",
    "wp.newPost",
    "metaWeblog.newPost",
    "wp.uploadFile",
];

/// `word` is in the title or the name of all that the request makes, and `post_id` is a post to comment on.
pub fn request(kind: &str, word: &str, post_id: &Value) -> Request {
    let article = |slug: Option<String>, status: &str| {
        let mut body =
            json!({ "title": format!("Q&A {word}"), "content": format!("<p>{word}ly</p>"), "status": status });
        slug.into_iter().for_each(|slug| body["slug"] = slug.into());
        body
    };
    let dated = |mut body: Value| {
        body["date"] = time_from_now(0).into();
        body
    };
    let rest = |path: &str, body| by("admin", post(&format!("/wp-json/wp/v2/{path}"))).json(body);
    let call = |members: &[(&str, &str)]| xmlrpc(kind, &variable("WP_APP_PASSWORD"), &[&xml_struct(members)]);
    match kind {
        "slug" => rest("posts", article(Some(word.into()), "publish")),
        "no slug" => rest("posts", article(None, "publish")),
        "draft" => rest("posts", article(None, "draft")),
        "pending" => by("contributor", rest("posts", article(Some(word.into()), "pending"))),
        "rewritten slug" => rest("posts", article(Some(format!("münchen-{word}")), "publish")),
        "date of attempt" => rest("posts", dated(article(None, "publish"))),
        "date and slug" => rest("posts", dated(article(Some(word.into()), "publish"))),
        "custom type" => rest("books", article(None, "publish")),
        "raw upload" => upload(word).body(filler(word)),
        "multipart upload" => {
            with_file(rest("media", json!({})), &[], &format!("Straße {word}.txt"), "text/plain", &filler(word))
        }
        "tag" => by("author", rest("tags", json!({ "name": format!("R&D {word}") }))),
        "category" => rest("categories", json!({ "name": word })),
        "comment" => {
            by("author", rest("comments", json!({ "post": post_id, "content": format!("It's \"{word}\" -- see") })))
        }
        "batch" => {
            batch(&[article(Some(word.into()), "publish"), json!({ "title": format!("{word}2"), "status": "draft" })])
        }
        "wp.newPost" => call(&[("post_title", word), ("post_content", &format!("&lt;p&gt;{word}ly&lt;/p&gt;"))]),
        "metaWeblog.newPost" => call(&[("title", word), ("description", &format!("{word}ly"))]),
        "wp.uploadFile" => {
            let bits = format!("<base64>{}</base64>", BASE64_STANDARD.encode(filler(word)));
            call(&[("name", &format!("{word}.txt")), ("type", "text/plain"), ("bits", &bits)])
        }
        _ => unreachable!("{kind}"),
    }
}

/// Each word gets a size of its own, since files of one size could be taken for each other, renamed. The size is odd,
/// since WordPress takes this text for a binary file if its size is a multiple of 256.
fn filler(word: &str) -> String {
    static SIZES: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

    let mut sizes = SIZES.lock().unwrap();
    let unused = 1001 + 2 * sizes.len();
    "text ".repeat(*sizes.entry(word.into()).or_insert(unused))
}

/// The ids in a successful answer, and its shape: the status, and the names of its members.
pub fn read(response: &Response) -> Option<(Vec<String>, String)> {
    let text = response.text();
    if text.contains("<methodResponse>") {
        let between =
            |open: &str| text.split(open).skip(1).filter_map(|rest| rest.split('<').next()).collect::<Vec<_>>();
        let mut names = between("<name>");
        names.sort_unstable();
        let id = between("<string>").first()?.to_string();
        return (!text.contains("<fault>")).then(|| (vec![id], format!("{} {names:?}", response.status)));
    }
    let json = serde_json::from_str::<Value>(&text).ok().filter(|_| response.status < 300)?;
    let bodies: Vec<_> = match json["responses"].as_array() {
        Some(items) => {
            items.iter().map(|item| (item["status"] == 201).then_some(&item["body"])).collect::<Option<_>>()?
        }
        None => vec![&json],
    };
    let shape = format!("{} {:?}", response.status, bodies.iter().map(|body| members(body)).collect::<Vec<_>>());
    Some((bodies.iter().map(|body| body["id"].to_string()).collect(), shape))
}

pub async fn stored(kind: &str, word: &str) -> Vec<String> {
    match kind {
        "tag" | "category" => {
            ids_in_database(&format!("SELECT term_id FROM wp_terms WHERE name LIKE '%{word}%'")).await
        }
        "comment" => {
            ids_in_database(&format!("SELECT comment_ID FROM wp_comments WHERE comment_content LIKE '%{word}%'")).await
        }
        _ => stored_posts(word).await,
    }
}

/// Says what went wrong, if anything did.
async fn run(kind: &str, fault: WriteFault, post_id: &Value, usual_shape: &str) -> Option<String> {
    let rig = Rig::start("wordpress").await;
    let attempt = || request(kind, &rig.word, post_id);
    let answer = match through_fault((&rig.gate, &rig.hop), fault, attempt, |response| read(response).is_some()).await {
        Ok(answer) => answer,
        Err(last) => return Some(format!("{kind}, {fault:?}: no result, but {last:?}")),
    };
    let ((ids, shape), in_database) = (read(&answer).unwrap(), stored(kind, &rig.word).await);
    let again = read(&rig.send(&attempt()).await).map(|(ids, _)| ids);
    let is_right = ids == in_database && again.as_ref() == Some(&ids) && shape == usual_shape;
    (!is_right).then(|| {
        format!("{kind}, {fault:?}: {ids:?} and then {again:?} for {in_database:?}, as {shape} for {usual_shape}")
    })
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn every_kind_of_write_ends_as_one_record_under_every_fault() {
    let commented = direct(by("admin", post(POSTS)).json(json!({ "title": unique_word(), "status": "publish" }))).await;
    let post_id = &commented.assert_status(201).json()["id"];
    let mut cases = Vec::new();
    for kind in KINDS {
        let usual = direct(request(kind, &unique_word(), post_id)).await;
        let (_, shape) = read(&usual).unwrap_or_else(|| panic!("{kind}: {usual:?}"));
        cases.extend(FAULTS.map(|fault| (kind, fault, shape.clone())));
    }
    let runs = stream::iter(&cases).map(|(kind, fault, shape)| run(kind, *fault, post_id, shape)).buffer_unordered(4);
    let failures: Vec<String> = runs.collect::<Vec<_>>().await.into_iter().flatten().collect();
    println!("{} of {} ended right", cases.len() - failures.len(), cases.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A post whose slug may change needs both the lookup by slug and the highest id. Each item of a batch has its own lookup.
#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn a_create_costs_one_lookup_or_two_if_its_slug_is_unsafe() {
    let commented = direct(by("admin", post(POSTS)).json(json!({ "title": unique_word(), "status": "publish" }))).await;
    let post_id = &commented.assert_status(201).json()["id"];
    let mut dearer = Vec::new();
    for kind in KINDS {
        // An empty list is asked for twice, until the gate knows that its cache buster does not filter the list.
        direct(request(kind, &unique_word(), post_id)).await;
        let rig = Rig::start("wordpress").await;
        let response = rig.send(&request(kind, &rig.word, post_id)).await;
        assert_eq!(response.outcome(), Some("created"), "{kind}");
        dearer.extend(Some((kind, rig.hop.reads_before_first_write())).filter(|(_, lookups)| *lookups != 1));
    }
    assert_eq!(dearer, [("pending", 2), ("rewritten slug", 2), ("batch", 2)]);
}
