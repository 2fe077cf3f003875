//! The hash of a request's canonical form. Stored fingerprints depend on this, so it must never change.

use super::{Content, Credentials, Request};
use crate::{
    document::{FieldPath, Form, push_prefixed},
    ledger::Fingerprint,
    template::Source,
};

impl Request {
    /// Hashes the query and the body without the `ignored` fields and the credentials, which change between retries.
    /// `with_method_and_path` is for a key that is not tied to a route.
    pub fn fingerprint(
        &self,
        ignored: &[Source],
        credentials: &Credentials,
        with_method_and_path: bool,
    ) -> Fingerprint {
        let (mut in_body, mut in_query) = (Vec::new(), Vec::new());
        for source in ignored {
            match source {
                Source::Body(path) => in_body.push(path),
                Source::Query(path) => in_query.push(path),
                _ => {}
            }
        }

        let mut canonical = Vec::with_capacity(256);
        if with_method_and_path {
            push_prefixed(&mut canonical, self.head.methods().effective().as_str().as_bytes());
            push_prefixed(&mut canonical, self.head.path());
        }
        self.head.query.canonicalize(
            |entry| {
                entry.is_named("_method")
                    || credentials.has_parameter(&entry.name)
                    || in_query.iter().any(|path| entry.is_under(path))
            },
            &mut canonical,
        );
        self.push_body(&in_body, &mut canonical);
        Fingerprint(blake3::derive_key("oncegate fingerprint 1", &canonical))
    }

    fn push_body(&self, ignored: &[&FieldPath], canonical: &mut Vec<u8>) {
        match &self.content {
            Content::Json(json) => json.canonicalize(ignored, canonical),
            Content::Form(form) => {
                form.canonicalize(|entry| ignored.iter().any(|path| entry.is_under(path)), canonical)
            }
            Content::Empty => Form::default().canonicalize(|_| false, canonical),
            Content::Unreadable(_) => {
                canonical.push(b'r');
                canonical.extend_from_slice(blake3::hash(&self.decoded).as_bytes());
            }
        }
    }
}
