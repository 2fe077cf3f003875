//! A CMS that never deduplicates, with faults on request. Its own list of records is what a test judges by.

mod content;

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use self::content::Content;
pub use self::content::Quirks;
use super::{Authority, Gate, Hold, Received, Reply, Request, Server, post};

/// The smallest useful configuration for this CMS.
pub const ARTICLES: &str = "routes: [{ name: articles, match: { method: POST, path: /articles }, once: {} }]";

/// `ARTICLES` with settings for `once`, in YAML's flow style: `articles_with("wait: 1s, fold_case: true")`.
pub fn articles_with(once: &str) -> String {
    ARTICLES.replace("once: {}", &format!("once: {{ {} }}", once.replace('\n', " ")))
}

/// A CMS behind a gate that has the route `articles_with(once)`.
pub async fn guarded(once: &str) -> (Cms, Gate) {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(articles_with(once)).start().await;
    (cms, gate)
}

/// A CMS behind a gate that has `ARTICLES` and these `limits`.
pub async fn limited(limits: &str) -> (Cms, Gate) {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).config(ARTICLES).and(format!("limits: {{ {limits} }}")).start().await;
    (cms, gate)
}

/// A create that `ARTICLES` guards.
pub fn article(alias: &str) -> Request {
    post("/articles").json(json!({ "alias": alias, "title": "Hello" }))
}

/// See `Content::handle` for its API. It derefs to its `Server`: `url`, `writes`, `reads`, `go_down`...
pub struct Cms {
    server: Server,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    content: Content,
    write_faults: VecDeque<Fault>,
    read_faults: VecDeque<Fault>,
    answer_to_reads: Option<Reply>,
    rewrite: Option<Rewrite>,
}

type Rewrite = Box<dyn FnMut(&Received, Reply) -> Reply + Send>;

enum Fault {
    Before(Hold),
    After(Hold),
}

impl Cms {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    pub fn start_https(authority: &Authority) -> Self {
        Self::start_with(Some(authority))
    }

    fn start_with(authority: Option<&Authority>) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { server: Server::start_with(authority, move |request| handle(shared.clone(), request)), state }
    }

    /// Every record, hidden ones included: the fields that were sent, plus `id` and `url`.
    pub fn records(&self) -> Vec<Value> {
        self.state().content.records.iter().map(|record| record.fields.clone()).collect()
    }

    /// The URL of the only record.
    #[track_caller]
    pub fn only_url(&self) -> String {
        let records = self.records();
        assert_eq!(records.len(), 1, "the CMS should hold one record: {records:?}");
        records[0]["url"].as_str().unwrap().to_owned()
    }

    /// Creates a record behind the gate's back, and returns it.
    pub fn insert(&self, fields: Value) -> Value {
        self.state().content.create(fields, None)
    }

    /// Changes a record behind the gate's back. Ids count from 1.
    pub fn edit(&self, id: u64, field: &str, value: Value) {
        let mut state = self.state();
        let record = state.content.records.iter_mut().find(|record| record.fields["id"] == id).expect("a known id");
        record.fields[field] = value;
    }

    /// Deletes a record behind the gate's back.
    pub fn remove(&self, id: u64) {
        self.state().content.records.retain(|record| record.fields["id"] != id);
    }

    /// From now on, a request without one of these bearer tokens gets 401.
    pub fn accept_tokens(&self, tokens: &[&str]) {
        self.state().content.tokens = Some(tokens.iter().map(|&token| token.to_owned()).collect());
    }

    /// From now on, a record is shown only to the token that created it and to the token `admin`.
    pub fn keep_records_private(&self) {
        self.state().content.private = true;
    }

    /// While set, reads find no record, as with a search index that lags.
    pub fn hide_records(&self, hidden: bool) {
        self.state().content.hidden = hidden;
    }

    pub fn set_quirks(&self, quirks: Quirks) {
        self.state().content.quirks = quirks;
    }

    /// From now on, every answer passes through `rewrite`, as through a cache or a plug-in.
    pub fn rewrite_answers(&self, rewrite: impl FnMut(&Received, Reply) -> Reply + Send + 'static) {
        self.state().rewrite = Some(Box::new(rewrite));
    }

    /// While set, every read gets this reply.
    pub fn answer_reads_with(&self, reply: Option<Reply>) {
        self.state().answer_to_reads = reply;
    }

    /// The next write changes nothing and gets `reply`. Faults queue up, one for each request.
    pub fn fail_next_write(&self, reply: Reply) {
        self.hold_next_write().release_with(reply);
    }

    /// The next write takes effect, and gets `reply` instead of its answer.
    pub fn commit_next_write_then(&self, reply: Reply) {
        self.commit_next_write_then_hold().release_with(reply);
    }

    /// The next write waits before it takes effect.
    pub fn hold_next_write(&self) -> Hold {
        let hold = Hold::default();
        self.state().write_faults.push_back(Fault::Before(hold.clone()));
        hold
    }

    /// The next write takes effect, and its answer waits.
    pub fn commit_next_write_then_hold(&self) -> Hold {
        let hold = Hold::default();
        self.state().write_faults.push_back(Fault::After(hold.clone()));
        hold
    }

    /// The next read sees the records as they are when it arrives, and its answer waits.
    pub fn hold_next_read(&self) -> Hold {
        let hold = Hold::default();
        self.state().read_faults.push_back(Fault::After(hold.clone()));
        hold
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Deref for Cms {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

async fn handle(state: Arc<Mutex<State>>, request: Received) -> Reply {
    let fault = {
        let mut state = state.lock().unwrap();
        match (request.is_read(), &state.answer_to_reads) {
            (true, Some(reply)) => return reply.clone(),
            (true, None) => state.read_faults.pop_front(),
            (false, _) => state.write_faults.pop_front(),
        }
    };
    let apply = || {
        let state = &mut *state.lock().unwrap();
        let answer = state.content.handle(&request);
        state.rewrite.iter_mut().fold(answer, |answer, rewrite| rewrite(&request, answer))
    };
    match fault {
        None => apply(),
        Some(Fault::Before(hold)) => hold.stop_here().await.unwrap_or_else(apply),
        Some(Fault::After(hold)) => {
            let answer = apply();
            hold.stop_here().await.unwrap_or(answer)
        }
    }
}
