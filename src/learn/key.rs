//! Works out which requests the route takes, what their key is, and how their answers are read.

use http::header::LOCATION;
use serde_json::{Map, Value, json};

use super::{Study, dialects::OPERATIONS};
use crate::{
    canary::{Collection, SampleField, field_name, first_id, leaves, mentions, text_at, unrecognised_credentials},
    document::{FieldPath, Json},
    ledger::{Check, Compare},
    request::Credentials,
    template::{Source, escape_braces},
};

const URL_NAMES: [&str; 6] = ["url", "link", "permalink", "htmlurl", "href", "self"];

#[derive(Clone)]
pub struct Alias {
    pub source: Source,
    /// The record's field that has it unchanged. If the CMS has shown no record yet, this is a guess.
    pub field: Option<FieldPath>,
}

impl Study<'_> {
    pub(super) async fn learn_key(&mut self) -> Option<Alias> {
        self.learn_rule();
        self.learn_caller();
        self.settings.set("on_mismatch", "reject", "other content under the same key is refused, and not dropped");
        self.settings.set("errors", "json", "");
        if let Some(title) = &self.sample.title {
            self.settings.set("label", format!("{{{}}}", title.source), "what an operator knows a key by");
        }
        let namespace: Vec<_> = self.namespace_fields().map(|field| format!("{{{}}}", field.source)).collect();
        let (value, comment) = match namespace.is_empty() {
            true => (Value::Null, "name the locale or parent here if two records may share an alias"),
            false => (namespace.join("/").into(), "what the alias is unique within"),
        };
        self.settings.set("namespace", value, comment);

        let alias = self.find_alias().await;
        let Some(Alias { source, field }) = &alias else {
            (self.report)(
                "alias",
                "the sample has no field that names its record, so the same request within an hour is a repeat",
            );
            let comment = "The sample has no slug or the like. If a field is unique to each record, name it here, and take out `retention`.";
            self.settings.set("alias", "{header.idempotency-key|fingerprint}", comment);
            self.settings.set("retention", "1h", "for this long, the same request is a repeat");
            self.settings.set("namespace", Value::Null, "");
            return None;
        };
        let finding = if field.is_some() { "" } else { ", which the CMS does not keep as it was sent" };
        (self.report)("alias", &format!("{source}{finding}"));
        self.settings.set("alias", format!("{{{source}}}"), "one record for each value");
        self.settings.set(
            "on_missing_key",
            "content",
            "without an alias, only a request whose answer was lost is a repeat",
        );
        alias
    }

    /// The fields of the sample that may keep two records of one alias apart.
    pub(super) fn namespace_fields(&self) -> impl Iterator<Item = &SampleField> {
        let depth = self.sample.home().steps().len();
        let is_own = move |field: &&SampleField| {
            let container = field.container();
            container.steps().len() <= depth
                || (container.steps().len() == depth + 1 && container.last_name() == Some("meta"))
        };
        self.sample.fields.iter().filter(|field| field.is_namespace()).filter(is_own)
    }

    async fn find_alias(&self) -> Option<Alias> {
        let is_shown = self.made[0].record().is_some_and(|it| mentions(&it.json, &self.made[0].canary().marker));
        let kept_in = |candidate: &SampleField| {
            let (record, sent) = self.made[0].record().zip(self.made[0].canary().text(&candidate.source))?;
            let mut equal: Vec<_> = leaves(&record.json).into_iter().filter(|(_, text)| *text == sent).collect();
            equal.sort_by_key(|(path, _)| field_name(path).1 != candidate.name());
            // Every candidate has the canary's name, so only a lone one can be told in a field of another name.
            let (path, _) = equal.into_iter().next()?;
            (field_name(&path).1 == candidate.name() || self.sample.aliases.len() == 1).then_some(path)
        };
        let mut candidates = Vec::new();
        for candidate in &self.sample.aliases {
            if candidate.is_named_like_alias() || (candidates.is_empty() && self.names_one_record(candidate).await) {
                candidates.push(candidate);
            }
        }
        let kept =
            candidates.iter().find_map(|it| Some(Alias { source: it.source.clone(), field: Some(kept_in(it)?) }));
        let guess = |it: &&SampleField| {
            let field = it.path().last_name().and_then(|name| name.parse().ok()).filter(|_| !is_shown);
            Alias { source: it.source.clone(), field }
        };
        kept.or(candidates.first().map(guess))
    }

    /// A field that many records share would block them all if it were the alias, so one of another name must show more:
    /// it spells the title, it is in the record's address, or the CMS does not let a second record have it.
    async fn names_one_record(&self, field: &SampleField) -> bool {
        let letters = |text: &str| Check::new(FieldPath::default(), Compare::Slug, &[text.into()]);
        let (first, sent) = (&self.made[0], self.made[0].canary().text(&field.source).unwrap_or_default());
        let url = first.record().and_then(|record| text_at(&record.json, &url_field(&record.json)?));
        let is_in_address =
            self.sample.aliases.len() == 1 && url.is_some_and(|url| url.trim_end_matches('/').ends_with(&sent));
        if is_in_address || self.sample.title.as_ref().is_some_and(|title| letters(&title.text) == letters(&field.text))
        {
            return true;
        }
        // A CMS may update the record that has the value, so the first canary is not put at risk.
        let Ok(Ok(first)) = super::create(self.site, &self.sample.canary()).await else { return false };
        let sent = first.canary().text(&field.source).unwrap_or_default();
        let Some(twin) = self.sample.with_alias_of(first.canary(), &field.source) else { return true };
        match super::create(self.site, &twin).await {
            Ok(Ok(twin)) => {
                let is_changed = |record: crate::canary::Record| {
                    record.has_own(&twin.canary().marker) && !leaves(&record.json).iter().any(|(_, text)| *text == sent)
                };
                twin.record().is_some_and(is_changed)
                    || (twin.write.id().is_some() && twin.write.id() == first.write.id())
            }
            Ok(Err(refusal)) => matches!(refusal.status, 400 | 409 | 422),
            Err(_) => false,
        }
    }

    fn learn_rule(&mut self) {
        let collection = Collection::of(&self.sample.request.head);
        let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut rule = json!({ "method": "POST", "path": escape_braces(&decode(&collection.path)) });
        let chooses =
            |(name, value): &&(String, String)| Collection::is_route(value) || OPERATIONS.contains(&name.as_str());
        let query: Map<_, _> = collection
            .parameters
            .iter()
            .filter(chooses)
            .map(|(name, value)| (decode(name), decode(value).into()))
            .collect();
        let mutation =
            self.sample.request.clone().graphql().ok().and_then(|graphql| graphql.mutations.first().cloned());
        let place =
            query.values().filter_map(Value::as_str).chain(mutation.as_deref()).next().unwrap_or(&collection.path);
        let name = place.split('/').rfind(|segment| !segment.is_empty()).unwrap_or("records");
        let name: String =
            name.to_lowercase().chars().take_while(|it| it.is_ascii_alphanumeric() || "-_".contains(*it)).collect();
        self.settings.set("route.name", if name.is_empty() { "records".into() } else { name }, "");
        if !query.is_empty() {
            rule["query"] = query.into();
        }
        if let Some(mutation) = mutation {
            rule["graphql"] = mutation.into();
        }
        self.settings.set("route.match", rule, "");
    }

    fn learn_caller(&mut self) {
        let request = &self.sample.request;
        let in_body = self.sample.fields.iter().filter(|it| it.is_secret() && matches!(it.source, Source::Body(_)));
        // A password among the record's own fields is that of the record, as for a user or a protected post.
        let in_body = in_body
            .filter(|it| !it.name().ends_with("password") || Credentials::of(&request.head, None).names().is_empty());
        let in_body: Vec<_> = in_body.map(|field| field.source.to_string()).collect();
        if !in_body.is_empty() {
            self.settings.set("credentials", in_body, "they identify the caller, and are never stored");
        }
        // The list replaces the gate's own choice, and it has no place for a credential in the query.
        let (others, known) = (unrecognised_credentials(request), Credentials::of(&request.head, None).names());
        if !others.is_empty() && known.is_empty() {
            self.settings.set("caller_headers", others, "a stored answer goes only to the caller that has the same");
        }
    }

    pub(super) fn learn_answer(&mut self) {
        let first = &self.made[0];
        let Some(json) = first.json() else { return };
        let by_address = first.address.as_ref().and_then(|address| address.id_field.clone());
        if let Some(field) = by_address.or_else(|| Some(first_id(&json, &first.canary().marker)?.0)) {
            let place = first.address.as_ref().map(|address| format!(", and the record is at {}", address.pattern));
            (self.report)("id", &format!("it is in `{field}`{}", place.unwrap_or_default()));
            self.settings.set("id", format!("{{response.{field}}}"), "");
        }
        // A `url` that is set is required, so an answer that the default can read is left to the default.
        let has_default = ["url", "link"].iter().any(|name| json.member(name).is_some())
            || first.answer.headers.contains_key(LOCATION);
        let is_in_all =
            |field: &FieldPath| self.made.iter().all(|it| it.json().and_then(|json| text_at(&json, field)).is_some());
        let own = first.write.record().and_then(|record| Some(record.in_answer(&url_field(&record.json)?)));
        if let Some(field) = own.filter(|field| !has_default && is_in_all(field) && !self.sends_url()) {
            self.settings.set(
                "url",
                format!(
                    "{{response.{field}|response.{}}}",
                    first_id(&json, &first.canary().marker).map_or(field.clone(), |it| it.0)
                ),
                "",
            );
        }
        if let Some(flag) =
            ["ok", "success"].into_iter().find(|name| json.member(name).is_some_and(|it| it.bytes() == "true"))
        {
            self.settings.set("created", json!([{ "status": "2xx", "fields": { flag: true } }]), "");
        }
    }

    fn sends_url(&self) -> bool {
        self.sample.fields.iter().any(|field| URL_NAMES.contains(&&*field.name()))
    }
}

/// The field that has a record's own address.
pub fn url_field(record: &Json) -> Option<FieldPath> {
    let is_own = |path: &FieldPath| path.steps().len() == 1 || matches!(path.steps()[0].name(), Some("meta" | "links"));
    let addresses = leaves(record)
        .into_iter()
        .filter(|(path, text)| is_own(path) && (text.starts_with('/') || text.contains("://")));
    let rank = |path: &FieldPath| URL_NAMES.iter().position(|name| *name == field_name(path).1);
    addresses.filter_map(|(path, _)| Some((rank(&path)?, path))).min().map(|(_, path)| path)
}
