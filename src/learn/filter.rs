//! Searches for a query that lists a record by its alias.

use super::{
    Study,
    dialects::FILTERS,
    key::Alias,
    probe::{Get, Given, Listed},
};
use crate::{
    canary::{Record, is_index},
    document::{ContentType, FieldPath, Json},
};

pub struct Filter {
    pub get: Get,
    /// What it shows of each canary.
    pub listed: Vec<Listed>,
    /// The status with which it answers for an alias that no record has, unless that is an empty list.
    pub absent_status: Option<u16>,
}

impl Study<'_> {
    pub(super) async fn find_filter(&self, alias: &Alias) -> Option<Filter> {
        let field = alias.field.as_ref()?;
        let mut names = vec![field.last_name()?.to_owned(), field.to_string(), alias.source.field_name()?.to_owned()];
        names.dedup();
        for base in self.bases() {
            let visibilities = self.accepted_visibilities(&base).await;
            for dialect in FILTERS {
                for name in names.iter().take(if dialect.contains("FIELD") { names.len() } else { 1 }) {
                    let filter =
                        self.try_filter(&base.with(&dialect.replace("FIELD", name)), &visibilities, alias).await;
                    if filter.is_some() {
                        return filter;
                    }
                }
            }
        }
        None
    }

    /// Leaves out those that the CMS refuses or ignores, which saves most of the search's requests.
    pub(super) async fn accepted_visibilities(&self, base: &Get) -> Vec<String> {
        let mut accepted = vec![String::new()];
        let canary = self.made[self.made.len() - 1].canary();
        let plain = self.ask(base, canary, Given::default()).await;
        for visibility in self.visibilities().into_iter().filter(|it| !it.is_empty()) {
            let answer = self.ask(&base.with(&visibility), canary, Given::default()).await;
            let is_refused = plain.as_ref().is_some_and(|it| it.is_acknowledgement())
                && answer.is_none_or(|it| !it.is_acknowledgement());
            accepted.extend((!is_refused).then_some(visibility));
        }
        accepted
    }

    async fn try_filter(&self, get: &Get, visibilities: &[String], alias: &Alias) -> Option<Filter> {
        let (unused, given) = (self.unused.clone(), Given { alias: Some(&alias.source), ..Given::default() });
        let first = self.ask(get, &unused, given).await?;
        if !first.is_acknowledgement() && first.status != 404
            || first.json().is_some_and(|json| has_listed_record(&json))
        {
            return None;
        }
        let (get, listed) = self.best_of(get, visibilities, Some(&alias.source)).await?;
        let answer = self.ask(&get, &unused, given).await?;
        let list = answer.json().and_then(|json| json.select(&listed[0].records).pop());
        let absent_status = match answer.status {
            // A 404 that is not JSON may come from a proxy.
            404 if answer.json().is_some() || ContentType::of(&answer.headers).media_type().ends_with("json") => {
                Some(404)
            }
            200 if list.is_some_and(|list| list.is_list() && list.items().is_empty()) => None,
            _ => return None,
        };
        Some(Filter { get, listed, absent_status })
    }
}

fn has_listed_record(json: &Json) -> bool {
    let is_in_list = |at: &FieldPath| at.steps().last().is_some_and(is_index);
    Record::of(json, "\0").is_some_and(|record| is_in_list(&record.at))
}
