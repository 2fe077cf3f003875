//! The one CMS that canaries go to, and the log of every write that went there.

use std::sync::{Arc, Mutex};

use http::{
    HeaderValue, Method,
    header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL},
};
use tokio_util::task::TaskTracker;

use super::{
    Address, Canary, Sample, Secrets,
    record::{Record, first_id, leaves},
};
use crate::{
    config::UpstreamSettings,
    document::Failure,
    locked,
    request::{Credentials, Head, HeaderSpellings},
    upstream::{Answer, Outgoing, SendError, Upstream},
};

const LARGEST_ANSWER: usize = 16 << 20;
const LONGEST_QUOTE: usize = 200;

pub struct Site {
    pub upstream: Arc<Upstream>,
    pub secrets: Secrets,
    /// The sample's head, whose credentials every read has.
    pub(super) head: Head,
    pub most_writes: usize,
    writes: Mutex<Vec<Write>>,
    /// A write goes on when its caller is interrupted, so that its record can be deleted.
    pub(super) sending: TaskTracker,
}

#[derive(Clone)]
pub struct Write {
    pub canary: Canary,
    /// `None` while the answer is awaited, or if it never came.
    pub answer: Option<Arc<Answer>>,
    /// Where the configuration expects the record, with `{id}` for its id.
    pub hint: Option<String>,
    /// The id by which the record has been found, which it may be although the answer is a refusal.
    pub(super) found_id: Option<String>,
    pub(super) deleted_at: Option<Address>,
    pub(super) index: usize,
    is_unsent: bool,
}

impl Site {
    pub fn new(settings: &UpstreamSettings, sample: &Sample, secrets: Secrets, most_writes: usize) -> Arc<Self> {
        let (upstream, head) = (Upstream::new(settings).into(), sample.request.head.clone());
        Arc::new(Self { upstream, secrets, head, most_writes, writes: Mutex::default(), sending: TaskTracker::new() })
    }

    /// Refuses a path that shows one record by the name that it ends in, since a POST there may change that record.
    pub async fn check_is_collection(&self) -> Result<(), String> {
        let path = String::from_utf8_lossy(self.head.path()).into_owned();
        let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let answer = self.ask(&self.upstream, Method::GET, &path, &self.head).await;
        if let Err(SendError::NeverSent(cause)) = answer {
            return Err(cause);
        }
        let record =
            answer.ok().filter(Answer::is_acknowledgement).and_then(|answer| Record::of(&answer.json()?, name));
        let is_listed = |record: &Record| record.at.last_name().is_some_and(|name| name.parse::<usize>().is_ok());
        let has_name =
            |record: &Record| leaves(&record.json).iter().any(|(at, text)| at.steps().len() == 1 && text == name);
        if record.is_some_and(|record| !is_listed(&record) && has_name(&record)) {
            return Err(format!("{path} is a record, which a POST may change; give a request that creates one"));
        }
        Ok(())
    }

    /// Sends `outgoing`, which is `canary` as it goes to the CMS. The write that is returned has an answer.
    pub async fn create(
        self: &Arc<Self>,
        canary: &Canary,
        outgoing: Outgoing,
        hint: Option<String>,
    ) -> Result<Write, String> {
        let index = {
            let mut writes = locked(&self.writes);
            if writes.len() >= self.most_writes || self.sending.is_closed() {
                return Err(format!("no more than {} writes are sent", self.most_writes));
            }
            let index = writes.len();
            writes.push(Write {
                canary: canary.clone(),
                answer: None,
                hint,
                found_id: None,
                deleted_at: None,
                index,
                is_unsent: false,
            });
            index
        };
        let site = self.clone();
        let send = async move {
            let answer = site.send(&site.upstream, outgoing).await;
            let write = &mut locked(&site.writes)[index];
            write.is_unsent = matches!(answer, Err(SendError::NeverSent(_)));
            write.answer = Some(answer.map_err(|error| error.to_string())?.into());
            Ok(write.clone())
        };
        self.sending.spawn(send).await.map_err(|error| error.to_string())?
    }

