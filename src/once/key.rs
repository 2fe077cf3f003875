//! Derives a request's key. Stored keys depend on this, so it must never change.

#[cfg(test)]
mod golden;

use super::dated::seconds_of;
use crate::{
    config::{KeyPlan, OnMissingKey, OncePlan},
    document::{Field, GraphQlError, normalize, push_prefixed},
    ledger::{Caller, Fingerprint, Key},
    problem::{Code, Problem},
    request::{Content, Credentials, Request, View},
    route::Captures,
    template::{KeyFault, Known, Piece, Source, Values},
};

const LONGEST_NAME: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub key: Key,
    pub namespace: Option<String>,
    /// The alias, or the `Idempotency-Key` that stands in for it.
    pub alias: String,
    /// The name of the field that gave the alias.
    pub alias_field: Option<String>,
    pub stand_in: bool,
    /// Neither is there, and the request's content stands in for them.
    pub is_by_content: bool,
    pub fingerprint: Fingerprint,
    /// The same credentials with another view count as another caller, since they need another answer.
    pub caller: Caller,
    /// The key that the request would have if its `Idempotency-Key` stood in for its alias, where it has both.
    pub header_key: Option<Key>,
    /// The key and fingerprint that earlier releases derived, if they differ.
    pub former: Option<(Key, Fingerprint)>,
    /// A keyed hash of the route's `user`.
    pub user: Option<Caller>,
    pub date: Option<Date>,
}

/// The request's `attempt_time`, and what it would derive without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Date {
    pub seconds: i64,
    pub undated_key: Key,
    pub undated_fingerprint: Fingerprint,
}

impl Identity {
    /// Gives a key of its own to an item that has the content of `earlier` others in its batch, since each is meant.
    pub fn set_occurrence(&mut self, earlier: usize) {
        if earlier > 0 {
            let material = [&self.key.0[..], &(earlier as u64).to_le_bytes()].concat();
            self.key = Key(blake3::derive_key("oncegate occurrence key 1", &material));
        }
    }

    pub fn fingerprints(&self) -> impl Iterator<Item = Fingerprint> {
        std::iter::once(self.fingerprint).chain(self.former.map(|(_, fingerprint)| fingerprint))
    }
}

/// A request without a key gets `key_missing`.
pub fn identify(
    plan: &OncePlan,
    request: &Request,
    captures: &Captures,
    secret: &[u8; 32],
) -> Result<Identity, Problem> {
    request.head.require_ascii_host()?;
    let rules = &plan.key;
    if let Content::Unreadable(problem) = &request.content
        && (problem.code == Code::BodyTooLarge || rules.uses(|source| matches!(source, Source::Body(_))))
    {
        return Err(problem.clone());
    }
    let credentials =
        Credentials::of(&request.head, rules.caller_headers.as_deref()).with_fields(request, &rules.credentials);
    let caller = credentials.caller(secret);
    let keyed_hash = |text: String| Caller(blake3::keyed_hash(secret, text.as_bytes()).into());
    let user = rules.user.as_ref().and_then(|user| user.render(&(request, captures)));
    let user = user.map(|name| keyed_hash(format!("user {name}")));
    let view = View::of(request, &rules.view, plan.is_graphql).canonical();
    let mutation = plan.is_graphql.then(|| request.as_mutation()).flatten();
    let request = mutation.as_ref().unwrap_or(request);

    let derive = |request, fingerprint| derive(plan, request, captures, fingerprint, (caller, user));
    let fingerprint = request.fingerprint(&rules.ignore, &credentials, plan.policy.keyed_by_header);
    let mut identity = derive(request, fingerprint)?;
    // Whatever its view, a caller may see the same records.
    identity.user = user.or((plan.is_graphql || !rules.view.is_empty()).then_some(caller));
    if !view.is_empty() {
        identity.caller = keyed_hash(format!("view {caller} {view}"));
    }
    if let Some(seconds) = rules.attempt_time.iter().find_map(|source| seconds_of(request.get(source).pop()?.text()?)) {
        let ignored = [&rules.ignore[..], &rules.attempt_time].concat();
        let undated_fingerprint = request.fingerprint(&ignored, &credentials, false);
        let undated_key = derive(request, undated_fingerprint)?.key;
        identity.date = Some(Date { seconds, undated_key, undated_fingerprint });
    }

    let formerly_read = request.as_formerly_read();
    let former = formerly_read.as_ref().unwrap_or(request);
    if formerly_read.is_some() || request.is_signed() {
        let fingerprint = former.fingerprint_with_signature(&rules.ignore, &credentials, plan.policy.keyed_by_header);
        let derived = derive(former, fingerprint).ok().map(|former| (former.key, fingerprint));
        identity.former = derived.filter(|derived| *derived != (identity.key, identity.fingerprint));
    }
    Ok(identity)
}

