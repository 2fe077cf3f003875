//! Limits the requests for which an empty lookup counts to those that are like the canaries.

use std::time::Duration;

use serde_json::json;

use super::{Study, key::Alias};
use crate::{
    canary::{Canary, text_at},
    ledger::LookupResult,
    once::Trial,
    template::Source,
};

const LONG_ALIAS_WORDS: usize = 20;

impl Study<'_> {
    pub(super) fn limit_to_what_was_seen(&mut self, alias: Option<&Alias>) {
        // A list may show only the default locale or site. One that is in the query is passed on to the lookup.
        let may_hide = |name: String| !name.starts_with("parent");
        let in_body = self.namespace_fields().filter(|it| matches!(it.source, Source::Body(_)) && may_hide(it.name()));
        let condition = |source: &Source| {
            let texts = self.made.iter().map(|made| made.canary().text(source).unwrap_or_else(|| "none".into()));
            let mut seen: Vec<_> = texts.map(|text| regex::escape(text.trim())).collect();
            seen.dedup();
            json!({ "value": format!("{{{source}|'none'}}"), "matches": seen.join("|") })
        };
        let conditions: Vec<_> = self.status.iter().chain(in_body).map(|field| condition(&field.source)).collect();
        if !conditions.is_empty() {
            self.settings.set("lookup.shown_if", conditions, "what was tried; add a value once `drill` passes with it");
        }

        let sent = alias.and_then(|alias| self.made[0].canary().text(&alias.source));
        let Some(sent) = sent.filter(|_| self.settings.has("lookup.get")) else { return };
        let marks: String = "./@_".chars().filter(|mark| sent.contains(*mark)).collect();
        let slash = |has_one: bool| if has_one { "/" } else { "" };
        let (start, end) = (slash(sent.starts_with('/')), slash(sent.ends_with('/')));
        let stable = format!("{start}[a-z0-9]+([{marks}-][a-z0-9]+)*{end}").replace("[-]", "-");
        self.settings.set("lookup.stable_alias", stable, "the CMS may rewrite any other alias");
    }

    /// If the CMS keeps an alias with capitals, a space and an accent, more aliases count as stable.
    pub(super) async fn try_odd_alias(&mut self, alias: &Alias, patience: Duration) {
        let Some(canary) = self.sample.with_odd_alias(&alias.source) else { return };
        let narrow = self.settings.clone();
        self.settings.set("lookup.stable_alias", r"[\w./@]+([ -][\w./@]+)*", "the CMS was seen to keep such aliases");
        let (is_kept, finding) = match self.stored_alias(alias, &canary).await {
            None => (false, "refuses"),
            Some((_, Some(stored))) if Some(&stored) != canary.text(&alias.source).as_ref() => (false, "rewrites"),
            Some((trial, _)) => match trial.wait_for_record(patience).await.0 {
                LookupResult::Found(_) => (true, "keeps"),
                _ => (false, "does not find"),
            },
        };
        (self.report)("alias", &format!("the CMS {finding} one with capitals, a space and an accent"));
        if !is_kept {
            self.settings = narrow;
        }
    }

    /// A CMS may cut an alias off. One that refuses a long alias does not, so that length is safe too.
    pub(super) async fn try_long_alias(&mut self, alias: &Alias) {
        let Some(canary) = self.sample.with_alias_ending(&alias.source, &"-long".repeat(LONG_ALIAS_WORDS)) else {
            return;
        };
        let (sent, usual) = (canary.text(&alias.source).unwrap_or_default(), self.made[0].canary().text(&alias.source));
        let longest = match self.stored_alias(alias, &canary).await {
            None => sent.len(),
            Some((trial, _)) if matches!(trial.look_up().await, LookupResult::Found(_)) => sent.len(),
            Some((_, stored)) => {
                let kept =
                    stored.iter().flat_map(|it| it.chars()).zip(sent.chars()).take_while(|(own, other)| own == other);
                kept.count().max(usual.map_or(0, |it| it.len()))
            }
        };
        let condition = json!([{ "value": "{alias}", "matches": format!(".{{{},}}", longest + 1) }]);
        self.settings.set("lookup.unstable_if", condition, "the CMS may cut a longer one off");
    }

    /// `None` if the CMS refuses `canary`. The alias is `None` if it does not show the record.
    async fn stored_alias(&self, alias: &Alias, canary: &Canary) -> Option<(Trial, Option<String>)> {
        let trial = self.prepared(canary).await.ok()?;
        let write = self.send(&trial, canary).await.ok()?;
        let record = self.site.address_of(&write).await.map(|address| address.record).or(write.record());
        Some((trial, record.zip(alias.field.as_ref()).and_then(|(record, field)| text_at(&record.json, field))))
    }
}