    /// Old software may miss a header whose name is not spelt as the sample spells it.
    pub fn spellings(&self) -> HeaderSpellings {
        self.head.spellings.clone()
    }

    pub async fn read(&self, target: &str) -> Option<Answer> {
        self.read_as(&self.head, target).await
    }

    pub async fn read_as(&self, caller: &Head, target: &str) -> Option<Answer> {
        self.ask(&self.upstream, Method::GET, target, caller).await.ok()
    }

    pub(super) async fn ask(
        &self,
        via: &Upstream,
        method: Method,
        target: &str,
        caller: &Head,
    ) -> Result<Answer, SendError> {
        let mut headers = caller.headers.clone();
        let of_the_write = caller
            .headers
            .keys()
            .filter(|name| name.as_str().starts_with("content-") || name.as_str().contains("idempotency"));
        of_the_write.for_each(|name| drop(headers.remove(name)));
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let (target, spellings) = (Credentials::added_to(target, caller).into(), caller.spellings.clone());
        self.send(via, Outgoing { method, target, headers, spellings, body: Default::default(), spool: None }).await
    }

    pub async fn send(&self, via: &Upstream, mut outgoing: Outgoing) -> Result<Answer, SendError> {
        outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(via.send(&outgoing, via.timeout(), LARGEST_ANSWER).await?.decompressed(LARGEST_ANSWER).copy())
    }

    /// The writes that reached the CMS, or may have.
    pub fn writes(&self) -> Vec<Write> {
        locked(&self.writes).iter().filter(|write| !write.is_unsent).cloned().collect()
    }

    pub fn writes_of(&self, canary: &Canary) -> Vec<Write> {
        self.writes().into_iter().filter(|write| write.canary.marker == canary.marker).collect()
    }

    pub fn note_found(&self, write: &Write, id: String) {
        locked(&self.writes)[write.index].found_id = Some(id);
    }

    pub(super) fn note_deleted(&self, write: &Write, address: &Address) {
        locked(&self.writes)[write.index].deleted_at = Some(address.clone());
    }

    /// An answer's status and the start of its body, for people to read.
    pub fn quote(&self, answer: &Answer) -> String {
        let body = if answer.is_html() { "an HTML page".into() } else { String::from_utf8_lossy(&answer.body) };
        let words = self.secrets.hide(&body).split_whitespace().collect::<Vec<_>>().join(" ");
        let end = words.floor_char_boundary(LONGEST_QUOTE);
        format!("{} {}{}", answer.status, &words[..end], if end < words.len() { "..." } else { "" }).trim_end().into()
    }
}

impl Write {
    /// The answer, if it calls the write a success.
    pub fn success(&self) -> Option<&Answer> {
        let has_failed = |answer: &Answer| {
            let is_graphql = self.canary.request.clone().graphql().is_ok();
            answer.json().is_some_and(|json| {
                let says_no =
                    ["ok", "success"].iter().any(|name| json.member(name).is_some_and(|it| it.bytes() == "false"));
                let has_only_error =
                    json.member("error").is_some_and(|it| it.field().is_present() && it.bytes() != "false")
                        && first_id(&json, &self.canary.marker).is_none();
                says_no || has_only_error || (is_graphql && Failure::of(&json) == Some(Failure::Errors))
            })
        };
        self.answer
            .as_deref()
            .filter(|answer| (answer.is_acknowledgement() || answer.status == 303) && !has_failed(answer))
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted_at.is_some()
    }

    pub fn id(&self) -> Option<String> {
        self.record()?.ids().into_iter().next().map(|(_, id)| id)
    }

    pub fn record(&self) -> Option<Record> {
        Record::of(&self.success()?.json()?, &self.canary.marker)
    }
}
