//! A user's sample request, and the canaries that are made from it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use http::Method;

use super::{
    edit::{with_json, with_target, with_text},
    fields::SampleField,
    record::{Record, leaves},
};
use crate::{
    document::{FieldPath, PathStep},
    ledger::is_random,
    random::random_uuid,
    request::{Content, IDEMPOTENCY_KEY, Request},
    template::{Source, Values},
};

pub struct Sample {
    pub request: Request,
    pub fields: Vec<SampleField>,
    /// The fields that may be the alias, the likeliest first. Each canary has values of its own in them.
    pub aliases: Vec<SampleField>,
    /// The text that gets each canary's name in front.
    pub title: Option<SampleField>,
    /// How every canary's name begins.
    pub prefix: String,
    key_values: Vec<SampleField>,
    run: String,
    count: AtomicUsize,
}

#[derive(Clone)]
pub struct Canary {
    /// The part of the canary's name that no other has. It survives whatever a CMS does to punctuation.
    pub marker: String,
    pub name: String,
    pub request: Request,
    /// It has another canary's alias, so the CMS may answer with that one's record.
    pub(super) shares_alias: bool,
}

impl Sample {
    /// `key_values` are the values that a route is known to make its alias of, with their texts.
    pub fn new(request: Request, command: &str, key_values: Vec<SampleField>) -> Result<Self, String> {
        let fields = SampleField::all_of(&request);
        let is_name = |field: &&SampleField| field.alias_rank().or(field.title_rank()).is_some();
        // A title or slug further down is that of a tag or an author, and changing it would make another record.
        let names = fields.iter().filter(is_name).chain(&key_values);
        let container = names.map(SampleField::container).min_by_key(|container| container.steps().len());
        let is_own = |field: &&SampleField| Some(field.container()) == container || field.path().steps().len() == 1;

        let mut aliases: Vec<_> =
            fields.iter().filter(is_own).filter(|it| it.alias_rank().is_some()).cloned().collect();
        aliases.sort_by_key(SampleField::alias_rank);
        aliases.retain(|field| !key_values.contains(field));
        aliases.splice(..0, key_values.clone());
        let others = || fields.iter().filter(|field| !aliases.contains(field));
        let by_name = others().filter(is_own).filter(|it| it.title_rank().is_some()).min_by_key(|it| it.title_rank());
        let is_prose = |it: &&SampleField| it.text.contains(' ') && !it.is_choice() && !it.is_secret();
        // An XML-RPC password has only a number for a name.
        let is_named = |it: &&SampleField| it.name() != "params" && !it.text.starts_with(['{', '[']);
        let title = by_name.or_else(|| others().filter(is_named).find(is_prose)).cloned();

        let run: String = (0..6).map(|_| fastrand::lowercase()).collect();
        let prefix = format!("oncegate-{command}-{run}");
        let sample = Self { request, fields, aliases, title, prefix, key_values, run, count: AtomicUsize::default() };
        sample.check().map(|()| sample)
    }

    /// Refuses a sample that may change a record that exists, or whose copies could not be recognised.
    fn check(&self) -> Result<(), String> {
        const REMEDY: &str = "give a request that creates a record";
        if self.request.methods().all().any(|method| method != Method::POST) {
            return Err(format!("only a POST is sent, since another method may change a record; {REMEDY}"));
        }
        let routed = self.fields.iter().filter(|it| matches!(it.source, Source::Query(_)) && it.text.starts_with('/'));
        let path = String::from_utf8_lossy(self.request.head.path()).into_owned();
        for path in routed.map(|field| &field.text).chain([&path]) {
            let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let is_varied = self.aliases.iter().any(|alias| alias.text == last);
            if !is_varied && (last.parse::<u64>().is_ok() || is_random(last)) {
                return Err(format!("the path ends in the id `{last}`, so it may change that record; {REMEDY}"));
            }
        }
        if let Some(id) = self.own_id().filter(|id| !is_random(&id.text) && !self.aliases.contains(id)) {
            return Err(format!("with `{}` it may change the record of that id; take that field out", id.source));
        }
        let has_file = !self.request.get(&Source::FileName).is_empty();
        if self.fields.is_empty() && self.aliases.is_empty() && !has_file {
            let cause = if self.request.sent.is_empty() { "is empty" } else { "is neither JSON nor a form" };
            return Err(format!("its body {cause}"));
        }
        if self.title.is_none() && !has_file && !self.aliases.iter().any(|alias| takes_name(&alias.text)) {
            return Err("it has no text in which a canary could be recognised; add a title or a slug".into());
        }
        if let Some(field) = self.title.iter().chain(&self.aliases).find(|field| self.garbles_name(field)) {
            return Err(format!("a canary's name cannot be written in the charset of `{}`; use UTF-8", field.source));
        }
        Ok(())
    }