fn derive(
    plan: &OncePlan,
    request: &Request,
    captures: &Captures,
    fingerprint: Fingerprint,
    (caller, user): (Caller, Option<Caller>),
) -> Result<Identity, Problem> {
    let rules = &plan.key;
    let hashes = (Known(Source::Fingerprint, Some(fingerprint)), Known(Source::Caller, Some(caller)));
    let values = ((request, captures), hashes);

    let namespace = namespace(rules, &values)?;
    let (alias, stand_in, is_by_content) = match alias(rules, &values)? {
        Some(alias) => (alias, false, false),
        None => match request.head.idempotency_key()? {
            Some(header) => (vec![header], true, false),
            None => (content_alias(plan, request, fingerprint, user.unwrap_or(caller))?, true, true),
        },
    };
    let alias_field = rules.alias.sole_choice().and_then(|choice| choice.source_in(&values)?.field_name());
    if namespace.iter().chain(&alias).map(String::len).sum::<usize>() > LONGEST_NAME {
        let detail = format!("Namespace and alias are longer than {LONGEST_NAME} bytes together. Shorten them.");
        return Err(Problem::new(Code::KeyInvalid, detail));
    }

    let key_of = |alias: &[String], stand_in: bool| {
        let mut material = vec![u8::from(stand_in)];
        push_prefixed(&mut material, plan.key_name.as_bytes());
        push_group(&mut material, &captures.0.iter().map(|(_, value)| normalize(value)).collect::<Vec<_>>(), true);
        push_group(&mut material, &namespace, rules.fold_case);
        push_group(&mut material, alias, rules.fold_case && !stand_in);
        Key(blake3::derive_key("oncegate key 1", &material))
    };
    let header = request.head.idempotency_key().ok().flatten().filter(|_| !stand_in);
    let (key, header_key) = (key_of(&alias, stand_in), header.map(|header| key_of(&[header], true)));
    let namespace = (!namespace.is_empty()).then(|| namespace.concat());
    Ok(Identity {
        key,
        namespace,
        alias: if is_by_content { fingerprint.to_string() } else { alias.concat() },
        alias_field: alias_field.map(str::to_owned),
        stand_in,
        is_by_content,
        fingerprint,
        caller,
        header_key,
        former: None,
        user: None,
        date: None,
    })
}

/// The namespace's pieces; none if it is absent. While any of its values is present, the others count as empty.
fn namespace(rules: &KeyPlan, values: &impl Values) -> Result<Vec<String>, Problem> {
    let Some(template) = &rules.namespace else { return Ok(Vec::new()) };
    let pieces = template.key_pieces(values).map_err(invalid)?;
    let is_absent =
        pieces.contains(&Piece::Value(None)) && !pieces.iter().any(|piece| matches!(piece, Piece::Value(Some(_))));
    let texts: Vec<String> = pieces.into_iter().map(|piece| piece.into_text().unwrap_or_default()).collect();
    Ok(if is_absent || rules.no_namespace.contains(&texts.concat()) { Vec::new() } else { texts })
}

/// The alias's pieces; `None` if any of its values is missing.
fn alias(rules: &KeyPlan, values: &impl Values) -> Result<Option<Vec<String>>, Problem> {
    match rules.alias.key_pieces(values) {
        Ok(pieces) => {
            Ok(pieces.into_iter().map(Piece::into_text).collect::<Option<Vec<_>>>().filter(|texts| !texts.is_empty()))
        }
        Err(KeyFault::Compound(_)) => Ok(None),
        Err(fault) => Err(invalid(fault)),
    }
}

fn push_group(material: &mut Vec<u8>, pieces: &[String], fold_case: bool) {
    material.extend_from_slice(&(pieces.len() as u64).to_le_bytes());
    for piece in pieces {
        push_prefixed(material, if fold_case { piece.to_lowercase() } else { piece.clone() }.as_bytes());
    }
}

/// What stands in for both alias and `Idempotency-Key`. It has two pieces, so that no header can equal it.
fn content_alias(
    plan: &OncePlan,
    request: &Request,
    content: Fingerprint,
    user: Caller,
) -> Result<Vec<String>, Problem> {
    let refusal = |code, cause: &str| {
        Problem::new(
            code,
            format!("{cause}. Nothing was sent. To have it guarded whole, send an Idempotency-Key header."),
        )
    };
    let cause = |error| format!("The GraphQL request cannot be read: {error}");
    let subject = match plan.is_graphql.then(|| request.graphql()) {
        None => "The request".to_owned(),
        Some(Ok(graphql)) if graphql.selection.is_some() => format!("The mutation `{}`", graphql.mutations[0]),
        Some(Ok(graphql)) => {
            let (count, first) = (graphql.mutations.len(), graphql.mutations.first().map_or("", String::as_str));
            let cause =
                format!("The request has {count} mutation(s), from `{first}` on, and each needs a request of its own");
            return Err(refusal(Code::BodyInvalid, &cause));
        }
        Some(Err(error @ GraphQlError::Persisted)) => return Err(refusal(Code::PersistedQuery, &cause(error))),
        Some(Err(error)) => return Err(refusal(Code::BodyInvalid, &cause(error))),
    };
    if plan.key.on_missing == OnMissingKey::Content {
        return Ok(vec![content.to_string(), user.to_string()]);
    }
    let alias = &plan.key.alias;
    let detail = format!(
        "{subject} has no alias: {alias} is absent, empty, or not text or a number. Supply it, or send an Idempotency-Key header."
    );
    Err(Problem::new(Code::KeyMissing, detail))
}

fn invalid(fault: KeyFault) -> Problem {
    let code = if matches!(fault, KeyFault::Compound(_)) { Code::KeyInvalid } else { Code::BodyInvalid };
    Problem::new(code, format!("The request's key is unclear: {fault}."))
}

impl Values for Identity {
    fn get(&self, source: &Source) -> Vec<Field> {
        let text = match source {
            Source::Key => Some(self.key.to_string()),
            Source::Uuid => Some(self.key.to_uuid()),
            Source::AliasField => self.alias_field.clone(),
            Source::Namespace => self.namespace.clone(),
            // The CMS knows nothing of a stand-in, so a lookup by it would find nothing, or another's record.
            Source::Alias => (!self.stand_in).then(|| self.alias.clone()),
            Source::Fingerprint => Some(self.fingerprint.to_string()),
            Source::Caller => Some(self.caller.to_string()),
            _ => None,
        };
        text.into_iter().map(Field::Text).collect()
    }
}
