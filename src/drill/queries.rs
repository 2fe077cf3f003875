//! The first scenes: the route's lookup and recheck must find a canary that is known to exist, and nothing else.

use std::time::Duration;

use super::{Drill, Finding, Grade, Played, Tell, advice::IGNORED_FILTER};
use crate::{
    canary::{Address, Canary, Record, Write, mentions, scrambled, with_wrong_credentials},
    ledger::{AbsentFor, LookupResult, ResourceRef, SendOutcome},
    once::Trial,
};

/// A record that shows later than `settle` is still waited for this long, to tell a slow CMS from a blind lookup.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);

/// A canary that the CMS has made, and all that is known of it.
pub struct Created {
    pub trial: Trial,
    pub write: Write,
    /// The record in the true answer.
    pub record: Option<Record>,
    pub address: Option<Address>,
    pub is_draft: bool,
    /// The ids that the route reads from the true answer and from its lookup.
    answer_id: Option<String>,
    found_id: Option<String>,
}

impl Drill {
    /// Says whether nothing has failed.
    pub(super) async fn try_queries(&mut self, tell: Tell<'_>) -> bool {
        if let Some(finding) = self.misspelt_alias() {
            return tell("alias", Err(finding));
        }
        let mut created = match self.create_first().await {
            Ok(created) => created,
            Err(finding) => return tell("create", Err(Finding(Grade::Failed, finding.1, finding.2))),
        };
        let id = created.answer_id.as_ref().map_or("no id that the route reads".into(), |id| format!("the id {id}"));
        let status = created.write.answer.as_ref().map_or(0, |answer| answer.status);
        tell("create", Ok(Finding::passed(format!("the CMS answers {status}, with {id}"))));

        if tell("lookup", self.find(&mut created).await) && created.found_id.is_some() {
            tell("unused alias", self.find_nothing().await);
        }
        if !tell("recheck", self.recheck(&mut created).await) {
            return false;
        }
        tell("draft", self.find_draft(&created).await);
        tell("wrong token", self.ask_with_wrong_token(&created).await)
    }

    async fn create_first(&mut self) -> Result<Created, Finding> {
        self.site.check_is_collection().await.map_err(Finding::failed)?;
        loop {
            let canary = self.sample.canary();
            let result = self.create(&canary).await;
            let is_refused = self
                .site
                .writes_of(&canary)
                .iter()
                .any(|it| it.answer.as_ref().is_some_and(|it| matches!(it.status, 400 | 422)));
            if !is_refused || !self.sample.keep_weakest_alias() {
                return result;
            }
        }
    }

    async fn create(&self, canary: &Canary) -> Result<Created, Finding> {
        let mut trial = self.trial(canary)?;
        trial.prepare().await;
        let write = self.site.create(canary, (&trial.outgoing()).into(), trial.recheck_pattern()).await;
        let write = write.map_err(Finding::failed)?;
        let Some(answer) = write.success() else {
            let quote = write.answer.as_ref().map(|answer| self.site.quote(answer)).unwrap_or_default();
            let stamp = if trial.request.stamped().is_some() { ", and a `stamp.field` that the CMS takes" } else { "" };
            return Err(Finding::skipped(format!("the CMS refuses it: {quote}"))
                .advising(format!("give a request that works, with valid credentials{stamp}")));
        };
        let answer_id = match trial.classify(answer) {
            SendOutcome::Created(resource) => resource.id,
            SendOutcome::NotApplied(cause) | SendOutcome::Unknown(cause) | SendOutcome::Acknowledged(cause) => {
                return Err(Finding::failed(format!("the gate does not take the CMS's success for one: {cause}"))
                    .advising(format!(
                        "fit `created`, `url` and `confirm` to this answer: {}",
                        self.site.quote(answer)
                    )));
            }
        };
        Ok(Created { record: write.record(), trial, write, address: None, is_draft: false, answer_id, found_id: None })
    }

