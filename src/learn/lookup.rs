//! Turns the queries that show the canaries into a `lookup`.

use std::time::{Duration, Instant};

use http::header::LOCATION;
use serde_json::{Map, Value, json};

use super::{
    Study,
    filter::Filter,
    key::{Alias, url_field},
    newest::Newest,
    probe::{Given, Listed},
    proof::Proof,
};
use crate::{
    canary::{Record, SampleField, field_name, is_index, leaves, reply_for, text_at},
    document::{FieldPath, Json},
    ledger::{Check, Compare},
    template::Source,
};

/// When the search is repeated, for a CMS whose lists lag behind its writes.
const ROUNDS: [Duration; 4] = [Duration::ZERO, Duration::from_secs(2), Duration::from_secs(8), Duration::from_secs(30)];
const MOST_COMPARED: usize = 12;
pub const HOW_TO_ADD: &str = "After a lost answer a key waits for an operator. To change that, add `lookup: { get: \"/PATH?FIELD={alias}\" }` with a \
    query that shows one record by its alias, drafts too; see the manual's page \"Any other CMS\".";

/// A field of the record, and the request's value that it must have.
struct Comparison {
    field: FieldPath,
    sent: SampleField,
    expect: Value,
}

impl Study<'_> {
    /// `None` if the route is left without a lookup.
    pub(super) async fn learn_lookup(&mut self, alias: Option<&Alias>) -> Option<Proof> {
        let started = Instant::now();
        let (mut filter, mut newest) = self.search(alias, self.settle).await;
        // A CMS may list no draft at all, and the lookup is then for published records alone.
        let mut unlisted_draft = None;
        if filter.is_none() && newest.is_none() && self.made.len() > 2 {
            unlisted_draft = self.made.pop();
            (filter, newest) = self.search(alias, Duration::ZERO).await;
        }
        let outcome = match self.write_lookup(alias, filter, newest).await {
            Some(()) => self.prove(alias, started.elapsed()).await,
            None => Err(self.why_nothing_is_listed().await),
        };
        self.made.extend(unlisted_draft);
        if let Err(cause) = &outcome {
            (self.report)("lookup", &format!("there is none, so a lost answer will wait for an operator: {cause}"));
            self.settings.leave_out("lookup", &format!("There is no lookup: {cause}. {HOW_TO_ADD}"));
        }
        outcome.ok()
    }

    async fn search(&self, alias: Option<&Alias>, patience: Duration) -> (Option<Filter>, Option<Newest>) {
        let (started, alias) = (Instant::now(), alias.filter(|alias| alias.field.is_some()));
        if self.sample.request.clone().graphql().is_ok() || self.bases().is_empty() {
            return (None, None);
        }
        let (mut filter, mut newest) = (None, None);
        for at in ROUNDS.into_iter().filter(|at| *at < patience).chain([patience]) {
            if at > started.elapsed() {
                (self.report)(
                    "lookup",
                    &format!("trying again after {} s, in case the CMS is slow to show a record", at.as_secs()),
                );
            }
            tokio::time::sleep(at.saturating_sub(started.elapsed())).await;
            if let Some(alias) = alias {
                filter = self.find_filter(alias).await;
            }
            newest = self.find_newest().await;
            if filter.is_some() || (newest.is_some() && (alias.is_none() || !at.is_zero())) {
                break;
            }
        }
        (filter, newest)
    }

    async fn why_nothing_is_listed(&self) -> String {
        let Some(base) = self.bases().into_iter().next().filter(|_| self.sample.request.clone().graphql().is_err())
        else {
            return "the reads of such an API cannot be guessed".into();
        };
        match self.ask(&base, self.made[0].canary(), Given::default()).await {
            Some(answer) if matches!(answer.status, 401 | 403) => format!(
                "GET {} is answered {}, so the credentials may not read, or are in the body, which a GET lacks",
                base.text(),
                answer.status
            ),
            Some(answer) if answer.json().is_none() || !answer.is_acknowledgement() => {
                format!("GET {} gives no list in JSON (status {})", base.text(), answer.status)
            }
            _ => {
                format!("{} takes none of the common filters, and does not list its newest records first", base.text())
            }
        }
    }

    async fn write_lookup(
        &mut self,
        alias: Option<&Alias>,
        filter: Option<Filter>,
        newest: Option<Newest>,
    ) -> Option<()> {
        let listed = filter.as_ref().map(|it| &it.listed).or(newest.as_ref().map(|it| &it.listed))?.clone();
        // Both queries are read with one `records`.
        let newest = newest.filter(|newest| newest.listed[0].records == listed[0].records);
        if !listed[0].records.steps().is_empty() {
            self.settings.set("lookup.records", listed[0].records.to_string(), "");
        }
        let id = self.found_id(&listed[0].record);
        let shortest =
            newest.iter().map(|it| &it.listed[0]).chain(&listed[..1]).min_by_key(|it| it.record.children().len());
        let found = self.with_details(shortest?, id.is_some()).await.unwrap_or(listed.clone());
        let found: Vec<_> = found.into_iter().map(|listed| listed.record).collect();
        let comparisons = self.comparisons(alias, &found);

        if let Some((alias, filter)) = alias.zip(filter) {
            self.write_filter(alias, &filter, &comparisons)?;
        }
        if let Some(newest) = newest {
            self.write_newest(&newest, id.as_ref(), &comparisons);
        }
        if let Some(id) = id.filter(|id| id.to_string() != "id") {
            self.settings.set("lookup.id", format!("{{found.{id}}}"), "");
        }
        self.write_reply(&found[0]);
        (self.settings.has("lookup.get") || self.settings.has("lookup.newest.get")).then_some(())
    }

    /// The field of a listed record that has the id which the answer to its create has.
    fn found_id(&self, listed: &Json) -> Option<FieldPath> {
        let ids = Record { at: FieldPath::default(), json: listed.clone() }.ids();
        let own = self.id_of(&self.made[0]).or_else(|| self.made[0].write.id());
        ids.iter().find(|(_, id)| Some(id) == own.as_ref()).or(ids.first()).map(|(field, _)| field.clone())
    }

    /// The canaries as their own addresses show them, if those show more than the list does.
    async fn with_details(&mut self, listed: &Listed, has_id: bool) -> Option<Vec<Listed>> {
        for base in self.bases_by_id().iter().filter(|_| has_id) {
            let Some((get, whole)) = self.best_of(base, &self.visibilities(), None).await else { continue };
            if whole[0].record.children().iter().all(|(name, _)| listed.record.member(name).is_some()) {
                return None;
            }
            let mut details = json!({ "get": get.text() });
            if !whole[0].records.steps().is_empty() {
                details["record"] = whole[0].records.to_string().into();
            }
            self.settings.set("lookup.details", details, "the list shows only a part of a record");
            return Some(whole);
        }
        None
    }

    /// The sample's fields that every canary's record shows, each with the strictest comparison that all of them pass.
    fn comparisons(&self, alias: Option<&Alias>, found: &[Json]) -> Vec<Comparison> {
        let home = self.sample.home();
        let is_compared = |field: &&SampleField| {
            let is_in_list = field.container().steps().iter().skip(home.steps().len()).any(is_index);
            let is_item = field.path().steps().last().is_some_and(is_index);
            alias.is_none_or(|alias| alias.source != field.source) && !field.is_secret() && !is_in_list && !is_item
        };
        let compare = |sent: &SampleField| {
            let is_prose = sent.text.trim().contains([' ', '<']) || Some(sent) == self.sample.title.as_ref();
            let kinds = [("html", Compare::Html), ("text", Compare::Text), ("equals", Compare::Equal)];
            let mut namesakes: Vec<_> = leaves(&found[0]).into_iter().map(|(path, _)| path).collect();
            let depth = sent.container().steps().len().saturating_sub(home.steps().len()) + 1;
            namesakes.retain(|path| field_name(path).1 == sent.name() && field_name(path).0 <= depth);
            kinds[if is_prose { 0 } else { 2 }..].iter().find_map(|(word, compare)| {
                let passes = |field: &&FieldPath| {
                    let mut pairs = self.made.iter().zip(found);
                    pairs.all(|(made, record)| {
                        made.canary()
                            .text(&sent.source)
                            .is_none_or(|text| Check::new((*field).clone(), *compare, &[text]).passes(record))
                    })
                };
                let value = format!("{{{}}}", sent.source);
                let expect = if *compare == Compare::Equal { value.into() } else { json!({ *word: value }) };
                Some(Comparison { field: namesakes.iter().find(passes)?.clone(), sent: sent.clone(), expect })
            })
        };
        let mut all: Vec<_> = self.sample.fields.iter().filter(is_compared).filter_map(compare).collect();
        all.sort_by_key(|it| !it.expect.is_object() && !it.sent.is_status() && !it.sent.is_namespace());
        all.truncate(MOST_COMPARED);
        all
    }

    fn write_filter(&mut self, alias: &Alias, filter: &Filter, comparisons: &[Comparison]) -> Option<()> {
        let sent = self.made[0].canary().text(&alias.source)?;
        let mut equal: Vec<_> =
            leaves(&filter.listed[0].record).into_iter().filter(|(_, text)| *text == sent).collect();
        equal.sort_by_key(|(path, _)| Some(path) != alias.field.as_ref());
        let mut matches = Map::from_iter([(equal.first()?.0.to_string(), "{alias}".into())]);
        // A record of another locale or parent may have the same alias.
        let is_listed = |it: &&Comparison| text_at(&filter.listed[0].record, &it.field).is_some();
        matches.extend(map_of(
            comparisons
                .iter()
                .filter(|it| it.sent.is_namespace() && matches!(it.sent.source, Source::Body(_)))
                .filter(is_listed),
        ));
        let mut verify = map_of(comparisons.iter().filter(|it| !matches.contains_key(&it.field.to_string())));
        if verify.is_empty() {
            let home = Source::Body(self.sample.home());
            verify.insert("*".into(), json!({ "members": format!("{{{}}}", home.to_string().trim_end_matches('.')) }));
        }
        self.settings.set("lookup.get", filter.get.text(), "");
        let others = filter.get.with_fixed_statuses();
        if !others.is_empty() {
            self.settings.set("lookup.also_absent", others, "the record's status may have changed since");
        }
        self.settings.set("lookup.match", matches, "");
        self.settings.set("lookup.verify", verify, "what tells our record from another of the same alias");
        filter.absent_status.iter().for_each(|status| self.settings.set("lookup.absent_status", json!([status]), ""));
        Some(())
    }

    fn write_newest(&mut self, newest: &Newest, id: Option<&FieldPath>, comparisons: &[Comparison]) {
        let (mut matches, mut verify) = (
            map_of(comparisons.iter().filter(|it| it.expect.is_object())),
            map_of(comparisons.iter().filter(|it| !it.expect.is_object())),
        );
        if matches.is_empty() {
            let file = self.made[0]
                .canary()
                .text(&Source::FileName)
                .map(|name| Check::new(FieldPath::default(), Compare::File, &[name]));
            let has_name = |(field, _): &(FieldPath, String)| {
                file.as_ref()
                    .is_some_and(|it| Check { field: field.clone(), ..it.clone() }.passes(&newest.listed[0].record))
            };
            let mut names: Vec<_> = leaves(&newest.listed[0].record).into_iter().filter(has_name).collect();
            names.sort_by_key(|(_, text)| !text.contains('.'));
            let Some((field, _)) = names.first() else { return };
            matches.insert(field.to_string(), json!({ "file": "{file.name}" }));
        }
        // The CMS's own order may be by this date, and a backdated record would then be missed.
        let has_date = self
            .sample
            .fields
            .iter()
            .any(|it| it.text.get(..10).is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok()));
        if has_date && !newest.is_sorted_on_request {
            return;
        }
        let comment = if self.settings.has("lookup.get") {
            "for a record whose alias is missing or may be rewritten"
        } else {
            "the record is sought by its content"
        };
        self.settings.set("lookup.newest.get", newest.get.text(), comment);
        if id != Some(&newest.order) {
            self.settings.set("lookup.newest.order", format!("{{found.{}}}", newest.order), "");
        }
        verify.retain(|field, _| !matches.contains_key(field));
        self.settings.set("lookup.newest.match", matches, "");
        if !verify.is_empty() {
            self.settings.set("lookup.newest.verify", verify, "");
        }
    }

    /// An answer may quote its caller's credentials, which are the same for every canary.
    fn without_secrets(&self, template: Value) -> Value {
        match template {
            Value::String(text) if !text.starts_with("{found") => self.site.secrets.hide(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.without_secrets(item)).collect(),
            Value::Object(members) => members.into_iter().map(|(name, it)| (name, self.without_secrets(it))).collect(),
            other => other,
        }
    }

    fn write_reply(&mut self, found: &Json) {
        let (first, second) = (&self.made[0], &self.made[1]);
        let location = |made: &super::Made| {
            let text = String::from_utf8_lossy(made.answer.headers.get(LOCATION)?.as_bytes());
            Json::parse(&json!({ "url": text }).to_string().into()).ok()
        };
        let by_location = location(first)
            .zip(location(second))
            .and_then(|(own, other)| reply_for(&own, &other, None, found)?.get("url").cloned());
        let by_field =
            url_field(found).map(|field| field.to_string()).filter(|field| !["url", "link"].contains(&field.as_str()));
        if let Some(url) = by_location.or(by_field.map(|field| format!("{{found.{field}}}").into())) {
            let comment =
                if url.to_string().contains("://") { "change the host along with `upstream.url`" } else { "" };
            self.settings.set("lookup.url", url, comment);
        }
        let answers = first.json().zip(second.json());
        let template = answers.and_then(|(own, other)| reply_for(&own, &other, first.write.record().as_ref(), found));
        let template = template.map(|template| self.without_secrets(template));
        let reply = json!({ "status": first.answer.status, "json": template.unwrap_or_else(|| "{found}".into()) });
        self.settings.set("lookup.reply", reply, "a recovered answer looks like the CMS's own");
    }
}

fn map_of<'a>(comparisons: impl Iterator<Item = &'a Comparison>) -> Map<String, Value> {
    comparisons.map(|it| (it.field.to_string(), it.expect.clone())).collect()
}