    /// The name is ASCII, which a charset such as UTF-16 reads as other letters.
    fn garbles_name(&self, SampleField { source, .. }: &SampleField) -> bool {
        let has_name = |changed: Request| changed.get(source).iter().any(|it| it.text() == Some(&self.prefix));
        self.request.is_converted
            && matches!(source, Source::Body(_))
            && !with_text(&self.request, source, &self.prefix).is_some_and(has_name)
    }

    fn own_id(&self) -> Option<&SampleField> {
        let containers: Vec<_> = self.aliases.iter().chain(&self.title).map(SampleField::container).collect();
        let is_own = |field: &SampleField| {
            let is_argument = matches!(field.source, Source::Graphql(_)) && field.path().steps().len() == 2;
            field.path().steps().len() == 1 || is_argument || containers.contains(&field.container())
        };
        // In a POST to `/posts`, `post_id` is the record's own, and not a reference.
        let path = String::from_utf8_lossy(self.request.head.path()).to_lowercase();
        let collection = path.trim_end_matches('/').rsplit('/').next().and_then(|last| last.split('.').next());
        let of_collection = format!("{}id", cruet::to_singular(collection.unwrap_or_default()).replace(['_', '-'], ""));
        let names = ["id", "documentid", "uuid", "nid", "pk", &of_collection];
        self.fields.iter().find(|field| names.contains(&&*field.name()) && is_own(field))
    }

    /// The object of the body that has the record's fields.
    pub fn home(&self) -> FieldPath {
        self.title.iter().chain(&self.aliases).next().map(SampleField::container).unwrap_or_default()
    }

    pub fn is_varied(&self, field: &SampleField) -> bool {
        self.aliases.iter().chain(&self.title).any(|own| own == field)
    }

    pub fn canary(&self) -> Canary {
        let number = format!("{:02}", self.count.fetch_add(1, Relaxed) + 1);
        let name = format!("{}{number}", self.prefix);
        let mut request = self.request.clone();
        for alias in self.aliases.iter().chain(self.own_id()) {
            request = changed(request, alias, &alias_like(&alias.text, &name));
        }
        if let Some(title) = &self.title {
            request = changed(request, title, &format!("{name} {}", title.text));
        }
        for (source, joint) in [(Source::FileName, "-"), (Source::Header(IDEMPOTENCY_KEY), "")] {
            if let Some(text) = self.request.get(&source).pop().and_then(|it| it.text().map(str::to_owned)) {
                let new = if joint.is_empty() { random_uuid() } else { format!("{name}{joint}{text}") };
                request = with_text(&request, &source, &new).unwrap_or(request);
            }
        }
        Canary { marker: format!("{}{number}", self.run), name, request, shares_alias: false }
    }

    /// Stops changing a value that only looks like a slug, and may be a reference. Says whether there was one.
    /// A field that is named like an alias is never sent as it is, since a CMS may update the record that has it.
    pub fn keep_weakest_alias(&mut self) -> bool {
        let has_other_text = self.title.is_some() || self.aliases.len() > 1;
        has_other_text
            && self
                .aliases
                .pop_if(|alias| alias.alias_rank() == Some(usize::MAX) && !self.key_values.contains(alias))
                .is_some()
    }

