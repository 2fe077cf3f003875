//! The scenes with a real gate. Each sends one canary as a client that only retries, and counts the true answers.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use http::HeaderValue;
use tempfile::TempDir;

use super::{
    Drill, Finding, Grade, Played, Tell,
    advice::CHANGED_ALIAS,
    gate::Gate,
    hop::{Fault, Hop},
    queries::seconds,
    shape,
};
use crate::{
    canary::{Canary, Write, leaves, with_wrong_credentials},
    upstream::Answer,
};

const CONCURRENT_REQUESTS: usize = 4;
const RETRY_DELAY: Duration = Duration::from_millis(250);
/// How long a client goes on retrying after the gate should have settled its request.
const GRACE: Duration = Duration::from_secs(10);
/// Its name makes it a credential to the gate, and the CMS ignores it.
const OTHER_CALLERS_HEADER: &str = "x-drill-token";

struct Stage<'a> {
    drill: &'a Drill,
    gate: Gate,
    hop: Hop,
    store: TempDir,
    /// The `settle` of the gate that is running.
    settle: Duration,
}

impl Drill {
    pub(super) async fn play_scenes(&self, tell: Tell<'_>) {
        let played = async {
            let cannot_start = |error: std::io::Error| Finding::failed(format!("cannot start: {error}"));
            let hop = Hop::start(self.site.clone()).await.map_err(cannot_start)?;
            let store = tempfile::tempdir().map_err(cannot_start)?;
            let gate = Gate::start(&self.source, hop.address, store.path(), None).await.map_err(Finding::failed)?;
            Stage { drill: self, gate, hop, store, settle: self.plan.policy.settle }.play(tell).await
        };
        if let Err(finding) = played.await {
            tell("gate", Err(finding));
        }
    }
}

