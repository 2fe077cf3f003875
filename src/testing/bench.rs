//! The operations that `benches/parts.rs` times. They exist only with the `bench` feature, and are not a stable API.

use std::{iter::Cycle, path::Path, time::Duration, vec::IntoIter};

use bytes::Bytes;

use crate::{
    config::{Config, ConfigLoader},
    ledger::{
        Attempt, AttemptId, Caller, Change, Fingerprint, Key, KeyMetadata, KeyRecord, ResourceRef, SendOutcome,
        StoredAnswer,
    },
    once::identify,
    request::{Credentials, Head, Request},
    route::Captures,
    store::{self, Location, SharedStore},
};

/// Cycles through create requests of one size.
pub struct RequestBench {
    config: Config,
    bodies: Cycle<IntoIter<Bytes>>,
}

impl RequestBench {
    pub fn new(size: usize, different: usize) -> Self {
        const PARAGRAPH: &str =
            "<p>The spring range is here. Read <a href=\"/range\">the whole story</a>, or come by and see it.</p>\n";
        let content = PARAGRAPH.repeat(size / PARAGRAPH.len());
        let body =
            |alias| serde_json::json!({ "content": content, "namespace": "blog", "alias": alias }).to_string().into();
        let sources = ConfigLoader { paths: vec!["/articles".into()], ..ConfigLoader::default() };
        let config = sources.load_text("bench", "upstream: { url: 'http://cms' }").expect("a valid configuration");
        Self { config, bodies: (0..different).map(body).collect::<Vec<_>>().into_iter().cycle() }
    }

    pub fn parse(&mut self) -> impl Sized + use<> {
        self.request()
    }

    pub fn fingerprint(&mut self) -> [u8; 32] {
        let request = self.request();
        request.fingerprint(&[], &Credentials::of(&request.head, None), false).0
    }

    pub fn key(&mut self) -> [u8; 32] {
        let (request, route) = (self.request(), &self.config.routes[0]);
        let identity = identify(route.once().expect("a once route"), &request, &Captures::default(), &[0; 32]);
        identity.expect("a key").key.0
    }

    fn request(&mut self) -> Request {
        let head = Head::new(http::Method::POST, b"/articles", http::HeaderMap::new());
        Request::new(head, self.bodies.next().expect("a body"), self.config.limits.body)
    }
}

pub struct StoreBench {
    runtime: tokio::runtime::Runtime,
    store: SharedStore,
    created: u64,
}

impl StoreBench {
    pub fn in_folder(folder: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        let store = runtime.block_on(store::open(&Location::Sled(folder.join("data")))).expect("a store");
        let mut store = Self { runtime, store, created: 0 };
        store.create();
        store
    }

    /// Makes the two durable writes of one create.
    pub fn create(&mut self) {
        let (key, attempt, now) = (key(self.created), AttemptId(self.created.to_le_bytes()), self.store.now());
        self.created += 1;
        let send = Attempt {
            user: None,
            was_absent: false,
            id: attempt,
            caller: Caller::ANONYMOUS,
            fingerprint: Fingerprint(key.0),
            lease: self.store.lease_id(),
            timeout: Duration::ZERO,
        };
        let claim = KeyRecord::claim(
            KeyMetadata { route: "articles".into(), alias: key.to_string(), ..KeyMetadata::default() },
            send,
            now,
        );
        let resource = ResourceRef { url: None, id: None, answer: StoredAnswer::of_url(201, Some("/blog/spring")) };
        let Change::Put(done) = claim.conclude(attempt, SendOutcome::Created(resource), now) else {
            unreachable!("a claim accepts the outcome of its own attempt")
        };
        for (expected, record) in [(None, &claim), (Some(claim.version), &*done)] {
            assert!(self.runtime.block_on(self.store.swap(key, expected, Some(record))).expect("a write"));
        }
    }

    pub fn read(&self) {
        assert!(self.runtime.block_on(self.store.get(key(fastrand::u64(..self.created)))).expect("a read").is_some());
    }
}

fn key(number: u64) -> Key {
    Key(blake3::hash(&number.to_le_bytes()).into())
}
