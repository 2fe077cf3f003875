//! Works out why a query missed a canary, and which setting would put that right.

use super::{Drill, Finding, queries::Created};
use crate::{
    canary::{SampleField, field_name, leaves, mentions, text_at},
    document::{FieldPath, Json},
    ledger::LookupResult,
    template::Source,
};

/// A shorter value may be in two fields by chance.
const DISTINCTIVE_LENGTH: usize = 4;

impl Drill {
    /// A route whose alias a request lacks may fall back to the content, and then shows no error.
    pub(super) fn misspelt_alias(&self) -> Option<Finding> {
        let (alias, fields) = (&self.plan.key.alias, &self.sample.fields);
        if alias.sources().any(|source| fields.iter().any(|field| field.source == *source)) {
            return None;
        }
        let names: Vec<_> = alias.sources().filter_map(|source| source.in_body()?.last_name()).collect();
        let is_meant = |field: &&SampleField| {
            field.path().last_name().is_some_and(|own| names.iter().any(|name| is_like(own, name)))
        };
        let meant = self.sample.aliases.iter().find(is_meant)?;
        let finding = Finding::failed(format!("the sample has no {alias}, so its key is not made of its alias"));
        Some(finding.advising(format!("set `alias` to \"{{{}}}\"", meant.source)))
    }
}

impl Created {
    /// The failure of a lookup that did not find this canary.
    pub fn missed<T>(&self, result: &LookupResult<T>, waited: &str) -> Finding {
        let lookup = self.trial.describe_lookup();
        let detail = match result {
            LookupResult::Taken(why) | LookupResult::Unclear(why) | LookupResult::Unavailable(why) => {
                format!("{lookup} does not give the record that was just made: {why}")
            }
            _ => {
                format!("{lookup} misses the record that was just made, for {waited}; a lost answer would duplicate it")
            }
        };
        let by_result = match result {
            LookupResult::Taken(why) if why.contains("without") => {
                Some("set `lookup.url` and `lookup.reply` to fields that the record has".into())
            }
            LookupResult::Taken(_) => self.failed_check().or_else(|| {
                Some(
                    "correct `lookup.verify`; if the list shows only a part of the record, add `lookup.details`".into(),
                )
            }),
            LookupResult::Unclear(why) if why.contains("`records`") => {
                Some("set `lookup.records` to where the list is in the lookup's answer".into())
            }
            LookupResult::Unclear(why) if why.contains("answered") => {
                Some("correct `lookup.get`, or give the sample credentials that may read".into())
            }
            LookupResult::Unclear(why) if why.contains("cache") => Some(CACHE.into()),
            LookupResult::Unclear(why) if why.contains("none matches") => {
                self.dropped_stamp().or_else(|| self.failed_check()).or(Some(IGNORED_FILTER.into()))
            }
            _ => None,
        };
        let advice =
            by_result.or_else(|| self.dropped_stamp()).or_else(|| self.changed_alias()).or_else(|| self.hidden_draft());
        let otherwise = || format!("correct `lookup.get`; if the CMS is slower than that, raise `settle`; or {CACHE}");
        Finding::failed(detail).advising(advice.unwrap_or_else(otherwise))
    }

    /// A `verify` whose value the request lacks is skipped, so a misspelt one compares nothing without a word.
    pub fn skipped_check(&self) -> Option<Finding> {
        let (spec, lookup) = self.trial.spec().zip(self.trial.request.plan.lookup.as_ref())?;
        let query = lookup.newest.as_ref().filter(|_| spec.newest.is_some()).unwrap_or(&lookup.query);
        let is_skipped =
            |field: &FieldPath| !field.is_plural() && !spec.verify.iter().any(|check| check.field == *field);
        let mut skipped = query.verify.iter().filter(|(field, it)| it.condition.is_none() && is_skipped(field));
        let misspelt = skipped.find_map(|(field, expect)| {
            let is_meant = |(path, _): &(FieldPath, String)| is_like(&path.to_string(), &field.to_string());
            let own = text_at(self.shown()?, field).map(|text| (field.clone(), text));
            let (meant, shown) = own.or_else(|| leaves(self.shown()?).into_iter().find(is_meant))?;
            let sent = SampleField::all_of(&self.write.canary.request).into_iter();
            let sent = sent.filter(|sent| is_distinctive(&sent.text)).find(|sent| sent.text == shown)?;
            let detail = format!("`verify` skips `{field}`, since the request has no {}", expect.value);
            Some(
                Finding::failed(detail)
                    .advising(format!("in `lookup.verify`, compare `{meant}` with {{{}}}", sent.source)),
            )
        });
        let compares_nothing = || {
            Finding::failed("`verify` compares nothing, since the request has none of its values")
                .advising("in `lookup.verify`, name values that the request has, such as {body.title}")
        };
        misspelt.or_else(|| spec.compares_nothing.then(compares_nothing))
    }