    async fn find(&mut self, created: &mut Created) -> Played {
        let settle = self.plan.policy.settle;
        let Some(spec) = created.trial.spec() else {
            let cause = if self.plan.lookup.is_some() {
                "the lookup needs a value that this request does not give"
            } else {
                "the route has no lookup"
            };
            return Ok(Finding::warning(format!("{cause}, so a lost answer waits for an operator"))
                .advising("add a `lookup`, as the manual's page \"Any other CMS\" shows"));
        };
        let patience = if self.lag.is_some() { self.patience() } else { settle.max(SHORTEST_WAIT) };
        let (result, lag) = created.trial.wait_for_record(patience).await;
        created.address = self.site.address_of(&created.write).await;
        let LookupResult::Found(ResourceRef { id, .. }) = result else {
            let is_hidden = matches!(&result, LookupResult::Unclear(why) if why.contains("these credentials"));
            if (result == LookupResult::Empty && !spec.conclusive) || is_hidden {
                let why = if is_hidden {
                    "these credentials do not see every record"
                } else {
                    spec.doubt.as_deref().unwrap_or("the request does not fit `shown_if`, or sets the list's order")
                };
                return Ok(Finding::warning(format!(
                    "it misses the record and knows that it may, so it would hold: {why}"
                )));
            }
            return Err(created.missed(&result, &seconds(lag)));
        };
        self.lag = self.lag.max(Some(lag));
        created.found_id = Some(id.unwrap_or_default());
        if lag > settle {
            return Err(Finding::failed(format!(
                "the record took {} to show, which is longer than `settle`",
                seconds(lag)
            ))
            .advising("raise `settle` well above that"));
        }
        let when = if lag < Duration::from_millis(50) { "at once".into() } else { format!("after {}", seconds(lag)) };
        created.skipped_check().map_or_else(|| Ok(Finding::passed(format!("it shows the record {when}"))), Err)
    }

    async fn find_nothing(&self) -> Played {
        let mut trial = self.trial(&self.sample.canary())?;
        trial.prepare().await;
        let (result, lookup) = (trial.look_up().await, trial.describe_lookup());
        let (detail, advice) = match &result {
            LookupResult::Empty => {
                return Ok(Finding::passed("the lookup shows nothing for a record that was never made"));
            }
            LookupResult::Found(_) | LookupResult::Taken(_) => (
                format!("{lookup} gives another record for one that was never made"),
                format!("set `lookup.match` to the alias's field; and {IGNORED_FILTER}"),
            ),
            LookupResult::Unclear(why) if why.contains("none matches") => {
                (format!("{lookup} shows other records for one that was never made"), IGNORED_FILTER.into())
            }
            LookupResult::Unclear(why) | LookupResult::Unavailable(why) => {
                let held = Finding::warning(format!("a request that never arrived would be held: {why}"));
                return Ok(match why.strip_prefix("the lookup was answered ").filter(|status| *status == "404") {
                    Some(status) => held.advising(format!("set `lookup.absent_status: [{status}]`")),
                    None => held,
                });
            }
        };
        Err(Finding::failed(detail).advising(advice))
    }

    async fn recheck(&self, created: &mut Created) -> Played {
        if self.plan.recheck.is_none() {
            return Err(Finding::skipped("the route has none"));
        }
        if created.address.is_none() {
            created.address = self.site.address_of(&created.write).await;
        }
        let found_id = created.found_id.as_ref().filter(|id| !id.is_empty());
        for (id, setting) in [(created.answer_id.as_ref(), "id"), (found_id, "lookup.id")] {
            let Some(id) = id else { continue };
            let target = created.trial.recheck_target(id).unwrap_or_else(|| "the recheck".into());
            let flaw = match self.wait_for_recheck(created, id).await {
                LookupResult::Found(_) if !self.shows_another_record(created, &target).await => continue,
                LookupResult::Found(_) => "shows another record".into(),
                LookupResult::Empty => "calls the record deleted, so a retry would make it again".into(),
                LookupResult::Unclear(why) if why.contains("these credentials") => return Ok(Finding::warning(why)),
                LookupResult::Taken(why) | LookupResult::Unclear(why) | LookupResult::Unavailable(why) => {
                    format!("does not show the record: {why}")
                }
            };
            return Err(Finding::failed(format!("{target} {flaw}")).advising(created.other_id(id, setting)));
        }
        if let Some(id) = created.answer_id.as_ref().or(found_id) {
            let unused = if id.parse::<u64>().is_ok() { i32::MAX.to_string() } else { scrambled(id) };
            if let LookupResult::Found(_) = created.trial.recheck_as(&created.write.canary.request.head, &unused).await
            {
                return Err(Finding::failed(
                    "it also shows a record for an id that none has, so it would never notice a deletion",
                )
                .advising(created.other_id(id, "id")));
            }
        }
        Ok(match created.answer_id.as_ref().or(found_id) {
            Some(_) => Finding::passed("it shows the record by its id"),
            None => Finding::warning("the route reads no id from the answer, so a deletion would go unnoticed")
                .advising(created.other_id("", "id")),
        })
    }

