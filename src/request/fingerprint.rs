//! The hash of a request's canonical form. Stored fingerprints depend on this, so it must never change.

use bytes::Bytes;

use super::{Content, Credentials, Request};
use crate::{
    document::{FieldPath, Form, push_prefixed},
    ledger::Fingerprint,
    template::Source,
};

const SIGNATURE_WORDS: [&str; 4] = ["nonce", "signature", "sig", "hmac"];
const TIME_WORDS: [&str; 4] = ["timestamp", "ts", "expires", "expiry"];

type SigningFields = [Vec<Bytes>; 2];

impl Request {
    /// Hashes the query and the body without the `ignored` fields, credentials and signatures, which change between retries.
    /// `with_method_and_path` is for a key that is not tied to a route.
    pub fn fingerprint(
        &self,
        ignored: &[Source],
        credentials: &Credentials,
        with_method_and_path: bool,
    ) -> Fingerprint {
        self.hash(ignored, credentials, with_method_and_path, self.signing_fields())
    }

    /// The fingerprint that earlier releases stored, in which a signature counts.
    pub fn fingerprint_with_signature(
        &self,
        ignored: &[Source],
        credentials: &Credentials,
        with_method_and_path: bool,
    ) -> Fingerprint {
        self.hash(ignored, credentials, with_method_and_path, Default::default())
    }

    pub fn is_signed(&self) -> bool {
        self.signing_fields().iter().any(|names| !names.is_empty())
    }

    /// The names of the query's and the form's fields that sign the request, and so differ in every retry.
    fn signing_fields(&self) -> SigningFields {
        let names = |form: &Form| form.entries.iter().map(|entry| entry.name.clone()).collect::<Vec<_>>();
        let mut in_query = names(&self.head.query);
        // A time says what the request means, unless there is a signature or a nonce for it to belong to.
        let is_signed = in_query.iter().any(|name| ends_with_word(name, &SIGNATURE_WORDS));
        in_query.retain(|name| is_signed && (ends_with_word(name, &SIGNATURE_WORDS) || is_part_of_signature(name)));
        // A form's `signature` may well be content.
        let mut in_form = if let Content::Form(form) = &self.content { names(form) } else { Vec::new() };
        in_form.retain(|name| {
            name.starts_with(b"oauth_") && (ends_with_word(name, &SIGNATURE_WORDS) || is_part_of_signature(name))
        });
        [in_query, in_form]
    }

    fn hash(
        &self,
        ignored: &[Source],
        credentials: &Credentials,
        with_method_and_path: bool,
        [signs_query, signs_form]: SigningFields,
    ) -> Fingerprint {
        let (mut in_body, mut in_query) = (Vec::new(), Vec::new());
        for source in ignored {
            match source {
                Source::Body(path) | Source::Graphql(path) => in_body.push(path),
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
                    || signs_query.contains(&entry.name)
                    || credentials.has_parameter(&entry.name)
                    || in_query.iter().any(|path| entry.is_under(path))
            },
            &mut canonical,
        );
        self.push_body(&in_body, &signs_form, &mut canonical);
        Fingerprint(blake3::derive_key("oncegate fingerprint 1", &canonical))
    }

    fn push_body(&self, ignored: &[&FieldPath], signing: &[Bytes], canonical: &mut Vec<u8>) {
        let spooled = |value: &[u8]| self.spool.as_ref()?.digest_of(value);
        match &self.content {
            Content::Json(json) => json.canonicalize(ignored, canonical),
            Content::Form(form) => form.canonicalize_with_digests(
                |entry| signing.contains(&entry.name) || ignored.iter().any(|path| entry.is_under(path)),
                spooled,
                canonical,
            ),
            Content::Empty => Form::default().canonicalize(|_| false, canonical),
            Content::Unreadable(_) => {
                canonical.push(b'r');
                canonical.extend_from_slice(
                    spooled(&self.decoded).unwrap_or_else(|| blake3::hash(&self.decoded)).as_bytes(),
                );
            }
        }
    }
}

fn is_part_of_signature(name: &[u8]) -> bool {
    ends_with_word(name, &TIME_WORDS) || name.eq_ignore_ascii_case(b"x-amz-date")
}

/// `oauth_nonce` and `_wpnonce` end with a word. A short one must stand alone, or `posts` would end with `ts`.
fn ends_with_word(name: &[u8], words: &[&str]) -> bool {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let last = name.rsplit(['_', '-', '.']).next().unwrap_or_default();
    words.iter().any(|word| last == *word || (word.len() > 4 && last.ends_with(word)))
}