    /// The advice for a recheck that does not find this canary by `id`.
    pub fn other_id(&self, id: &str, setting: &str) -> String {
        let Some(address) = &self.address else { return "correct `recheck.get`, or the `id` that it is given".into() };
        match &address.id_field {
            Some(field) if address.id != id => {
                let own = field.last_name().unwrap_or_default();
                let (id, found) =
                    (format!("`id: \"{{response.{field}}}\"`"), format!("`lookup.id: \"{{found.{own}}}\"`"));
                let settings = if setting == "id" { format!("{id} and {found}") } else { found };
                format!("the CMS shows the record by its `{own}`, so `recheck` needs {settings}")
            }
            _ => format!("the record is at {}, so set `recheck.get` to that", address.pattern),
        }
    }

    fn shown(&self) -> Option<&Json> {
        self.address.as_ref().map(|address| &address.record.json).or(self.record.as_ref().map(|record| &record.json))
    }

    /// What the CMS has said about the canary. An answer that is only an id shows nothing.
    fn views(&self) -> impl Iterator<Item = &Json> {
        let records = self.address.iter().map(|address| &address.record).chain(&self.record);
        records.map(|record| &record.json).filter(|json| mentions(json, &self.write.canary.marker))
    }

    fn failed_check(&self) -> Option<String> {
        let spec = self.trial.spec()?;
        let named = [("match", &spec.matches), ("verify", &spec.verify)];
        let mut checks =
            named.into_iter().flat_map(|(setting, checks)| checks.iter().map(move |check| (setting, check)));
        self.views().next()?;
        let (setting, check) = checks.find(|(_, check)| !self.views().any(|json| check.passes(json)))?;
        let elsewhere = self.views().flat_map(leaves).find(|(_, text)| check.expects(text));
        Some(match elsewhere {
            Some((field, _)) => {
                format!("in `lookup.{setting}`, write `{field}` for `{}`: that field has the value", check.field)
            }
            None => format!(
                "the record's `{}` is not what was sent; in `lookup.{setting}`, correct its name, compare it with `html` or `text`, or take it out",
                check.field
            ),
        })
    }

    fn dropped_stamp(&self) -> Option<String> {
        let field = &self.trial.request.plan.stamp.as_ref()?.field;
        let mark = self.trial.request.stamp()?.to_lowercase();
        let key = self.trial.request.key().to_string();
        let is_kept = self.views().any(|json| mentions(json, &mark) || mentions(json, &key));
        let fact = if self.views().count() > 0 { "drops" } else { "may drop" };
        (!is_kept).then(|| format!("the CMS {fact} the stamp in `{field}`; set `stamp.field` to a field that it stores, or look up by the alias"))
    }

    fn changed_alias(&self) -> Option<String> {
        let request = &self.trial.request;
        let by_alias = request.plan.lookup.as_ref()?.query.get.sources().any(|source| *source == Source::Alias);
        let is_kept = self.views().flat_map(leaves).any(|(_, text)| text == request.identity.alias);
        (by_alias && !is_kept && self.views().count() > 0).then(|| CHANGED_ALIAS.into())
    }

    fn hidden_draft(&self) -> Option<String> {
        let is_draft = |(path, text): (_, String)| {
            let name = field_name(&path).1;
            text == "draft"
                || (name.contains("draft") && text == "true")
                || (name.contains("publish") && text == "false")
        };
        let sent = SampleField::all_of(&self.write.canary.request).into_iter().map(|field| (field.path(), field.text));
        (self.is_draft || sent.chain(self.views().flat_map(leaves)).any(is_draft)).then(|| {
            "the lookup hides drafts; add what shows them to `lookup.get`, such as status=any, status=draft or draft=true".into()
        })
    }
}

pub const IGNORED_FILTER: &str = "the CMS ignores the filter in `lookup.get`, so a record is lost from view once the list grows; write the filter as this CMS takes it";
pub const CHANGED_ALIAS: &str = "the CMS changes such an alias; set `lookup.stable_alias` to those that it keeps, and add `lookup.newest` for the rest";
const CACHE: &str = "if a cache answers, set `upstream.cache_buster` to a parameter that it does not ignore";

/// Whether one name is the other, or a slip of the fingers for it.
fn is_like(name: &str, other: &str) -> bool {
    strsim::osa_distance(name, other) <= 1
}

fn is_distinctive(text: &str) -> bool {
    text.len() >= DISTINCTIVE_LENGTH && text.parse::<f64>().is_err() && !["true", "false"].contains(&text)
}
