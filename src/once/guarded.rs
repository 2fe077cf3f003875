//! A guarded request going into the engine, and its response coming out.

use std::{
    sync::{Arc, Mutex, OnceLock, atomic::AtomicBool},
    time::{Duration, Instant},
};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{
    Identity, Undelivered,
    batch::ClaimedItem,
    locate::milliseconds,
    lookup::{LookupRequest, spec},
    origin::origin_of,
};
use crate::{
    config::{Config, OnMissingKey, OncePlan, StampPlace},
    ledger::{
        AttemptTime, Fingerprint, Key, KeyEnds, KeyMetadata, KeyRecord, LookupSpec, OnMismatch, RequestOrigin,
        StoredAnswer,
    },
    limits::Permit,
    locked,
    problem::{Code, Problem},
    random::random_uuid,
    request::{Credentials, IDEMPOTENCY_KEY, Placement, Request, View},
    route::Captures,
    template::{Source, Values},
    upstream::Answer,
};

pub struct GuardedRequest {
    pub config: Arc<Config>,
    pub plan: Arc<OncePlan>,
    pub captures: Captures,
    /// The request as the client sent it.
    pub request: Request,
    pub identity: Identity,
    arrived: Instant,
    permit: Mutex<Option<Permit>>,
    /// Cancelled when the request begins to wait for another with its key.
    pub waiting: CancellationToken,
    /// Cancelled if its client leaves after that.
    pub abandoned: CancellationToken,
    /// The CMS has refused an id that the gate chose, so it chooses none.
    pub id_was_refused: AtomicBool,
    /// Set for an item of a batch, whose send is the batch's.
    batch: OnceLock<Mutex<Option<oneshot::Sender<ClaimedItem>>>>,
    /// These are worked out on first use, since a replay needs none of them.
    stamped: OnceLock<Option<Request>>,
    lookup: OnceLock<Option<LookupSpec>>,
    among_newest: OnceLock<Option<LookupSpec>>,
    attempt_time: OnceLock<Option<AttemptTime>>,
    origin: OnceLock<RequestOrigin>,
}

impl GuardedRequest {
    pub fn new(
        config: Arc<Config>,
        plan: Arc<OncePlan>,
        captures: Captures,
        mut request: Request,
        identity: Identity,
    ) -> Self {
        if !plan.key.credentials.is_empty() {
            request.head.body_credentials =
                Credentials::of(&request.head, Some(&[])).with_fields(&request, &plan.key.credentials).into_fields();
        }
        request.head.view = View::of(&request, &plan.key.view, plan.is_graphql);
        Self {
            id_was_refused: false.into(),
            config,
            plan,
            captures,
            request,
            identity,
            arrived: Instant::now(),
            permit: Mutex::default(),
            waiting: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            stamped: OnceLock::new(),
            lookup: OnceLock::new(),
            among_newest: OnceLock::new(),
            attempt_time: OnceLock::new(),
            origin: OnceLock::new(),
            batch: OnceLock::new(),
        }
    }

    /// `arrived` is when the request began to arrive, which was before its body was read.
    pub fn admitted(self, arrived: Instant, permit: Permit) -> Self {
        Self { arrived, permit: Some(permit).into(), ..self }
    }

    pub fn take_permit(&self) -> Option<Permit> {
        locked(&self.permit).take()
    }

    /// Counts the request among those that wait for the CMS. A replay is never one of them.
    pub(super) fn wait_for_cms(&self) -> Result<(), Problem> {
        locked(&self.permit).as_mut().map_or(Ok(()), Permit::wait_for_cms)
    }

    /// Waits for another request with the same key. `None` if the client has left meanwhile.
    pub(super) async fn wait_for_other<T>(&self, wait: impl Future<Output = T>) -> Result<Option<T>, Problem> {
        self.wait_for_cms()?;
        self.waiting.cancel();
        Ok(self.abandoned.run_until_cancelled(wait).await)
    }

    pub(super) fn join_batch(&self, batch: oneshot::Sender<ClaimedItem>) {
        let _ = self.batch.set(Some(batch).into());
    }

    pub(super) fn is_in_batch(&self) -> bool {
        self.batch.get().is_some()
    }

    /// Says whether the batch can still take the item.
    pub(super) fn hand_to_batch(&self, claim: ClaimedItem) -> bool {
        self.batch.get().and_then(|batch| locked(batch).take()).is_some_and(|batch| batch.send(claim).is_ok())
    }