impl Stage<'_> {
    async fn play(&mut self, tell: Tell<'_>) -> Result<(), Finding> {
        let sample = &self.drill.sample;
        let first = sample.canary();
        if self.drill.trial(&first)?.ends_when_answered() {
            let detail = "with neither an alias nor an Idempotency-Key, a request that has been answered is a new write the next time";
            tell(
                "repeat",
                Ok(Finding::warning(detail).advising("if that is not meant, set `alias` or send the header")),
            );
        } else {
            tell("repeat", self.repeat(&first).await);
            tell("another caller", self.another_caller(&first).await);
            tell("repeat, wrong token", self.wrong_token(&first).await);
            tell("concurrent", self.concurrent(&sample.canary()).await);
        }
        tell("answer lost", self.under(Fault::LostAnswer, &sample.canary()).await);
        tell("502 after commit", self.under(Fault::BadGateway, &sample.canary()).await);
        tell("gate killed", self.killed(&sample.canary()).await);

        // The rest wait for `settle`, and no write is under way that a shorter one could overtake.
        self.restart(self.settle.min(self.drill.patience())).await?;
        tell("request lost", self.under(Fault::LostRequest, &sample.canary()).await);
        tell("rewritten alias", self.odd_alias().await);
        tell("delete, create", self.delete_and_create(&sample.canary()).await);
        Ok(())
    }

    async fn restart(&mut self, settle: Duration) -> Result<(), Finding> {
        self.gate.kill();
        let gate = Gate::start(&self.drill.source, self.hop.address, self.store.path(), Some(settle)).await;
        (self.gate, self.settle) = (gate.map_err(Finding::failed)?, settle);
        Ok(())
    }

    fn expect(&self, canary: &Canary, fault: Option<Fault>) -> Result<(), Finding> {
        self.hop.expect(canary, self.drill.trial(canary)?.recheck_pattern(), fault);
        Ok(())
    }

    async fn repeat(&self, canary: &Canary) -> Played {
        self.under_no_fault(canary).await?;
        self.judge(canary, &self.send(canary).await?)
    }

    async fn under_no_fault(&self, canary: &Canary) -> Played {
        self.expect(canary, None)?;
        self.judge(canary, &self.publish(canary).await?)
    }

    async fn under(&self, fault: Fault, canary: &Canary) -> Played {
        self.expect(canary, Some(fault))?;
        self.judge(canary, &self.publish(canary).await?)
    }

    async fn concurrent(&self, canary: &Canary) -> Played {
        self.expect(canary, Some(Fault::SlowAnswer))?;
        let answers = join_all((0..CONCURRENT_REQUESTS).map(|_| self.publish(canary))).await;
        let findings = answers.into_iter().map(|answer| self.judge(canary, &answer?)).collect::<Result<Vec<_>, _>>()?;
        let all_passed = Finding::passed(format!("one record, and all {CONCURRENT_REQUESTS} clients got its answer"));
        Ok(findings.into_iter().find(|finding| finding.0 != Grade::Passed).unwrap_or(all_passed))
    }

    async fn killed(&mut self, canary: &Canary) -> Played {
        self.expect(canary, Some(Fault::NoAnswer))?;
        tokio::select! {
            answer = self.send(canary) => return self.judge(canary, &answer?),
            () = self.hop.withheld() => {}
        }
        self.restart(self.settle).await?;
        self.judge(canary, &self.publish(canary).await?)
    }

    async fn another_caller(&self, first: &Canary) -> Played {
        let mut other = first.clone();
        other.request.head.headers.insert(OTHER_CALLERS_HEADER, HeaderValue::from_static("another"));
        if self.drill.trial(&other)?.request.key() != self.drill.trial(first)?.request.key() {
            return Err(Finding::skipped("the route gives each caller keys of its own"));
        }
        self.judge(first, &self.publish(&other).await?)
    }

    async fn wrong_token(&self, first: &Canary) -> Played {
        let wrong = first.edited(|request| with_wrong_credentials(request, &self.drill.plan.key.credentials));
        let wrong = wrong.ok_or_else(|| Finding::skipped("the sample has no credentials"))?;
        let (answer, caller) =
            (self.send(&wrong).await?, |it| self.drill.trial(it).map(|it| it.request.identity.caller));
        self.sole_record(first)?;
        Ok(match is_result(&answer) {
            false => Finding::passed(format!("one record, and the stranger got {}", answer.status)),
            true if caller(&wrong)? != caller(first)? => {
                Finding::passed("one record, and the stranger got only what the CMS shows it")
            }
            true => Finding::warning("the stranger got the sender's answer, since its credentials do not count")
                .advising("name them in `caller_headers`, or if they are in the body, in `credentials`"),
        })
    }

    async fn odd_alias(&self) -> Played {
        let canary = self
            .drill
            .sample
            .aliases
            .first()
            .and_then(|alias| self.drill.sample.with_odd_alias(&alias.source))
            .ok_or_else(|| Finding::skipped("the sample has no alias"))?;
        self.expect(&canary, Some(Fault::LostAnswer))?;
        let answer = self.publish(&canary).await?;
        let writes = self.drill.site.writes_of(&canary);
        if !is_result(&answer) && !writes.is_empty() && writes.iter().all(|write| write.success().is_none()) {
            return Ok(Finding::passed("the CMS refuses an alias with capitals, a space and an accent"));
        }
        self.judge(&canary, &answer).map_err(|it| if writes.len() > 1 { it.advising(CHANGED_ALIAS) } else { it })
    }

    async fn delete_and_create(&self, canary: &Canary) -> Played {
        let Drill { site, plan, .. } = self.drill;
        let Some(after) = plan.policy.recheck_after else {
            return Ok(Finding::warning(
                "without `recheck`, a repeat gets the answer of a record that has been deleted",
            )
            .advising("add `recheck`, or run `oncegate keys release` after a deletion"));
        };
        if self.drill.trial(canary)?.ends_when_answered() {
            return Err(Finding::skipped("the key ends with its answer"));
        }
        self.under_no_fault(canary).await?;
        let write = self.sole_record(canary)?.ok_or_else(|| Finding::skipped("no record was made"))?;
        let address =
            site.address_of(&write).await.ok_or_else(|| Finding::skipped("no address shows the record by its id"))?;
        site.delete(&self.gate.client, &write, &address).await.map_err(Finding::skipped)?;
        self.create_again(canary, after).await
    }

    async fn create_again(&self, canary: &Canary, after: Duration) -> Played {
        // A gate that does not recognise the DELETE's address notices at its next recheck.
        let deadline = Instant::now() + after + self.settle + RETRY_DELAY * 4;
        loop {
            let answer = self.publish(canary).await?;
            if !is_result(&answer) || self.drill.site.writes_of(canary).len() > 1 {
                return self.judge(canary, &answer);
            }
            if Instant::now() > deadline {
                return Err(Finding::failed("the client got the deleted record's answer, and nothing was made")
                    .advising("set `recheck.gone_status` or `recheck.gone_if` to how the CMS shows a deleted record"));
            }
            tokio::time::sleep(RETRY_DELAY * 4).await;
        }
    }

    async fn send(&self, canary: &Canary) -> Result<Answer, Finding> {
        let sent = self.drill.site.send(&self.gate.client, (&canary.request).into()).await;
        sent.map_err(|error| Finding::failed(format!("the gate gave no answer: {error}")))
    }

    /// Retries a first failure, and after that for as long as the gate says that it may help.
    async fn publish(&self, canary: &Canary) -> Result<Answer, Finding> {
        let deadline = Instant::now() + self.settle * 2 + GRACE;
        let mut answer = self.send(canary).await?;
        let mut is_first = true;
        while !is_result(&answer) && Instant::now() < deadline && (is_first || answer.retry_after().is_some()) {
            tokio::time::sleep(answer.retry_after().unwrap_or(RETRY_DELAY).min(self.settle)).await;
            (answer, is_first) = (self.send(canary).await?, false);
        }
        Ok(answer)
    }

    /// The write that made the canary's record. It fails if there are two.
    fn sole_record(&self, canary: &Canary) -> Result<Option<Write>, Finding> {
        let mut made = self.drill.site.writes_of(canary);
        made.retain(|write| write.success().is_some() && !write.is_deleted());
        made.dedup_by(|later, earlier| later.id().is_some() && later.id() == earlier.id());
        if made.len() < 2 {
            return Ok(made.pop());
        }
        let advice = if self.drill.plan.policy.destination_deduplicates {
            "the CMS does not ignore a repeat; take out `destination_deduplicates`"
        } else {
            "the gate sent it again; raise `settle`, correct `lookup` or `not_applied`, or set `lookup.on_absent: hold`"
        };
        Err(Finding::failed(format!("a duplicate: the CMS made {} records", made.len())).advising(advice))
    }

    fn judge(&self, canary: &Canary, answer: &Answer) -> Played {
        let made = self.sole_record(canary)?;
        let detail = || self.explanation(answer);
        match (made.as_ref().and_then(Write::success), is_result(answer)) {
            (Some(true_answer), true) => {
                let Finding(grade, detail, advice) = shape::compare(answer, true_answer, &canary.marker)?;
                let is_short = self.settle < self.drill.plan.policy.settle && outcome(answer) == Some("created");
                let note =
                    if is_short { format!(" (`settle` was cut to {})", seconds(self.settle)) } else { String::new() };
                Ok(Finding(grade, format!("one record, and {detail}{note}"), advice))
            }
            (None, true) => Err(Finding::failed("a lost write: the client got a success, and nothing was made")
                .advising("set `alias`, `lookup.match` and `lookup.verify` so that they tell one record from another")),
            (Some(_), false) if outcome(answer) == Some("not_applied") => {
                Err(Finding::failed(format!("the record exists, and the client was told that it failed: {}", detail()))
                    .advising("correct `lookup` or `not_applied`"))
            }
            (Some(_), false) if self.drill.site.writes_of(canary).len() > 1 => Err(Finding::failed(format!(
                "the gate sent it again, and only the CMS stopped a duplicate: {}",
                detail()
            ))
            .advising("correct `lookup`, or set `lookup.on_absent: hold`")),
            (made, false) => {
                let records = if made.is_some() { "one record" } else { "no record" };
                Ok(Finding::warning(format!("{records}, and the client is held: {}", detail())))
            }
        }
    }

    /// The gate's own words, without the remedy for an operator, since the key is thrown away.
    fn explanation(&self, answer: &Answer) -> String {
        let texts = answer.json().iter().flat_map(leaves).map(|(_, text)| text).collect::<Vec<_>>();
        let own = texts
            .iter()
            .filter(|text| text.contains("oncegate keys"))
            .find_map(|text| text.trim_start_matches("Nothing was sent. ").split(". ").next());
        own.map_or_else(|| self.drill.site.quote(answer), |text| text.rsplit("; ").next().unwrap_or(text).into())
    }
}

fn outcome(answer: &Answer) -> Option<&str> {
    answer.headers.get("oncegate-outcome")?.to_str().ok()
}

/// Some error styles have the status 200, so the gate's header decides where there is one.
fn is_result(answer: &Answer) -> bool {
    outcome(answer)
        .map_or(answer.is_acknowledgement(), |outcome| ["created", "replayed", "recovered"].contains(&outcome))
}