    /// A canary that is a draft, if `record`, which the sample made, is published. No draft sample is ever published.
    pub fn draft(&self, record: Option<&Record>) -> Option<Canary> {
        let home = self.home();
        let shown: Vec<_> = record.iter().flat_map(|record| leaves(&record.json)).collect();
        let shown = shown.into_iter().filter(|(path, _)| path.steps().len() == 1);
        let shown: Vec<_> =
            shown.map(|(path, text)| SampleField { source: Source::Body(home.join(&path)), text }).collect();
        let near = self.fields.iter().filter(|field| field.container().steps().len() <= home.steps().len() + 1);
        let (source, json) = match near.chain(&shown).find(|field| field.is_status()) {
            Some(status) => (status.source.clone(), status.draft_value()?),
            // Such a CMS takes the status in the query.
            None if shown.iter().any(|field| field.path().last_name() == Some("publishedAt")) => {
                (Source::Query(FieldPath::default().then(PathStep::Name("status".into()))), "draft")
            }
            None => return None,
        };
        self.canary().edited(|request| with_json(request, &source, json))
    }

    /// A canary whose alias has capitals, a space and an accent, which many a CMS rewrites.
    pub fn with_odd_alias(&self, alias: &Source) -> Option<Canary> {
        self.with_alias_ending(alias, " Café")
    }

    pub fn with_alias_ending(&self, source: &Source, ending: &str) -> Option<Canary> {
        let alias = self.aliases.iter().find(|alias| alias.source == *source && takes_name(&alias.text))?;
        let canary = self.canary();
        let text = alias_like(&alias.text, &format!("{}{ending}", canary.name));
        canary.edited(|request| with_text(request, source, &text))
    }

    /// A canary with the same `alias` as `first`.
    pub fn with_alias_of(&self, first: &Canary, alias: &Source) -> Option<Canary> {
        self.title.as_ref()?;
        let canary = Canary { shares_alias: true, ..self.canary() };
        canary.edited(|request| with_text(request, alias, &first.text(alias)?))
    }