    /// A gate lets `recheck.after` pass before it believes that a new record is gone.
    async fn wait_for_recheck(&self, created: &Created, id: &str) -> LookupResult<ResourceRef> {
        let head = &created.write.canary.request.head;
        let result = created.trial.recheck_as(head, id).await;
        if result != LookupResult::Empty || created.address.is_some() {
            return result;
        }
        tokio::time::sleep(self.plan.policy.recheck_after.unwrap_or_default().min(self.patience())).await;
        created.trial.recheck_as(head, id).await
    }

    async fn shows_another_record(&self, created: &Created, target: &str) -> bool {
        let (Some(own), true) = (&created.address, target.starts_with('/')) else { return false };
        let shown =
            self.site.read(target).await.and_then(|answer| Record::of(&answer.json()?, &created.write.canary.marker));
        let is_other = |(field, id)| own.record.ids().iter().any(|(own, own_id)| *own == field && *own_id != id);
        shown.is_some_and(|it| !mentions(&it.json, &created.write.canary.marker) && it.ids().into_iter().any(is_other))
    }

    async fn find_draft(&mut self, published: &Created) -> Played {
        if self.plan.lookup.is_none() && self.plan.recheck.is_none() {
            return Err(Finding::skipped("the route has no query that could hide one"));
        }
        let record = published.record.as_ref().into_iter().chain(published.address.as_ref().map(|it| &it.record));
        let draft = self.sample.draft(record.max_by_key(|record| record.json.bytes().len()));
        let draft = draft.ok_or_else(|| {
            Finding::skipped("the sample is a draft, or shows no way to make one; only its own status was tried")
        })?;
        let created = self.create(&draft).await.map_err(|Finding(grade, detail, advice)| {
            Finding(grade, detail, advice.filter(|_| grade != Grade::Skipped))
        });
        let mut created = Created { is_draft: true, ..created? };
        let found = self.find(&mut created).await?;
        match self.recheck(&mut created).await {
            Err(Finding(grade @ Grade::Failed, detail, _)) => {
                Err(Finding(grade, detail, None)
                    .advising("the recheck hides drafts; add what shows them to `recheck.get`"))
            }
            _ if found.0 == Grade::Passed => Ok(Finding::passed("the route's queries show a draft too")),
            _ => Ok(found),
        }
    }

    /// A token may run out between a lost answer and its retry.
    async fn ask_with_wrong_token(&self, created: &Created) -> Played {
        let wrong = created.write.canary.edited(|request| with_wrong_credentials(request, &self.plan.key.credentials));
        let wrong = wrong.ok_or_else(|| Finding::skipped("the sample has no credentials"))?;
        let wrong = self.trial(&wrong)?;
        let head = &wrong.request.request.head;
        let mut is_absent = created.found_id.is_some() && created.trial.look_up_as(head).await == LookupResult::Empty;
        if let Some(id) = created.answer_id.as_ref().filter(|_| self.plan.recheck.is_some()) {
            is_absent |= created.trial.recheck_as(head, id).await == LookupResult::Empty;
        }
        if !is_absent {
            return Ok(Finding::passed("no query takes its refusal for \"absent\""));
        }
        let detail = "the CMS hides the record from it without an error, which reads as \"absent\"";
        let advice = "add `lookup.sees_all` with a request that fails for a wrong token";
        if self.plan.policy.absent_for == AbsentFor::AnyCaller {
            return Err(Finding::failed(detail).advising(format!("take out `absent_for: any_caller`, or {advice}")));
        }
        Ok(Finding::warning(format!("{detail} if the sender's own token runs out")).advising(advice))
    }
}

pub fn seconds(duration: Duration) -> String {
    format!("{:.1} s", duration.as_secs_f64())
}
