//! An operator's three actions on a key. Each writes an audit line, whether it succeeds or is refused.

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
    /// What the key's sender is to be given: an http or https URL, or a path.
    pub url: String,
    /// The record's id in the CMS, which `recheck` needs.
    pub id: Option<ResourceId>,
    /// Refuse unless the key is still in this state.
    pub if_state: Option<StateName>,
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
}

impl Admin {
    pub async fn reconcile(&self, key: Key, Reconcile { headers }: Reconcile) -> Result<KeyDetail> {
        let (engine, credentials) = (self.engine.clone(), lookup_credentials(headers)?);
        self.audited("reconcile", key, async move { engine.reconcile(key, credentials.as_ref()).await }).await
    }

    pub async fn adopt(&self, key: Key, Adopt { url, id, if_state }: Adopt) -> Result<KeyDetail> {
        let (url, id) = (validate_url(&url)?.to_owned(), id.map(validate_id).transpose()?);
        let engine = self.engine.clone();
        self.audited("adopt", key, async move { engine.adopt(key, &url, id.as_deref(), if_state).await }).await
    }

    pub async fn release(&self, key: Key, Release { if_state }: Release) -> Result<Released> {
        let engine = self.engine.clone();
        let was = self.audited("release", key, async move { engine.release(key, if_state).await }).await?;
        Ok(Released { key: key.to_string(), state: "free".into(), was })
    }

    /// Runs `change`, and logs the record that it returns. After a release, that line is the only trace of the record.
    async fn audited(
        &self,
        action: &'static str,
        key: Key,
        change: impl Future<Output = std::result::Result<KeyRecord, OperatorError>> + Send + 'static,
    ) -> Result<KeyDetail> {
        let config = self.config.load_full();
        self.run_to_completion(async move {
            let record = change.await.map_err(ApiError::from).inspect_err(|error| {
                tracing::info!(target: "audit", action, %key, result = error.code, "audit");
            })?;
            let detail = KeyDetail::new(key, &record, &config);
            let summary = &detail.summary;
            let (was, state) = if action == "release" {
                (Some(summary.state.as_str()), "free")
            } else {
                (None, summary.state.as_str())
            };
            tracing::info!(
                target: "audit",
                action,
                %key,
                result = "ok",
                route = summary.route,
                namespace = summary.namespace,
                alias = summary.alias,
                was,
                state,
                url = summary.url,
                id = summary.id,
                reason = summary.reason,
                created_at = summary.created_at,
                "audit"
            );
            Ok(detail)
        })
        .await
    }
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

fn lookup_credentials(given: BTreeMap<String, String>) -> Result<Option<Head>> {
    let header = |(name, value): (String, String)| {
        let parsed = name.trim().parse::<HeaderName>().ok().zip(value.trim().parse::<HeaderValue>().ok());
        // The message quotes neither name nor value, because a typing mistake can put the secret in either.
        parsed.ok_or_else(|| ApiError::invalid("A header's name or value holds a character that HTTP does not allow."))
    };
    let mut headers = given.into_iter().map(header).collect::<Result<HeaderMap>>()?;
    strip_hop_by_hop(&mut headers);
    Ok((!headers.is_empty()).then(|| Head::new(Method::GET, b"/", headers)))
}

impl From<OperatorError> for ApiError {
    fn from(error: OperatorError) -> Self {
        let text = error.to_string();
        let (first, rest) = text.split_at_checked(1).unwrap_or(("", &text));
        let detail = format!("{}{rest}.", first.to_uppercase());
        match error {
            OperatorError::NoSuchKey => Self::not_found(detail),
            OperatorError::InFlight => Self::conflict("in_flight", detail),
            OperatorError::NoLookup => Self::conflict("no_lookup", detail),
            OperatorError::OtherState(_) => Self::conflict("state_changed", detail),
            OperatorError::Store(error) => error.into(),
        }
    }
}