    /// Canaries that a CMS should refuse, with a list in the place of a text. Each is still recognisable if it is taken.
    pub fn with_wrong_types(&self) -> Vec<Canary> {
        let title = self.title.iter().filter(|_| self.aliases.iter().any(|alias| takes_name(&alias.text)));
        // What a CMS makes of a wrong status is not known, so a draft keeps its own.
        let status = self.fields.iter().find(|field| field.draft_value().is_some() && field.source.in_body().is_some());
        let wrong = |field: &SampleField| {
            self.canary().edited(|request| with_json(request, &field.source, r#"[{"wrong":"type"}]"#))
        };
        title.chain(status).filter_map(wrong).collect()
    }
}

impl Canary {
    pub fn text(&self, source: &Source) -> Option<String> {
        self.request.get(source).pop()?.text().map(str::to_owned)
    }

    pub fn edited(&self, edit: impl FnOnce(&Request) -> Option<Request>) -> Option<Self> {
        Some(Self { request: edit(&self.request)?, ..self.clone() })
    }
}

fn changed(request: Request, field: &SampleField, text: &str) -> Request {
    let changed = match &field.source {
        Source::Path(_) => {
            let target = String::from_utf8_lossy(&request.head.target);
            target
                .rsplit_once(&field.text)
                .map(|(before, after)| with_target(&request, &[before, text, after].concat()))
        }
        source if text.parse::<u64>().is_ok() && is_number(&request, source) => with_json(&request, source, text),
        source => with_text(&request, source, text),
    };
    changed.unwrap_or(request)
}

fn is_number(request: &Request, source: &Source) -> bool {
    let (Source::Body(path), Content::Json(json)) = (source, &request.content) else { return false };
    json.select(path).pop().is_some_and(|value| !value.bytes().starts_with(b"\""))
}

fn takes_name(alias: &str) -> bool {
    !is_random(alias) && alias.parse::<u64>().is_err()
}

/// A new value of the same kind as `old`: a UUID, a number, an e-mail address, or a path with another last part.
fn alias_like(old: &str, name: &str) -> String {
    if is_random(old) {
        return random_uuid();
    }
    if !takes_name(old) {
        return fastrand::u32(1 << 30..1 << 31).to_string();
    }
    if let Some((_, domain)) = old.split_once('@') {
        return format!("{name}@{domain}");
    }
    let trimmed = old.trim_end_matches('/');
    let folder = trimmed.rfind('/').map_or("", |slash| &old[..=slash]);
    format!("{folder}{name}{}", &old[trimmed.len()..])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{config::Size, request::Head};

    fn sample(method: Method, target: &str, body: &Value) -> Result<Sample, String> {
        let head = Head::new(method, target.as_bytes(), Default::default());
        Sample::new(Request::new(head, body.to_string().into(), Size(usize::MAX)), "drill", Vec::new())
    }

    /// The body of the first canary, with `NAME` for its name.
    fn canary_of(body: &Value) -> Value {
        let canary = sample(Method::POST, "/a", body).unwrap().canary();
        serde_json::from_str(&String::from_utf8_lossy(&canary.request.sent).replace(&canary.name, "NAME")).unwrap()
    }

    #[test]
    fn a_canary_has_its_own_title_and_alias_and_the_sample_s_references() {
        let post = |title: &str, slug: &str| json!({ "posts": [{ "title": title, "slug": slug, "layout": "two-columns", "tags": [{ "name": "News" }] }] });
        assert_eq!(canary_of(&post("Hi", "hi")), post("NAME Hi", "NAME"));
        assert_eq!(
            canary_of(&json!({ "title": [{ "value": "Hi" }], "path": "/blog/hi/" })),
            json!({ "title": [{ "value": "NAME Hi" }], "path": "/blog/NAME/" })
        );
        assert_eq!(
            canary_of(
                &json!({ "query": r#"mutation($t: String) { add(slug: "hi", title: $t) { id } }"#, "variables": { "t": "Hi" } })
            ),
            json!({ "query": r#"mutation($t: String) { add(slug: "NAME", title: $t) { id } }"#, "variables": { "t": "NAME Hi" } })
        );
    }

    #[test]
    fn a_sample_in_another_charset_gives_a_named_canary_or_is_refused() {
        let in_charset = |charset: &str, body: &'static str| {
            let content_type = format!("application/x-www-form-urlencoded; charset={charset}").parse().unwrap();
            let headers = [(http::header::CONTENT_TYPE, content_type)].into_iter().collect();
            let request = Request::new(Head::new(Method::POST, b"/a", headers), body.into(), Size(usize::MAX));
            Sample::new(request, "drill", Vec::new())
        };
        let canary = in_charset("ISO-8859-1", "title=Caf%E9+news").unwrap().canary();
        assert!(String::from_utf8_lossy(&canary.request.sent).contains(&canary.name));
        assert!(in_charset("UTF-16LE", "title=H%00i%00").err().unwrap().contains("use UTF-8"));
    }

    #[test]
    fn a_sample_that_may_change_a_record_is_refused() {
        let titled = json!({ "title": "Hi" });
        for (method, target, body, cause) in [
            (Method::PUT, "/a/hi", &titled, "only a POST"),
            (Method::POST, "/a?_method=DELETE", &titled, "only a POST"),
            (Method::POST, "/a/12/", &titled, "ends in the id `12`"),
            (Method::POST, "/?rest_route=/a/12", &titled, "ends in the id `12`"),
            (Method::POST, "/a?id=12", &titled, "query.id"),
            (Method::POST, "/a", &json!({ "data": { "id": 12, "title": "Hi" } }), "body.data.id"),
            (Method::POST, "/a", &json!({ "vote": 1 }), "no text"),
            (Method::POST, "/a", &json!("```json"), "neither JSON nor a form"),
        ] {
            assert!(sample(method, target, body).err().unwrap().contains(cause), "{target} {body}");
        }
    }
}
