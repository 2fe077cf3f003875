//! `oncegate drill`: proves a configuration on the real CMS.
//!
//! The route's queries are tried first, on canaries that go straight to the CMS. Then a real gate gets its requests
//! through a hop that loses them or their answers. Both are judged by the CMS's true answers, which the site logs.

mod advice;
mod gate;
mod hop;
mod queries;
mod scenes;
mod shape;

use std::{sync::Arc, time::Duration};

pub use gate::{GATE_COMMAND, OMITTED_SETTINGS, serve_order};
use serde::Serialize;

use crate::{
    canary::{Canary, Sample, SampleField, Secrets, Site},
    config::{Config, ConfigSource, OncePlan},
    once::Trial,
    request::Request,
    template::{Source, Values},
    upstream::Upstream,
};

pub const MOST_WRITES: usize = 24;

pub struct Drill {
    source: ConfigSource,
    config: Arc<Config>,
    pub plan: Arc<OncePlan>,
    pub sample: Sample,
    pub site: Arc<Site>,
    /// The longest that a record has taken to show in the lookup.
    pub lag: Option<Duration>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub scene: &'static str,
    pub result: Grade,
    pub detail: String,
    /// What to change in the configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Passed,
    /// Nothing is duplicated or lost, but a client may be left without its result.
    Warning,
    Failed,
    Skipped,
}

/// A verdict that has yet to be given its scene's name.
#[derive(Debug)]
struct Finding(Grade, String, Option<String>);

/// The error is a failure, or the reason why the scene could not be played.
type Played = Result<Finding, Finding>;

pub type Report<'a> = &'a mut dyn FnMut(Verdict);

impl Drill {
    /// The error says what is wrong with the sample. Nothing has been sent.
    pub fn new(source: ConfigSource, config: Config, request: Request) -> Result<Self, String> {
        let config = Arc::new(config);
        let unguarded = |cause| format!("the gate would not guard it: {cause}. `oncegate explain` says more");
        let upstream = Arc::new(Upstream::new(&config.upstream));
        let guarded = Trial::new(&config, &upstream, request.clone()).map_err(unguarded)?.request;
        let values = (&request, &guarded.captures);
        let is_in_request = |source: &&Source| !matches!(source, Source::Host | Source::BasicUser | Source::Claim(_));
        let field = |source: &Source| {
            let text = values.get(source).pop()?.text().filter(|text| !text.is_empty())?.to_owned();
            Some(SampleField { source: source.clone(), text })
        };
        // The canaries' own code gives each a new `Idempotency-Key` and file name.
        let is_varied =
            |it: &SampleField| it.source == Source::FileName || it.source.to_string() == "header.idempotency-key";
        let aliases = guarded.plan.key.alias.sources().filter(is_in_request).filter_map(field);
        let sample = Sample::new(request.clone(), "drill", aliases.filter(|it| !is_varied(it)).collect())?;
        let secrets = Secrets::of(&request, &guarded.plan.key.credentials);
        let site = Site::new(&config.upstream, &sample, secrets, MOST_WRITES);
        Ok(Self { source, config, plan: guarded.plan, sample, site, lag: None })
    }

    pub fn upstream(&self) -> String {
        self.config.upstream.url.to_string()
    }

    pub async fn run(&mut self, report: Report<'_>) {
        let mut has_failed = false;
        let mut tell = |scene, played: Played| {
            let Finding(result, detail, advice) = played.unwrap_or_else(|finding| finding);
            has_failed |= result == Grade::Failed;
            report(Verdict { scene, result, detail, advice });
            !has_failed
        };
        // With a query that is known to be wrong, a fault would only make duplicates.
        if self.try_queries(&mut tell).await {
            self.play_scenes(&mut tell).await;
        } else {
            tell("faults", Err(Finding::skipped("they are played once the above is put right")));
        }
    }

    fn trial(&self, canary: &Canary) -> Result<Trial, Finding> {
        Trial::new(&self.config, &self.site.upstream, canary.request.clone())
            .map_err(|cause| Finding::warning(format!("the gate would not guard such a request: {cause}")))
    }

    /// How long a record may take to show before it counts as missed, once another has shown.
    fn patience(&self) -> Duration {
        self.lag.map_or(self.plan.policy.settle, |lag| (lag * 4).max(Duration::from_secs(2)))
    }
}

/// Reports a scene, and says whether nothing has failed so far.
type Tell<'a> = &'a mut dyn FnMut(&'static str, Played) -> bool;

impl Finding {
    fn passed(detail: impl Into<String>) -> Self {
        Self(Grade::Passed, detail.into(), None)
    }

    fn warning(detail: impl Into<String>) -> Self {
        Self(Grade::Warning, detail.into(), None)
    }

    fn failed(detail: impl Into<String>) -> Self {
        Self(Grade::Failed, detail.into(), None)
    }

    fn skipped(detail: impl Into<String>) -> Self {
        Self(Grade::Skipped, detail.into(), None)
    }

    fn advising(self, advice: impl Into<String>) -> Self {
        Self(self.0, self.1, Some(advice.into()))
    }
}
