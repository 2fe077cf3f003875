//! The hash of what a request means. Stored fingerprints depend on this, so it must never change.

use super::{Content, Credentials, Request};
use crate::{
    document::{FieldPath, Form, push_prefixed},
    ledger::Fingerprint,
    template::Source,
};

impl Request {
    /// Covers query and body, less the `ignored` fields and the credentials, which change between retries.
    /// `with_address` adds method and path, for a key that is not tied to a route.
    pub fn fingerprint(&self, ignored: &[Source], credentials: &Credentials, with_address: bool) -> Fingerprint {
        let (mut in_body, mut in_query) = (Vec::new(), Vec::new());
        for source in ignored {
            match source {
                Source::Body(path) => in_body.push(path),
                Source::Query(path) => in_query.push(path),
                _ => {}
            }
        }

        let mut meaning = Vec::with_capacity(256);
        if with_address {
            push_prefixed(&mut meaning, self.head.methods().effective().as_str().as_bytes());
            push_prefixed(&mut meaning, self.head.path());
        }
        self.head.query.canonicalize(
            |entry| {
                entry.is_named("_method")
                    || credentials.has_parameter(&entry.name)
                    || in_query.iter().any(|path| entry.is_under(path))
            },
            &mut meaning,
        );
        self.push_body(&in_body, &mut meaning);
        Fingerprint(blake3::derive_key("oncegate fingerprint 1", &meaning))
    }

    fn push_body(&self, ignored: &[&FieldPath], meaning: &mut Vec<u8>) {
        match &self.content {
            Content::Json(json) => json.canonicalize(ignored, meaning),
            Content::Form(form) => form.canonicalize(|entry| ignored.iter().any(|path| entry.is_under(path)), meaning),
            Content::Empty => Form::default().canonicalize(|_| false, meaning),
            Content::Unreadable(_) => {
                meaning.push(b'r');
                meaning.extend_from_slice(blake3::hash(&self.decoded).as_bytes());
            }
        }
    }
}
