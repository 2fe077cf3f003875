//! Builds the targets that may list or show the canaries, and asks for them.

use super::{
    Made, Study,
    dialects::{OPERATIONS, VIEWS, VISIBILITIES},
};
use crate::{
    canary::{Canary, Collection, Record, field_name, is_index, leaves, mentions, text_at},
    document::{FieldPath, Json, PathStep},
    template::{Known, Source, Template, escape_braces},
    upstream::Answer,
};

/// A path and its parameters, each a template.
#[derive(Clone, PartialEq)]
pub struct Get {
    path: String,
    parameters: Vec<String>,
}

/// The values that a target is filled in with, besides those of the canary's request.
#[derive(Clone, Copy, Default)]
pub struct Given<'a> {
    pub alias: Option<&'a Source>,
    pub id: Option<&'a str>,
    /// The second page, or the list without its first record.
    pub is_next_page: bool,
}

/// A canary in the answer to a query.
#[derive(Clone)]
pub struct Listed {
    /// Where the list is, or the record if it is alone.
    pub records: FieldPath,
    pub record: Json,
}

impl Get {
    /// `more` is a query, or else it starts with `/` and goes on the path.
    pub fn with(&self, more: &str) -> Self {
        let mut own = self.clone();
        let is_route =
            |parameter: &&mut String| parameter.split_once('=').is_some_and(|(_, it)| Collection::is_route(it));
        match (more.starts_with('/'), own.parameters.iter_mut().find(is_route)) {
            (true, Some(route)) => *route += more,
            (true, None) if self.path.ends_with(".json") => {
                own.path = format!("{}{more}.json", self.path.trim_end_matches(".json"))
            }
            (true, None) => {
                own.path =
                    self.path.trim_end_matches('/').to_owned() + more + if self.path.ends_with('/') { "/" } else { "" }
            }
            (false, _) => own.parameters.extend((!more.is_empty()).then(|| more.to_owned())),
        }
        own
    }

    /// If it asks for the request's own status, the same query for a draft and for the default status.
    pub fn with_fixed_statuses(&self) -> Vec<String> {
        let text = self.text();
        let echo = self.parameters.iter().find(|it| it.ends_with("'}") && !it.ends_with("''}") && it.contains("|'"));
        let Some((name, value)) = echo.and_then(|echo| echo.split_once('=')) else { return Vec::new() };
        let default = value.split('\'').nth(1).unwrap_or_default();
        let mut statuses = if name.contains("status") { vec![default, "draft"] } else { vec![default] };
        statuses.dedup();
        statuses.iter().map(|status| text.replace(value, status)).collect()
    }

    pub fn text(&self) -> String {
        if self.parameters.is_empty() {
            self.path.clone()
        } else {
            format!("{}?{}", self.path, self.parameters.join("&"))
        }
    }
}

