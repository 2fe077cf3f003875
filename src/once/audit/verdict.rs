//! The verdicts that a route's lookup or recheck is blind. They are in the store, so that every gate obeys them.

use serde::{Deserialize, Serialize};

use super::Subject;
use crate::{
    config::OncePlan,
    ledger::{Audited, Key, Timestamp},
    once::Engine,
    store::{MetadataStore, Result, StoreError},
    telemetry::metrics::{self, timed_store},
};

/// This is a stored format: add optional fields, and never change one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlindVerdict {
    pub route: String,
    pub query: Audited,
    /// The request that missed the resource, such as `GET /articles?alias=a`.
    pub request: String,
    pub key: Key,
    pub alias: String,
    pub since: Timestamp,
    /// A digest of the query's settings. The verdict does not apply to any others.
    settings: String,
}

/// The verdicts that are in force for a route.
pub async fn stored_verdicts(store: &dyn MetadataStore, plan: &OncePlan) -> Result<Vec<BlindVerdict>> {
    let mut verdicts = Vec::new();
    for query in Audited::ALL {
        let Some(settings) = plan.settings_digest(query) else { continue };
        let Some(text) = timed_store("get", store.meta(&name(plan, query))).await? else { continue };
        let verdict: BlindVerdict = serde_json::from_str(&text).map_err(|error| {
            StoreError::Damaged(format!("the audit's verdict on `{}` cannot be read: {error}", plan.name))
        })?;
        if verdict.settings == settings {
            verdicts.push(BlindVerdict { route: plan.name.clone(), ..verdict });
        }
    }
    Ok(verdicts)
}

impl Engine {
    /// The verdicts that are in force. This also brings the metric up to date, and logs a verdict that is new to this gate.
    pub async fn blind_verdicts(&self) -> Result<Vec<BlindVerdict>> {
        let mut all = Vec::new();
        for plan in self.config.load_full().once_plans() {
            let verdicts = self.verdicts_of(plan).await?;
            report(plan, verdicts.first());
            all.extend(verdicts);
        }
        Ok(all)
    }

    /// An operator vouches for the route's queries. Returns the verdicts that were in force.
    pub async fn clear_verdicts(&self, plan: &OncePlan) -> Result<Vec<BlindVerdict>> {
        // A verdict that cannot be read must be removable too.
        let cleared = self.verdicts_of(plan).await.unwrap_or_default();
        self.audits.forget_misses(plan);
        for query in Audited::ALL {
            timed_store("write", self.records.store.remove_meta(&name(plan, query))).await?;
        }
        report(plan, None);
        Ok(cleared)
    }

    pub(in crate::once) async fn verdicts_of(&self, plan: &OncePlan) -> Result<Vec<BlindVerdict>> {
        stored_verdicts(&*self.records.store, plan).await
    }

    pub(super) async fn store_verdict(&self, subject: &Subject, query: Audited) -> Result<()> {
        let plan = &subject.plan;
        let verdict = BlindVerdict {
            route: plan.name.clone(),
            query,
            request: subject.target(query).unwrap_or_default(),
            key: subject.key,
            alias: subject.metadata.alias.clone(),
            since: self.records.now(),
            settings: plan.settings_digest(query).unwrap_or_default().to_owned(),
        };
        let text = serde_json::json!(verdict).to_string();
        timed_store("write", self.records.store.set_meta(&name(plan, query), &text)).await?;
        report(plan, Some(&verdict));
        Ok(())
    }
}

fn name(plan: &OncePlan, query: Audited) -> String {
    format!("blind:{}:{}", query.name(), plan.key_name)
}

fn report(plan: &OncePlan, verdict: Option<&BlindVerdict>) {
    let (route, gauge) = (&plan.name, metrics::LOOKUP_BLIND.with_label_values(&[&plan.name]));
    match (verdict, gauge.get() == 1) {
        (Some(BlindVerdict { query, request, key, alias, .. }), false) => tracing::error!(
            route,
            request,
            %key,
            alias,
            "the route's {} is blind: it missed a record that the CMS had created, so no key is resent or freed; \
             correct it, or run `oncegate audit clear {route}`",
            query.name()
        ),
        (None, true) => tracing::info!(route, "the route no longer counts as blind"),
        _ => {}
    }
    gauge.set(verdict.is_some().into());
}