    /// Whether the two may lead to one key, so that one would wait for the other.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        let undated = |it: &Self| Some((it.identity.date?.undated_key, it.attempt_time()?.ahead));
        let is_same_write = |((own, ahead), (key, other)): ((Key, i64), (Key, i64))| {
            own == key && ahead.abs_diff(other) <= crate::ledger::WIDEST_TOLERANCE_SECONDS
        };
        self.key() == other.key() || undated(self).zip(undated(other)).is_some_and(is_same_write)
    }

    /// Whether the request would be refused for having the key of `other`, but not its content.
    pub(super) fn conflicts_with(&self, other: &Self) -> bool {
        let content = |it: &Self| it.identity.date.map_or(it.identity.fingerprint, |date| date.undated_fingerprint);
        self.plan.policy.on_mismatch == OnMismatch::Reject && content(self) != content(other)
    }

    pub(super) fn attempt_time(&self) -> Option<AttemptTime> {
        *self.attempt_time.get_or_init(|| {
            let date = self.identity.date?;
            let arrived = jiff::Timestamp::now().as_second() - self.age().as_secs().cast_signed();
            Some(AttemptTime { undated: date.undated_fingerprint, ahead: date.seconds.saturating_sub(arrived) })
        })
    }

    pub fn origin(&self) -> &RequestOrigin {
        self.origin.get_or_init(|| origin_of(self))
    }

    pub(super) fn age(&self) -> Duration {
        self.arrived.elapsed()
    }

    pub fn key(&self) -> Key {
        self.identity.key
    }

    /// The key under which the request's `Idempotency-Key` is bound to its alias.
    pub(super) fn header_key(&self) -> Option<Key> {
        self.identity.header_key.filter(|_| self.config.idempotency_key.enabled)
    }

    /// The request's fingerprint, derived as it was by the release that stored `record`. A date that has
    /// only moved with the clock does not count.
    pub(super) fn fingerprint_for(&self, record: Option<&KeyRecord>) -> Fingerprint {
        let stored = record.map(|record| record.last_send.fingerprint);
        if let Some((record, time)) = record.zip(self.attempt_time())
            && record.is_repeated_at(&time)
        {
            return record.last_send.fingerprint;
        }
        self.identity.fingerprints().find(|own| Some(*own) == stored).unwrap_or(self.identity.fingerprint)
    }

    pub(super) fn key_ends(&self) -> KeyEnds {
        let Identity { namespace, alias, fingerprint, stand_in, .. } = &self.identity;
        let is_made_of_content = || {
            self.plan.key.uses(|source| *source == Source::Fingerprint)
                && namespace.iter().chain([alias]).any(|name| name.contains(&fingerprint.to_string()))
        };
        match self.plan.key.ends {
            _ if self.identity.is_by_content => KeyEnds::Answered,
            // A client that names its write has said which requests are repeats.
            _ if *stand_in => KeyEnds::Never,
            Some(ends) => ends,
            None if is_made_of_content() => KeyEnds::Changed,
            None => KeyEnds::Never,
        }
    }

    /// Whether the request has the `Idempotency-Key` that the key's first request had.
    pub(super) fn is_declared_retry_of(&self, record: &KeyRecord) -> bool {
        let header = self.request.head.headers.get(IDEMPOTENCY_KEY);
        header.is_some_and(|header| header.as_bytes() == record.metadata.idempotency_key.as_bytes())
    }

    /// The request as it goes to the CMS.
    pub fn as_sent(&self) -> &Request {
        self.stamped().unwrap_or(&self.request)
    }

    /// The request with `id` in the route's `id_field`; `None` if it has an id of its own, or no place for one.
    pub(super) fn with_id(&self, id: &str) -> Option<Request> {
        self.as_sent().stamped(self.plan.lookup.as_ref()?.id_field.as_ref()?, id, Placement::Set)
    }

    /// The text of the route's stamp for this request.
    pub fn stamp(&self) -> Option<String> {
        self.plan.stamp.as_ref()?.mark()?.render(&self.values(&self.request))
    }

    /// `None` if the route has no stamp, or the request cannot carry it.
    pub fn stamped(&self) -> Option<&Request> {
        let stamp = self.plan.stamp.as_ref()?;
        let placement = if stamp.append.is_some() { Placement::Append } else { Placement::Set };
        let apply = || {
            let mark = self.stamp()?;
            match stamp.place {
                StampPlace::Body => self.request.stamped(&stamp.field, &mark, placement),
                StampPlace::Query => self.request.stamped_in_query(&stamp.field, &mark, placement),
            }
        };
        self.stamped.get_or_init(apply).as_ref()
    }

    /// The lookup that finds what this request creates; `None` if the route has none, or a value for it is missing.
    pub fn lookup(&self) -> Option<&LookupSpec> {
        self.lookup.get_or_init(|| spec::for_own_resource(self)).as_ref()
    }

    /// The lookup that finds it by its content, as yet without a mark.
    pub fn among_newest(&self) -> Option<&LookupSpec> {
        self.among_newest.get_or_init(|| spec::among_newest(self)).as_ref()
    }

    /// The lookup that finds a resource that is older than the gate.
    pub fn lookup_before_create(&self) -> Option<LookupSpec> {
        spec::for_existing_resource(self).or_else(|| self.lookup().cloned())
    }

    /// The method and target of one of this request's lookups.
    pub fn describe(&self, lookup: &LookupSpec) -> Option<String> {
        LookupRequest::new(&self.plan, self.key(), &self.metadata(Some(lookup.clone())), None).describe_lookup()
    }

    /// What templates can name. `body` is `request` or its stamped copy.
    pub(super) fn values<'a>(&'a self, body: &'a Request) -> impl Values + 'a {
        (&self.identity, (body, &self.captures))
    }

    /// A route's short `retention` is meant for keys that are made of content, and not for one that a client has named.
    pub fn retention(&self) -> Option<Duration> {
        // Such a route has keys of every kind, and its `retention` is for those with an alias.
        if self.identity.stand_in && self.plan.key.on_missing == OnMissingKey::Content {
            return self.config.idempotency_key.retention.0;
        }
        let (own, key) = (self.plan.retention.0?, &self.plan.key);
        let is_named_instead = self.identity.header_key.is_some()
            && key.uses(|source| *source == Source::Header(IDEMPOTENCY_KEY))
            && key.uses(|source| *source == Source::Fingerprint);
        if is_named_instead { Some(own.max(self.config.idempotency_key.retention.0?)) } else { Some(own) }
    }

    /// What the key's record keeps of its first request.
    pub(super) fn metadata(&self, lookup: Option<LookupSpec>) -> KeyMetadata {
        let head = &self.request.head;
        let idempotency_key = match (head.headers.get(IDEMPOTENCY_KEY), head.idempotency_key()) {
            (Some(clients_key), Ok(_)) => String::from_utf8_lossy(clients_key.as_bytes()).into_owned(),
            _ => random_uuid(),
        };
        KeyMetadata {
            route: self.plan.key_name.clone(),
            namespace: self.identity.namespace.clone(),
            alias: self.identity.alias.clone(),
            stand_in: self.identity.stand_in,
            captures: self.captures.0.clone(),
            host: head.host().to_owned(),
            scheme: head.scheme().to_owned(),
            idempotency_key,
            lookup,
            retention_ms: self.retention().map(milliseconds),
            binding: None,
            attempt_time: self.attempt_time(),
            origin: Some(self.origin().clone()),
        }
    }
}

