//! An operator's three actions on a key. Each writes an audit line, whether it succeeds or is refused.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{KeyAdopted, KeyDetail, KeyReconciled, KeySummary, Released, advice::sentence};
use crate::{
    admin::{Admin, ApiError, Result},
    ledger::{Key, KeyRecord, StateName},
    once::{Adopted, Adoption, BulkRelease, Expected, OperatorError, Reconciled},
    request::Head,
    upstream::headers::strip_hop_by_hop,
};

const MAX_TEXT_LENGTH: usize = 4096;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reconcile {
    /// Credentials for this one lookup, in place of the route's own. They are neither stored nor logged.
    pub headers: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adopt {
    /// The record's URL, or a path. It is required unless the record can be fetched by `id`.
    pub url: Option<String>,
    /// The record's id in the CMS. The gate fetches that record, and answers the key's sender with it.
    pub id: Option<ResourceId>,
    /// Credentials for that fetch, as for `reconcile`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Refuse unless the key is still in this state.
    pub if_state: Option<StateName>,
    /// Refuse unless the key still has this `version`.
    pub if_version: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`id` is neither text nor a whole number")]
#[schemars(rename = "RecordId")]
pub enum ResourceId {
    Text(String),
    Number(u64),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// Refuse unless the key is still in this state.
    pub if_state: Option<StateName>,
    /// Refuse unless the key still has this `version`.
    pub if_version: Option<String>,
}

/// What an action returns, as far as its audit line needs it.
pub(super) trait Audited: Send + 'static {
    /// The key's record, and whether the key has been freed of it.
    fn record(&self) -> (&KeyRecord, bool);

    fn result(&self) -> &'static str {
        "ok"
    }
}

impl Admin {
    pub async fn reconcile(&self, key: Key, Reconcile { headers }: Reconcile) -> Result<KeyReconciled> {
        let Reconciled { record, asked } = self.audited_reconcile(key, lookup_credentials(headers)?).await?;
        Ok(KeyReconciled {
            key: KeyDetail::new(key, &record, &self.config.load()),
            lookup: asked.as_ref().map(Into::into),
        })
    }

    pub(super) async fn audited_reconcile(&self, key: Key, credentials: Option<Head>) -> Result<Reconciled> {
        let engine = self.engine.clone();
        self.audited("reconcile", key, async move { engine.reconcile(key, credentials.as_ref()).await }).await
    }

    pub async fn adopt(&self, key: Key, Adopt { url, id, headers, if_state, if_version }: Adopt) -> Result<KeyAdopted> {
        if url.is_none() && id.is_none() {
            return Err(ApiError::invalid("Give the record's `url`, its `id`, or both."));
        }
        let adoption = Adoption {
            url: url.as_deref().map(validate_url).transpose()?.map(str::to_owned),
            id: id.map(validate_id).transpose()?,
            credentials: lookup_credentials(headers)?,
        };
        let (engine, expected) = (self.engine.clone(), Expected { state: if_state, version: if_version });
        let Adopted { record, not_fetched } =
            self.audited("adopt", key, async move { engine.adopt(key, adoption, &expected).await }).await?;
        Ok(KeyAdopted { key: KeyDetail::new(key, &record, &self.config.load()), not_fetched })
    }

    pub async fn release(&self, key: Key, Release { if_state, if_version }: Release) -> Result<Released> {
        let (engine, expected) = (self.engine.clone(), Expected { state: if_state, version: if_version });
        let was = self.audited("release", key, async move { engine.release(key, &expected).await }).await?;
        Ok(Released { key: key.to_string(), state: "free".into(), was: KeyDetail::new(key, &was, &self.config.load()) })
    }

    /// Runs `change`, and logs the record that it returns. After a release, that line is the only trace of the record.
    pub(super) async fn audited<T: Audited>(
        &self,
        action: &'static str,
        key: Key,
        change: impl Future<Output = std::result::Result<T, OperatorError>> + Send + 'static,
    ) -> Result<T> {
        let config = self.config.load_full();
        self.run_to_completion(async move {
            let changed = change.await.map_err(ApiError::from).inspect_err(|error| {
                tracing::info!(target: "audit", action, %key, result = error.code, "audit");
            })?;
            let (record, is_freed) = changed.record();
            let summary = KeySummary::new(key, record, &config);
            let (was, state) =
                if is_freed { (Some(summary.state.as_str()), "free") } else { (None, summary.state.as_str()) };
            tracing::info!(
                target: "audit",
                action,
                %key,
                result = changed.result(),
                route = summary.route,
                namespace = summary.namespace,
                alias = summary.alias,
                label = summary.label,
                was,
                state,
                url = summary.url,
                id = summary.id,
                reason = summary.reason,
                created_at = summary.created_at,
                "audit"
            );
            Ok(changed)
        })
        .await
    }
}

