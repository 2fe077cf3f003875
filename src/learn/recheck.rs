//! Deletes a canary, to see how the CMS shows that a record is gone.

use serde_json::{Value, json};

use super::{
    Study,
    dialects::{DRAFT_VERSION, VISIBILITIES},
    probe::{Get, Given, target},
};
use crate::{
    canary::{Address, Record, field_name, leaves, text_at, with_wrong_credentials},
    document::Json,
    ledger::LookupResult,
    request::add_parameter,
};

const HOW_TO_ADD: &str = "A repeat of a deleted record's request gets the old answer until an operator releases its key. To change that, add \
    `recheck: { get: \"/PATH/{id}\" }`.";

impl Study<'_> {
    pub(super) async fn learn_recheck(&mut self) {
        match self.try_recheck().await {
            Ok(finding) => (self.report)("recheck", &finding),
            Err(cause) => {
                (self.report)("recheck", &format!("there is none: {cause}"));
                self.settings.leave_out("recheck", &format!("There is no recheck: {cause}. {HOW_TO_ADD}"));
            }
        }
    }

    async fn try_recheck(&mut self) -> Result<String, String> {
        let address = self.made[1].address.clone().filter(|it| it.id_field.is_some());
        let address = address.ok_or("no address shows a record by an id from its answer")?;
        let get = self.shows_all_by_id().await.ok_or("no address shows every canary by its id")?;
        let mut recheck = json!({ "get": get.text() });
        let deleted = &self.made[1];
        let given = Given { id: Some(&address.id), ..Given::default() };
        let before = self.list(&get, deleted.canary(), given).await.ok_or("the record has gone by itself")?;
        self.site.delete(&self.site.upstream, &deleted.write, &address).await?;

        // The CMS's cache may still have the record.
        let plain = target(&get, deleted.canary(), given).unwrap_or_default();
        let mut fresh = plain.clone();
        add_parameter(
            &mut fresh,
            &self.settings.text("upstream.cache_buster").unwrap_or("_".into()),
            &fastrand::u32(1..).to_string(),
        );
        let mut after = self.site.read(&fresh).await.filter(|answer| !matches!(answer.status, 400 | 422));
        if after.is_none() {
            after = self.site.read(&plain).await;
        }
        let after = after.ok_or("the CMS gave no answer")?;
        let kept = after
            .json()
            .filter(|_| after.is_acknowledgement())
            .and_then(|json| Record::of(&json, &deleted.canary().marker));
        let finding = match &kept {
            None => format!("a deleted record is answered {}", after.status),
            Some(kept) => {
                let (field, value) =
                    mark_of_deletion(&before.record, kept).ok_or("the CMS shows a deleted record as before")?;
                let finding = format!("a deleted record is marked in `{field}`");
                recheck["gone_if"] = json!({ field: value });
                finding
            }
        };
        self.settings.set("recheck", recheck, "notices a deletion");
        self.prove_recheck(&address, &finding).await.map(|()| finding)
    }

    /// A record's status may change, so the request's own is not asked for.
    async fn shows_all_by_id(&self) -> Option<Get> {
        let fixed = ["", DRAFT_VERSION].into_iter().chain(VISIBILITIES);
        for base in self.bases_by_id() {
            for visibility in fixed.clone() {
                if self.list_all(&base.with(visibility), None).await.is_some() {
                    return Some(base.with(visibility));
                }
            }
        }
        None
    }

    async fn prove_recheck(&self, deleted: &Address, finding: &str) -> Result<(), String> {
        for (index, made) in self.made.iter().enumerate() {
            let (trial, head) = (self.trial(made.canary())?, &made.canary().request.head);
            let id = self.id_of(made).unwrap_or_else(|| deleted.id.clone());
            match (index == 1, trial.recheck_as(head, &id).await) {
                (true, LookupResult::Empty) => continue,
                (true, _) => {
                    return Err(format!("{finding}, and only a 404 or 410 with a JSON body is sure to mean that"));
                }
                (false, LookupResult::Found(_)) => {}
                (false, _) => return Err("it misses a record that exists".into()),
            }
            if let Some(wrong) = with_wrong_credentials(&made.canary().request, &[])
                && trial.recheck_as(&wrong.head, &id).await == LookupResult::Empty
            {
                return Err("with a wrong token, a record that exists looks deleted".into());
            }
        }
        Ok(())
    }
}

/// The field that the deletion has set, and the expectation that it then meets.
fn mark_of_deletion(before: &Json, after: &Record) -> Option<(String, Value)> {
    let mut changed =
        leaves(&after.json).into_iter().filter(|(path, text)| text_at(before, path).as_ref() != Some(text));
    changed.find_map(|(path, text)| {
        let says_deleted = |word: &str| ["delet", "trash", "remov"].iter().any(|part| word.contains(part));
        let name = field_name(&path).1;
        let is_word = text.chars().all(char::is_alphabetic) || text == "1";
        let expect = match says_deleted(&name) {
            true if is_word => text.into(),
            true if text.contains('-') => json!({ "contains": "-" }),
            false if is_word && ["status", "state"].contains(&name.as_str()) => text.into(),
            _ => return None,
        };
        Some((after.in_answer(&path).to_string(), expect))
    })
}
