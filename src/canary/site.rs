//! The one CMS that canaries go to, and the log of every write that went there.

use std::sync::{Arc, Mutex, OnceLock};

use http::{
    HeaderValue, Method,
    header::{ACCEPT, ACCEPT_ENCODING, CACHE_CONTROL},
};
use tokio_util::task::TaskTracker;

use super::{
    Address, Canary, Collection, Sample, Secrets,
    record::{Record, first_id, is_index, leaves, listed_ids},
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
    /// The ids that the collection listed before the first write.
    older_ids: OnceLock<Vec<String>>,
    /// A record that the CMS has changed where it was to make a new one. It is never deleted, and nothing more is sent.
    pub(super) overwritten_id: OnceLock<String>,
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
    /// The write never left, or a lookup has shown that it made no record.
    made_nothing: bool,
}

impl Site {
    pub fn new(settings: &UpstreamSettings, sample: &Sample, secrets: Secrets, most_writes: usize) -> Arc<Self> {
        let (upstream, head) = (Upstream::new(settings).into(), sample.request.head.clone());
        Arc::new(Self {
            upstream,
            secrets,
            head,
            most_writes,
            writes: Mutex::default(),
            older_ids: OnceLock::new(),
            overwritten_id: OnceLock::new(),
            sending: TaskTracker::new(),
        })
    }

    /// Refuses a path that shows one record by the name that it ends in, since a POST there may change that record.
    pub async fn check_is_collection(&self) -> Result<(), String> {
        let path = String::from_utf8_lossy(self.head.path()).into_owned();
        let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let answer = self.ask(&self.upstream, Method::GET, &path, &self.head).await;
        if let Err(SendError::NeverSent(cause)) = answer {
            return Err(cause);
        }
        let json = answer.ok().filter(Answer::is_acknowledgement).and_then(|answer| answer.json());
        let _ = self.older_ids.set(json.iter().flat_map(listed_ids).collect());
        let record = json.and_then(|json| Record::of(&json, name));
        let is_listed = |record: &Record| record.at.steps().last().is_some_and(is_index);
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
        self.check_nothing_was_overwritten()?;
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
                made_nothing: false,
            });
            index
        };
        let site = self.clone();
        let send = async move {
            let answer = site.send(&site.upstream, outgoing).await;
            let mut writes = locked(&site.writes);
            let write = &mut writes[index];
            write.made_nothing = matches!(answer, Err(SendError::NeverSent(_)));
            write.answer = Some(answer.map_err(|error| format!("the CMS gave no answer: {error}"))?.into());
            let write = write.clone();
            if let Some(id) = site.reused_id(&write, &writes) {
                let _ = site.overwritten_id.set(id);
            }
            site.check_nothing_was_overwritten().map(|()| write)
        };
        self.sending.spawn(send).await.map_err(|error| error.to_string())?
    }

    /// The id in the answer to `write`, if a record had it before.
    fn reused_id(&self, write: &Write, writes: &[Write]) -> Option<String> {
        let id = write.record()?.plain_id().filter(|_| !write.canary.shares_alias)?;
        let is_live_other = |other: &&Write| other.canary.marker != write.canary.marker && !other.is_deleted();
        let mut others = writes.iter().filter(is_live_other).filter_map(|other| other.record()?.plain_id());
        (self.older_ids.get().is_some_and(|ids| ids.contains(&id)) || others.any(|other| other == id)).then_some(id)
    }

    fn check_nothing_was_overwritten(&self) -> Result<(), String> {
        let Some(id) = self.overwritten_id.get() else { return Ok(()) };
        Err(format!(
            "the CMS answered with the id {id}, which a record had already, so the sample updates that record. \
             Nothing more was sent. Restore the record if it was yours, and take the field that names it out of the sample"
        ))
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
        let (target, spellings) =
            (Credentials::added_to(&Collection::with_secrets(target, caller), caller).into(), caller.spellings.clone());
        self.send(via, Outgoing { method, target, headers, spellings, body: Default::default(), spool: None }).await
    }

    pub async fn send(&self, via: &Upstream, mut outgoing: Outgoing) -> Result<Answer, SendError> {
        outgoing.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(via.send(&outgoing, via.timeout(), LARGEST_ANSWER).await?.decompressed(LARGEST_ANSWER).copy())
    }

    /// The writes that reached the CMS or may have, unless they are known to have made nothing.
    pub fn writes(&self) -> Vec<Write> {
        locked(&self.writes).iter().filter(|write| !write.made_nothing).cloned().collect()
    }

    pub fn writes_of(&self, canary: &Canary) -> Vec<Write> {
        self.writes().into_iter().filter(|write| write.canary.marker == canary.marker).collect()
    }

    pub fn note_found(&self, write: &Write, id: String) {
        locked(&self.writes)[write.index].found_id = Some(id);
    }

    pub fn note_absent(&self, write: &Write) {
        locked(&self.writes)[write.index].made_nothing = true;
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