pub struct GuardedResponse {
    pub outcome: Outcome,
    pub reply: Reply,
    /// Why the request is not the one that the result belongs to.
    pub mismatch: Option<&'static str>,
    /// The id of the key's resource, for the log.
    pub id: Option<String>,
    /// Set if the engine needs to hear that this response has reached its client.
    pub undelivered: Option<Undelivered>,
}

pub enum Reply {
    /// The CMS's answer to this very request.
    Live(Box<Answer>),
    Stored(StoredAnswer),
    Problem(Problem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Replayed,
    Recovered,
    NotApplied,
    Unknown,
    Refused,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Created, Self::Replayed, Self::Recovered, Self::NotApplied, Self::Unknown, Self::Refused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Replayed => "replayed",
            Self::Recovered => "recovered",
            Self::NotApplied => "not_applied",
            Self::Unknown => "unknown",
            Self::Refused => "refused",
        }
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Created | Self::Replayed | Self::Recovered)
    }
}

impl GuardedResponse {
    pub fn new(outcome: Outcome, reply: Reply) -> Self {
        Self { outcome, reply, mismatch: None, id: None, undelivered: None }
    }

    /// The response to a send that did nothing. After a resend, the earlier send is still in doubt.
    pub(super) fn not_applied(reply: Reply, is_first_send: bool) -> Self {
        match (reply, is_first_send) {
            (reply, false) => Self::new(Outcome::Unknown, reply),
            (Reply::Problem(problem), true) => problem.into(),
            (reply, true) => Self::new(Outcome::NotApplied, reply),
        }
    }
}

impl From<Problem> for GuardedResponse {
    fn from(problem: Problem) -> Self {
        let outcome = match problem.code {
            Code::OutcomeUnknown => Outcome::Unknown,
            Code::UpstreamUnreachable => Outcome::NotApplied,
            _ => Outcome::Refused,
        };
        Self::new(outcome, Reply::Problem(problem))
    }
}
