//! `oncegate learn`: works out a route by experiment.
//!
//! Plain GETs suggest a lookup. It is kept only if the gate's own code, with the file as it will be printed, then finds
//! a new canary by it.

mod dialects;
mod filter;
mod key;
mod limits;
mod lookup;
mod newest;
mod probe;
mod proof;
mod recheck;
mod refusals;
mod settings;

use std::sync::Arc;

use settings::Settings;

use crate::{
    canary::{Address, Canary, Record, Sample, SampleField, Secrets, Site, Write},
    config::{Config, ConfigError, ConfigLoader, Override, PRESETS},
    document::{Json, XmlRpc},
    ledger::LookupResult,
    once::Trial,
    request::{Content, Request},
    upstream::Answer,
};

const MOST_WRITES: usize = 16;

/// The CMS, as the flags give it.
pub struct Target {
    pub url: String,
    pub settle: Option<String>,
    pub ca_file: Option<String>,
}

pub struct Learner {
    pub sample: Sample,
    pub site: Arc<Site>,
    target: Target,
    settle: std::time::Duration,
}

/// Takes a subject, and what has been found out about it.
type Report<'a> = &'a dyn Fn(&str, &str);

/// A canary that the CMS has made.
struct Made {
    write: Write,
    answer: Answer,
    address: Option<Address>,
}

/// One run's canaries, and the settings so far.
struct Study<'a> {
    sample: &'a Sample,
    site: &'a Arc<Site>,
    settle: std::time::Duration,
    report: Report<'a>,
    /// Two copies of the sample, and then a draft if it is not one.
    made: Vec<Made>,
    status: Option<SampleField>,
    /// A canary that is never sent.
    unused: Canary,
    settings: Settings,
}

impl Target {
    pub fn load(&self, preset: Option<&str>) -> Result<Config, ConfigError> {
        let preset = ("--preset", "preset", preset.map(str::to_owned));
        let given = self.flags().into_iter().chain([preset]);
        let overrides = given.filter_map(|(flag, setting, value)| Some(Override::new(flag, setting, value?))).collect();
        ConfigLoader { overrides, ..ConfigLoader::default() }.read()?.load()
    }

    fn flags(&self) -> [(&'static str, &'static str, Option<String>); 3] {
        [
            ("--upstream", "upstream.url", Some(self.url.clone())),
            ("--settle", "upstream.settle", self.settle.clone()),
            ("--ca-file", "upstream.ca_file", self.ca_file.clone()),
        ]
    }
}

impl Learner {
    /// The error says what is wrong with the sample. Nothing has been sent.
    pub fn new(target: Target, config: &Config, request: Request) -> Result<Self, String> {
        if XmlRpc::has_root(&request.decoded, "methodCall") {
            return Err(
                "it is XML-RPC, whose reads cannot be guessed; for WordPress there is --preset wordpress".into()
            );
        }
        if matches!(&request.content, Content::Json(json) if json.is_list() && json.items().len() > 1) {
            return Err("it is a list of records; give a request that creates one".into());
        }
        let sample = Sample::new(request, "learn", Vec::new())?;
        let site = Site::new(&config.upstream, &sample, Secrets::of(&sample.request, &[]), MOST_WRITES);
        Ok(Self { sample, site, target, settle: config.upstream.settle.0 })
    }

