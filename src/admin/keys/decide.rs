//! An operator's three actions on a key. Each leaves an audit line, whether it is taken or refused.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue, Method};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{KeyDetail, Released};
use crate::{
    admin::{Admin, ApiError, Result},
    ledger::{Key, KeyRecord, StateName},
    once::OperatorError,
    request::Head,
    upstream::headers::strip_hop_by_hop,
};

const LONGEST_TEXT: usize = 4096;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reconcile {
    /// Credentials for this one lookup, in place of the route's own. They are neither stored nor logged.
    pub headers: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Adopt {
    /// What the key's sender is to be given: an http or https URL, or a path.
    pub url: String,
    /// The record's id in the CMS, which `recheck` needs.
    pub id: Option<RecordId>,
    /// Refuse unless the key is still in this state.
    pub if_state: Option<StateName>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "`id` is neither text nor a whole number")]
pub enum RecordId {
    Text(String),
    Number(u64),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// Refuse unless the key is still in this state.
    pub if_state: Option<StateName>,
}

impl Admin {
    pub async fn reconcile(&self, key: Key, Reconcile { headers }: Reconcile) -> Result<KeyDetail> {
        let (engine, viewer) = (self.engine.clone(), lent_credentials(headers)?);
        self.audited("reconcile", key, async move { engine.reconcile(key, viewer.as_ref()).await }).await
    }

    pub async fn adopt(&self, key: Key, Adopt { url, id, if_state }: Adopt) -> Result<KeyDetail> {
        let (engine, url, id) = (self.engine.clone(), checked_url(&url)?.to_owned(), id.map(checked_id).transpose()?);
        self.audited("adopt", key, async move { engine.adopt(key, &url, id.as_deref(), if_state).await }).await
    }

    pub async fn release(&self, key: Key, Release { if_state }: Release) -> Result<Released> {
        let engine = self.engine.clone();
        let was = self.audited("release", key, async move { engine.release(key, if_state).await }).await?;
        Ok(Released { key: key.to_string(), state: "free".into(), was })
    }

    /// The line describes the record that `change` returns. After a release, nothing else does.
    async fn audited(
        &self,
        action: &'static str,
        key: Key,
        change: impl Future<Output = std::result::Result<KeyRecord, OperatorError>> + Send + 'static,
    ) -> Result<KeyDetail> {
        let config = self.config.load_full();
        self.complete(async move {
            let record = change.await.map_err(ApiError::from).inspect_err(|error| {
                tracing::info!(target: "audit", action, %key, result = error.code, "audit");
            })?;
            let detail = KeyDetail::of(key, &record, &config);
            let it = &detail.summary;
            let (was, state) =
                if action == "release" { (Some(it.state.as_str()), "free") } else { (None, it.state.as_str()) };
            tracing::info!(
                target: "audit",
                action,
                %key,
                result = "ok",
                route = it.route,
                namespace = it.namespace,
                alias = it.alias,
                was,
                state,
                url = it.url,
                id = it.id,
                reason = it.reason,
                created_at = it.created_at,
                "audit"
            );
            Ok(detail)
        })
        .await
    }
}

/// An adopted URL is replayed for good, so a slip of the hand is worth catching.
pub fn checked_url(url: &str) -> Result<&str> {
    let url = url.trim();
    let is_whole = url.starts_with('/') || is_web_url(url);
    if is_whole && url.len() <= LONGEST_TEXT && !url.contains(|c: char| c.is_control() || c.is_whitespace()) {
        return Ok(url);
    }
    Err(ApiError::invalid(format!(
        "The URL must begin with https://, http:// or /, hold no spaces, and be at most {LONGEST_TEXT} bytes long."
    )))
}

pub fn is_web_url(url: &str) -> bool {
    let is_web = |scheme: &str| ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web));
    url.split_once("://").is_some_and(|(scheme, rest)| is_web(scheme) && !rest.is_empty())
}

fn checked_id(id: RecordId) -> Result<String> {
    match id {
        RecordId::Number(number) => Ok(number.to_string()),
        RecordId::Text(text) if (1..=LONGEST_TEXT).contains(&text.trim().len()) && !text.contains(char::is_control) => {
            Ok(text.trim().to_owned())
        }
        RecordId::Text(_) => Err(ApiError::invalid(format!("The id must be 1 to {LONGEST_TEXT} bytes of plain text."))),
    }
}

fn lent_credentials(lent: BTreeMap<String, String>) -> Result<Option<Head>> {
    let header = |(name, value): (String, String)| {
        let parsed = name.trim().parse::<HeaderName>().ok().zip(value.trim().parse::<HeaderValue>().ok());
        // Neither part is quoted: a slip can put the secret in either.
        parsed.ok_or_else(|| ApiError::invalid("A header's name or value holds a character that HTTP does not allow."))
    };
    let mut headers = lent.into_iter().map(header).collect::<Result<HeaderMap>>()?;
    strip_hop_by_hop(&mut headers);
    Ok((!headers.is_empty()).then(|| Head::new(Method::GET, b"/", headers)))
}

impl From<OperatorError> for ApiError {
    fn from(error: OperatorError) -> Self {
        let text = error.to_string();
        let detail = format!(
            "{}{}.",
            text.chars().take(1).collect::<String>().to_uppercase(),
            text.get(1..).unwrap_or_default()
        );
        match error {
            OperatorError::NoSuchKey => Self::not_found(detail),
            OperatorError::InFlight => Self::conflict("in_flight", detail),
            OperatorError::NoLookup => Self::conflict("no_lookup", detail),
            OperatorError::OtherState(_) => Self::conflict("state_changed", detail),
            OperatorError::Store(error) => error.into(),
        }
    }
}