impl Study<'_> {
    /// The collection with the parameters that it needs, and then with all that the sample has.
    pub(super) fn bases(&self) -> Vec<Get> {
        self.bases_at(&Collection::of(&self.sample.request.head))
    }

    /// The same for the first canary's address.
    pub(super) fn bases_by_id(&self) -> Vec<Get> {
        let Some(pattern) = self.made[0].address.as_ref().map(|address| &address.pattern) else { return Vec::new() };
        let mut collection = Collection::of(&self.sample.request.head);
        let (path, query) = pattern.split_once('?').unwrap_or((pattern, ""));
        collection.path = path.into();
        let bases = self.bases_at(&collection).into_iter();
        let restore = |get: Get| Get { path: get.path.replace("{{id}}", "{id}"), ..get };
        bases.map(|get| if query.contains("{id}") { get.with("/{id}") } else { restore(get) }).collect()
    }

    fn bases_at(&self, collection: &Collection) -> Vec<Get> {
        let (mut needed, mut all) = (Vec::new(), Vec::new());
        for (name, value) in &collection.parameters {
            let field = self.sample.fields.iter().find(|it| it.source.to_string() == format!("query.{name}"));
            let literal = escape_braces(&format!("{name}={value}"));
            match field {
                // A GET with the create's own operation might write.
                _ if OPERATIONS.contains(&name.as_str()) => return Vec::new(),
                _ if Collection::is_route(value) => needed.push(literal),
                Some(field) if field.is_namespace() => needed.push(format!("{name}={{query.{name}|''}}")),
                Some(field) if field.is_status() || self.sample.is_varied(field) => {}
                _ => all.push(literal),
            }
        }
        let path = escape_braces(&collection.path);
        let mut bases = vec![
            Get { path: path.clone(), parameters: needed.clone() },
            Get { path, parameters: [needed, all].concat() },
        ];
        bases.dedup();
        bases
    }

    /// What may show drafts. Asking for the request's own status comes last, since a record's status may change.
    pub(super) fn visibilities(&self) -> Vec<String> {
        let guess = || Source::Body(self.sample.home().then(PathStep::Name("status".into())));
        let source = self.status.clone().map_or_else(guess, |field| field.source);
        let name = source.field_name().unwrap_or("status").to_owned();
        let shown = self.made[0].record().and_then(|record| text_at(&record.json, &name.parse().ok()?));
        let defaults =
            shown.filter(|text| text.chars().all(char::is_alphanumeric)).into_iter().chain(["published".into()]);
        let echoes = defaults.map(|default| format!("{name}={{{source}|'{default}'}}"));
        VISIBILITIES.into_iter().map(String::from).chain(echoes).collect()
    }

    pub(super) async fn ask(&self, get: &Get, canary: &Canary, given: Given<'_>) -> Option<Answer> {
        self.site.read(&target(get, canary, given)?).await
    }

    /// The canary in the answer, if that is a success.
    pub(super) async fn list(&self, get: &Get, canary: &Canary, given: Given<'_>) -> Option<Listed> {
        let json = self.ask(get, canary, given).await.filter(Answer::is_acknowledgement)?.json()?;
        let with_id = Record::of(&json, &canary.marker).filter(|record| mentions(&record.json, &canary.marker));
        let Record { at, json: record } = with_id.or_else(|| without_id(&json, &canary.marker))?;
        let is_item = at.steps().last().is_some_and(is_index);
        Some(Listed { records: at.first_steps(at.steps().len() - usize::from(is_item)), record })
    }

    /// Of the targets that show every canary, the one whose records are most like the true answers.
    pub(super) async fn best_of(
        &self,
        base: &Get,
        visibilities: &[String],
        alias: Option<&Source>,
    ) -> Option<(Get, Vec<Listed>)> {
        let mut best = None;
        for visibility in visibilities {
            for view in VIEWS {
                let get = base.with(visibility).with(view);
                let Some(all) = self.list_all(&get, alias).await else { break };
                let score: usize = self.made.iter().zip(&all).map(|(made, listed)| likeness(made, listed)).sum();
                if best.as_ref().is_none_or(|(own, _)| score > *own) {
                    best = Some((score, (get, all)));
                }
            }
        }
        best.map(|(_, best)| best)
    }

    pub(super) async fn list_all(&self, get: &Get, alias: Option<&Source>) -> Option<Vec<Listed>> {
        let mut all = Vec::new();
        for made in self.made.iter().rev() {
            let id = self.id_of(made);
            all.insert(0, self.list(get, made.canary(), Given { alias, id: id.as_deref(), ..Given::default() }).await?);
        }
        Some(all)
    }

    /// The id by which the first canary's address shows a record.
    pub(super) fn id_of(&self, made: &Made) -> Option<String> {
        let field = self.made[0].address.as_ref()?.id_field.as_ref();
        field.and_then(|field| text_at(&made.json()?, field)).or_else(|| Some(made.address.as_ref()?.id.clone()))
    }
}

pub fn target(get: &Get, canary: &Canary, given: Given) -> Option<String> {
    let alias = Known(Source::Alias, given.alias.and_then(|source| canary.text(source)));
    let step = usize::from(given.is_next_page);
    let paging = (Known(Source::Page, Some(1 + step)), Known(Source::Offset, Some(step)));
    get.text()
        .parse::<Template>()
        .ok()?
        .render_target(&((alias, Known(Source::Id, given.id)), (paging, &canary.request)))
}

/// The object around the first field that has `marker`. An echo of the query is in no list, and has nothing beside it.
fn without_id(json: &Json, marker: &str) -> Option<Record> {
    let marked = leaves(json).into_iter().filter(|(_, text)| text.to_lowercase().contains(marker));
    let mut objects = marked.map(|(path, _)| path.first_steps(field_name(&path).0));
    let at = objects.find(|at| at.steps().last().is_some_and(is_index))?;
    Some(Record { json: json.select(&at).pop()?, at })
}

fn likeness(made: &Made, listed: &Listed) -> usize {
    let true_values = made.write.record().map(|record| leaves(&record.json)).unwrap_or_default();
    true_values.iter().filter(|(path, text)| text_at(&listed.record, path).as_ref() == Some(text)).count()
}
