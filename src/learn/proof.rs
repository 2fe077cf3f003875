//! Proves a lookup with the gate's own code, and decides from that whether a lost request may be sent again.

use std::time::Duration;

use serde_json::json;

use super::{Study, dialects::WHO_AM_I, key::Alias};
use crate::{
    canary::{Canary, Collection, Write, field_name, first_id, leaves, with_wrong_credentials},
    config::{ConfigLoader, Override, PRESETS},
    ledger::LookupResult,
    once::Trial,
    template::escape_braces,
};

const SHORTEST_WAIT: Duration = Duration::from_secs(5);

pub struct Proof {
    /// How long a new record took to show.
    pub lag: Duration,
}

impl Study<'_> {
    /// `searched` is how long it took to find the first canaries. The error says why the lookup cannot be used.
    pub(super) async fn prove(&mut self, alias: Option<&Alias>, searched: Duration) -> Result<Proof, String> {
        let patience = (searched * 4).max(SHORTEST_WAIT).min(self.settle.max(SHORTEST_WAIT));
        self.limit_to_what_was_seen(alias);
        let (trial, lag) = self.find_new_canary(patience).await?;
        for made in self.made.iter().filter(|_| self.settings.has("lookup.get")) {
            if let Err(result) = self.trial(made.canary())?.look_up().await.found::<()>() {
                return Err(format!("{} misses a canary: {}", trial.describe_lookup(), cause_of(&result)));
            }
        }
        let when = if lag < Duration::from_millis(50) {
            "at once".into()
        } else {
            format!("after {:.1} s", lag.as_secs_f64())
        };
        let shown = self.settings.text("lookup.get").or(self.settings.text("lookup.newest.get")).unwrap_or_default();
        (self.report)("lookup", &format!("{shown} shows a new record {when}, and nothing for an unused one"));
        if let Some(alias) = alias.filter(|_| self.settings.has("lookup.get")) {
            self.try_odd_alias(alias, patience).await;
            self.try_long_alias(alias).await;
        }

        let doubt = match self.notices_wrong_token(&trial).await {
            _ if lag * 2 > self.settle => {
                Some("A record took nearly as long as `settle` to show. Raise that, and then write `resend`.")
            }
            false => Some(
                "With a wrong token the CMS hides records without an error. Add `sees_all`, a request that fails for such a token, and then write `resend`.",
            ),
            true => None,
        };
        let proven = "finding nothing was proved to mean that there is no record";
        self.settings.set("lookup.on_absent", if doubt.is_some() { "hold" } else { "resend" }, doubt.unwrap_or(proven));
        let finding = match (doubt, with_wrong_credentials(&self.sample.request, &[])) {
            (Some(doubt), _) => format!("not allowed. {doubt}"),
            (None, Some(_)) => "allowed, since a wrong token does not pass for \"absent\"".into(),
            (None, None) => "allowed; no credential was recognised in the sample, so no wrong one was tried".into(),
        };
        (self.report)("resend", &finding);
        Ok(Proof { lag })
    }

    /// Asks for the canary before it is made, so a cache that the buster does not get past would go on showing nothing.
    async fn find_new_canary(&mut self, patience: Duration) -> Result<(Trial, Duration), String> {
        let (mut cause, without_buster) = (String::new(), self.settings.clone());
        for buster in cache_busters() {
            buster.iter().for_each(|name| {
                self.settings.set("upstream.cache_buster", name.clone(), "the CMS's cache ignores other parameters")
            });
            let draft = self.sample.draft(self.made[0].record().as_ref()).filter(|_| self.made.len() > 2);
            let canary = draft.unwrap_or_else(|| self.sample.canary());
            let trial = self.prepared(&canary).await?;
            let before = trial.look_up().await;
            if before != LookupResult::Empty {
                cause = format!(
                    "for a record that was never made, {} says that {}",
                    trial.describe_lookup(),
                    cause_of(&before)
                );
                continue;
            }
            self.send(&trial, &canary).await?;
            match trial.wait_for_record(patience).await {
                (LookupResult::Found(_), lag) => return Ok((trial, lag)),
                (result, _) => {
                    let (lookup, finding) = (trial.describe_lookup(), cause_of(&result));
                    cause = format!(
                        "{lookup} misses a new record ({finding}), as it would behind a cache that ignores `upstream.cache_buster`"
                    );
                }
            }
        }
        self.settings = without_buster;
        Err(cause)
    }

    pub(super) async fn prepared(&self, canary: &Canary) -> Result<Trial, String> {
        let mut trial = self.trial(canary)?;
        trial.prepare().await;
        Ok(trial)
    }

    pub(super) async fn send(&self, trial: &Trial, canary: &Canary) -> Result<Write, String> {
        let write = self.site.create(canary, (&trial.outgoing()).into(), None).await?;
        match &write.answer {
            Some(answer) if write.success().is_none() => {
                Err(format!("the CMS refused a canary with {}", answer.status))
            }
            _ => Ok(write),
        }
    }

    /// Adds `sees_all` if that is what it takes.
    async fn notices_wrong_token(&mut self, proven: &Trial) -> bool {
        let Some(wrong) = with_wrong_credentials(&proven.request.request, &[]) else { return true };
        if proven.look_up_as(&wrong.head).await != LookupResult::Empty {
            return true;
        }
        let path = Collection::of(&wrong.head).path;
        let folders: Vec<_> = path.match_indices('/').map(|(at, _)| &path[..=at]).collect();
        for target in folders.iter().rev().flat_map(|folder| WHO_AM_I.map(|name| format!("{folder}{name}"))) {
            let json = async |head| self.site.read_as(head, &target).await.filter(|it| it.is_acknowledgement())?.json();
            let Some(own) = json(&proven.request.request.head).await else { continue };
            let is_name =
                |(path, _): &(_, String)| ["username", "email", "name", "login"].contains(&&*field_name(path).1);
            let Some((field, _)) = first_id(&own, "\0").or_else(|| leaves(&own).into_iter().find(is_name)) else {
                continue;
            };
            if json(&wrong.head).await.is_none_or(|other| other.fields(&field).iter().all(|it| !it.is_present())) {
                let sees_all = json!({ "get": escape_braces(&target), "field": field.to_string(), "matches": ".+" });
                self.settings.set("lookup.sees_all", sees_all, "the list alone would not notice a wrong token");
                return true;
            }
        }
        false
    }
}

/// The default, and then those that the presets' systems need.
fn cache_busters() -> Vec<Option<String>> {
    let buster_of = |preset: Option<&str>| {
        let mut overrides = vec![Override::new("learn", "upstream.url", "http://localhost".into())];
        overrides.extend(preset.map(|name| Override::new("learn", "preset", name.into())));
        ConfigLoader { overrides, ..ConfigLoader::default() }.load_text("learn", "").ok()?.upstream.cache_buster
    };
    let default = buster_of(None);
    let others =
        PRESETS.iter().filter(|preset| preset.yaml.contains("cache_buster")).map(|preset| buster_of(Some(preset.name)));
    [None].into_iter().chain(others.filter(|buster| buster.is_some() && *buster != default)).collect()
}

pub fn cause_of<T>(result: &LookupResult<T>) -> &str {
    match result {
        LookupResult::Found(_) => "it exists",
        LookupResult::Empty => "it shows nothing",
        LookupResult::Taken(why) | LookupResult::Unclear(why) | LookupResult::Unavailable(why) => why,
    }
}
