//! Provokes refusals, to see which of them write nothing. Some systems save a record and answer with an error.

use serde_json::{Value, json};

use super::{Study, key::Alias, proof::Proof};
use crate::{
    canary::{Canary, field_name, leaves, text_at, with_wrong_credentials},
    ledger::LookupResult,
    upstream::Answer,
};

/// These come from a server or a proxy before the CMS has read the request.
const NEVER_REACHED: [u16; 12] = [301, 307, 308, 401, 405, 408, 411, 413, 414, 415, 429, 431];

struct Refusal {
    answer: Answer,
    /// `None` if the lookup cannot tell.
    has_written: Option<bool>,
}

impl Study<'_> {
    pub(super) async fn learn_refusals(&mut self, alias: Option<&Alias>, proof: Option<Proof>) {
        let wrong_token = self.sample.canary();
        let changed = wrong_token.edited(|request| with_wrong_credentials(request, &[]));
        let mut probes = vec![("a wrong token", changed, Some(&wrong_token))];
        probes.extend(self.sample.with_wrong_types().into_iter().map(|canary| ("a wrong type", Some(canary), None)));
        probes.push((
            "a used alias",
            alias.and_then(|alias| self.sample.with_alias_of(self.made[0].canary(), &alias.source)),
            None,
        ));
        let (mut rules, mut statuses, mut findings) = (Vec::new(), NEVER_REACHED.to_vec(), Vec::new());
        for (kind, canary, as_meant) in probes {
            let Some(canary) = canary else { continue };
            let Some(Refusal { answer, has_written }) =
                self.provoke(&canary, as_meant.unwrap_or(&canary), proof.as_ref()).await
            else {
                continue;
            };
            if answer.is_acknowledgement() {
                self.tell_from_success(&answer);
            }
            let verdict = has_written
                .map_or("unchecked", |has_written| if has_written { "but WRITTEN" } else { "nothing written" });
            findings.push(format!("{} for {kind} ({verdict})", answer.status));
            match has_written {
                Some(true) => statuses.retain(|status| *status != answer.status),
                // A server error may mean anything the next time.
                Some(false) if answer.status < 500 && !statuses.contains(&answer.status) => {
                    rules.extend(rule_for(&answer).filter(|it| !rules.contains(it)))
                }
                _ => {}
            }
        }
        findings.dedup();
        (self.report)(
            "refusals",
            &if findings.is_empty() { "the CMS refused nothing".into() } else { findings.join("; ") },
        );
        rules.insert(0, json!({ "status": statuses }));
        let comment = "Refusals that write nothing. After any other, the key is in doubt.";
        self.settings.set("not_applied", rules, comment);
    }

    /// `None` if the CMS takes `canary`. The lookup is that of `as_meant`, which has valid credentials.
    async fn provoke(&self, canary: &Canary, as_meant: &Canary, proof: Option<&Proof>) -> Option<Refusal> {
        let trial = self.prepared(as_meant).await.ok()?;
        let before = trial.look_up().await;
        let write = self.site.create(canary, (&canary.request).into(), None).await.ok()?;
        let answer = write.answer.as_ref().filter(|_| write.success().is_none())?.copy();
        let Some(Proof { lag }) = proof.filter(|_| trial.spec().is_some()) else {
            return Some(Refusal { answer, has_written: None });
        };
        tokio::time::sleep(*lag * 2).await;
        let has_written = match trial.look_up().await {
            LookupResult::Found(resource) => {
                resource.id.into_iter().for_each(|id| self.site.note_found(&write, id));
                Some(true)
            }
            after @ (LookupResult::Empty | LookupResult::Taken(_)) => Some(after != before),
            _ => None,
        };
        if has_written == Some(false) {
            self.site.note_absent(&write);
        }
        Some(Refusal { answer, has_written })
    }

    /// A refusal with a 2xx status must not be stored as a result.
    fn tell_from_success(&mut self, refusal: &Answer) {
        let (Some(first), Some(second), Some(refusal)) = (self.made[0].json(), self.made[1].json(), refusal.json())
        else {
            return;
        };
        let is_sign = |(path, text): &(_, String)| {
            text_at(&second, path).as_ref() == Some(text) && text_at(&refusal, path).is_some_and(|other| other != *text)
        };
        match (leaves(&first).into_iter().find(is_sign), self.settings.text("id")) {
            _ if self.settings.has("created") || self.settings.has("url") => {}
            (Some((field, text)), _) => self.settings.set(
                "created",
                json!([{ "status": "2xx", "fields": { field.to_string(): text } }]),
                "a refusal has a 2xx status too",
            ),
            (None, Some(id)) => {
                self.settings.set("url", id, "an answer without it is a refusal, although its status is 2xx")
            }
            (None, None) => {}
        }
    }
}

/// The same status may also come after a write, so the error's own code is part of the rule.
fn rule_for(answer: &Answer) -> Option<Value> {
    let is_code = |(path, text): &(_, String)| {
        let is_word = text.len() < 60 && text.chars().all(|it| it.is_ascii_alphabetic() || "_-.".contains(it));
        is_word && ["code", "type", "name", "error", "errorcode", "ok", "success"].contains(&&*field_name(path).1)
    };
    match answer.json().and_then(|json| leaves(&json).into_iter().find(is_code)) {
        Some((field, code)) => Some(json!({ "status": answer.status, "fields": { field.to_string(): code } })),
        None => (answer.status >= 400).then(|| answer.status.into()),
    }
}