    /// Returns the text of the configuration.
    pub async fn learn(&mut self, report: Report<'_>) -> Result<String, String> {
        self.site.check_is_collection().await?;
        let mut made = Vec::new();
        while made.len() < 2 {
            match create(&self.site, &self.sample.canary()).await? {
                Ok(canary) => made.push(canary),
                Err(refusal)
                    if made.is_empty() && matches!(refusal.status, 400 | 422) && self.sample.keep_weakest_alias() => {}
                Err(refusal) => {
                    let remedy = if made.is_empty() {
                        "give a request that works"
                    } else {
                        "take out any other field that must be unique"
                    };
                    return Err(format!(
                        "the CMS refuses a copy of the sample; {remedy}. It answered {}",
                        self.site.quote(&refusal)
                    ));
                }
            }
        }
        if let Some(draft) = self.sample.draft(made[0].record().as_ref()) {
            made.extend(create(&self.site, &draft).await?.ok());
        }
        let drafts = if made.len() > 2 { ", and a draft" } else { "" };
        report("create", &format!("the CMS answers {}; made two records{drafts}", made[0].answer.status));

        let (sample, site, settle) = (&self.sample, &self.site, self.settle);
        let status = status_field(sample, &made);
        let mut study = Study {
            sample,
            site,
            settle,
            report,
            made,
            status,
            unused: sample.canary(),
            settings: Settings::default(),
        };
        study.describe_target(&self.target).await;
        let alias = study.learn_key().await;
        study.learn_answer();
        let proof = study.learn_lookup(alias.as_ref()).await;
        study.learn_recheck().await;
        study.learn_refusals(alias.as_ref(), proof).await;
        study.config().map(|_| study.settings.to_yaml())
    }
}

/// The field by which the sample, or its draft, says whether the record is published.
fn status_field(sample: &Sample, made: &[Made]) -> Option<SampleField> {
    let last = made.last().map(|made| SampleField::all_of(&made.canary().request)).unwrap_or_default();
    let depth = sample.home().steps().len();
    let mut fields = sample.fields.iter().cloned().chain(last);
    fields.find(|field| field.is_status() && field.container().steps().len() <= depth + 1)
}

/// The inner error is the CMS's refusal.
async fn create(site: &Arc<Site>, canary: &Canary) -> Result<Result<Made, Answer>, String> {
    let write = site.create(canary, (&canary.request).into(), None).await?;
    let answer = write.answer.as_ref().ok_or("the CMS gave no answer")?.copy();
    if write.success().is_none() {
        return Ok(Err(answer));
    }
    Ok(Ok(Made { address: site.address_of(&write).await, write, answer }))
}

impl Made {
    fn canary(&self) -> &Canary {
        &self.write.canary
    }

    /// The fullest view of the record that the CMS has given.
    fn record(&self) -> Option<Record> {
        let views = self.address.iter().map(|address| address.record.clone()).chain(self.write.record());
        views.max_by_key(|record| record.json.bytes().len())
    }

    fn json(&self) -> Option<Json> {
        self.answer.json()
    }
}

impl Study<'_> {
    async fn describe_target(&mut self, target: &Target) {
        self.settings
            .heading
            .push("Written by `oncegate learn`. Prove it with `oncegate drill`, and again after each change.".into());
        let settle = ("", "upstream.settle", Some(target.settle.clone().unwrap_or_else(|| "60s".into())));
        for (_, setting, value) in target.flags().into_iter().chain([settle]) {
            let comment = if setting == "upstream.settle" {
                "the longest that the CMS can go on working on a request"
            } else {
                ""
            };
            value.into_iter().for_each(|value| self.settings.set(setting, value, comment));
        }
        for preset in PRESETS {
            if let Ok(config) = target.load(Some(preset.name))
                && self.is_found_by(&config.into()).await
            {
                let advice =
                    format!("this looks like {0}; if it is, --preset {0} covers more than this route", preset.name);
                (self.report)("preset", &advice);
                return self.settings.heading.push(format!(
                    "This CMS looks like {0}. If it is, `preset: {0}` covers more kinds of write.",
                    preset.name
                ));
            }
        }
    }

    async fn is_found_by(&self, config: &Arc<Config>) -> bool {
        let Ok(trial) = Trial::new(config, &self.site.upstream, self.made[0].canary().request.clone()) else {
            return false;
        };
        match trial.spec() {
            Some(_) => matches!(trial.look_up().await, LookupResult::Found(_)),
            None => matches!(trial.highest_id().await, LookupResult::Found(id) if !id.is_empty()),
        }
    }

    fn config(&self) -> Result<Arc<Config>, String> {
        let loaded = ConfigLoader::default().load_text("the learnt configuration", &self.settings.to_yaml());
        loaded.map(Arc::new).map_err(|error| self.site.secrets.hide(&error.to_string()))
    }

    fn trial(&self, canary: &Canary) -> Result<Trial, String> {
        Trial::new(&self.config()?, &self.site.upstream, canary.request.clone())
    }
}