/// A release returns the record that it removed.
impl Audited for KeyRecord {
    fn record(&self) -> (&KeyRecord, bool) {
        (self, true)
    }
}

impl Audited for Reconciled {
    fn record(&self) -> (&KeyRecord, bool) {
        (&self.record, false)
    }
}

impl Audited for Adopted {
    fn record(&self) -> (&KeyRecord, bool) {
        (&self.record, false)
    }
}

impl Audited for BulkRelease {
    fn record(&self) -> (&KeyRecord, bool) {
        match self {
            Self::Released { was, .. } => (was, true),
            Self::Found(record) => (record, false),
            Self::Kept(_, known) => (&known.record, false),
        }
    }

    fn result(&self) -> &'static str {
        if matches!(self, Self::Released { .. }) { "ok" } else { "left_out" }
    }
}

/// The value of an `Authorization` header, from `NAME:PASSWORD`.
pub fn basic_authorization(name_and_password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(name_and_password))
}

/// An adopted URL is replayed for as long as the key lives, so typing mistakes are worth catching.
pub fn validate_url(url: &str) -> Result<&str> {
    let url = url.trim();
    let is_absolute = url.starts_with('/') || is_web_url(url);
    if is_absolute && url.len() <= MAX_TEXT_LENGTH && !url.contains(|c: char| c.is_control() || c.is_whitespace()) {
        return Ok(url);
    }
    Err(ApiError::invalid(format!(
        "The URL must begin with https://, http:// or /, hold no spaces, and be at most {MAX_TEXT_LENGTH} bytes long."
    )))
}

pub fn is_web_url(url: &str) -> bool {
    let is_web = |scheme: &str| ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
    url.split_once("://").is_some_and(|(scheme, rest)| is_web(scheme) && !rest.is_empty())
}

fn validate_id(id: ResourceId) -> Result<String> {
    match id {
        ResourceId::Number(number) => Ok(number.to_string()),
        ResourceId::Text(text)
            if (1..=MAX_TEXT_LENGTH).contains(&text.trim().len()) && !text.contains(char::is_control) =>
        {
            Ok(text.trim().to_owned())
        }
        ResourceId::Text(_) => {
            Err(ApiError::invalid(format!("The id must be 1 to {MAX_TEXT_LENGTH} bytes of plain text.")))
        }
    }
}

pub(super) fn lookup_credentials(given: BTreeMap<String, String>) -> Result<Option<Head>> {
    let header = |(name, value): (String, String)| {
        let parsed = name.trim().parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
        // The message quotes neither name nor value, because a typing mistake can put the secret in either.
        parsed.ok_or_else(|| ApiError::invalid("A header's name or value holds a character that HTTP does not allow."))
    };
    // A CMS may take such a header for no login at all, and then hide the record.
    let lacks_secret = |(name, value): (&String, &String)| {
        let is_scheme = |word: &str| ["basic", "bearer", "token"].contains(&word.to_lowercase().as_str());
        value.trim().is_empty() || (name.trim().eq_ignore_ascii_case("authorization") && is_scheme(value.trim()))
    };
    if given.iter().any(lacks_secret) {
        return Err(ApiError::invalid("A lent header is empty, or has a scheme and no token. Is a variable not set?"));
    }
    let mut headers = given.into_iter().map(header).collect::<Result<HeaderMap>>()?;
    strip_hop_by_hop(&mut headers);
    Ok((!headers.is_empty()).then(|| Head::new(Method::GET, b"/", headers)))
}

impl From<OperatorError> for ApiError {
    fn from(error: OperatorError) -> Self {
        let detail = sentence(&error.to_string());
        match error {
            OperatorError::NoSuchKey => Self::not_found(detail),
            OperatorError::InFlight => Self::conflict("in_flight", detail),
            OperatorError::NoLookup => Self::conflict("no_lookup", detail),
            OperatorError::OtherState(_) | OperatorError::OtherVersion(_) => Self::conflict("state_changed", detail),
            OperatorError::IsBinding(_) => Self::conflict("is_binding", detail),
            OperatorError::NotFetched(_) => Self::conflict("not_fetched", detail),
            OperatorError::Store(error) => error.into(),
        }
    }
}
