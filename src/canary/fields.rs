//! The fields of a sample request, and what their names and values suggest about them.

use super::record::{is_plain, leaves};
use crate::{
    document::{FieldPath, Form, Json, PathStep},
    request::{Content, Request},
    template::Source,
};

/// Names are compared in lower case, without `_` and `-`. In each list the likeliest comes first.
const ALIASES: [&str; 16] = [
    "slug",
    "alias",
    "postname",
    "wpslug",
    "handle",
    "permalink",
    "urlkey",
    "urltitle",
    "urlalias",
    "urlname",
    "urlsegment",
    "seourl",
    "shortname",
    "externalid",
    "identifier",
    "sku",
];
/// These name a record in some systems, and are shared by many records in others.
const DOUBTFUL_ALIASES: [&str; 8] = ["key", "path", "uri", "ref", "reference", "code", "username", "email"];
const TITLES: [&str; 8] = ["title", "posttitle", "headline", "pagetitle", "heading", "subject", "name", "label"];
/// What an alias may be unique within.
const NAMESPACES: [&str; 13] = [
    "locale",
    "lang",
    "language",
    "langcode",
    "site",
    "siteid",
    "parent",
    "parentid",
    "namespace",
    "publishingnamespace",
    "section",
    "channel",
    "space",
];
/// A name that ends in one of these holds a choice or a reference, which must stay as it is.
const CHOICES: [&str; 22] = [
    "status",
    "state",
    "type",
    "kind",
    "format",
    "template",
    "layout",
    "category",
    "author",
    "tag",
    "tags",
    "id",
    "action",
    "visibility",
    "theme",
    "class",
    "role",
    "zone",
    "model",
    "collection",
    "version",
    "password",
];
/// A value this long, under a name that says nothing, may well be a credential.
pub(super) const SHORTEST_TOKEN: usize = 16;
/// The words by which a request publishes, each with the JSON that makes a draft in its place.
const PUBLISHING: [(&[&str], &[&str], &str); 4] = [
    (&["status", "poststatus", "state"], &["publish", "published", "live", "public"], "\"draft\""),
    (&["published", "ispublished", "publish", "live"], &["true"], "false"),
    (&["draft", "isdraft"], &["false"], "true"),
    (&["action"], &["publish"], "null"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SampleField {
    pub source: Source,
    pub text: String,
}

/// The name that says what a field is: in `title.raw`, `title.en` and `title.0.value` it is `title`.
pub fn field_name(path: &FieldPath) -> (usize, String) {
    let is_wrapper = |name: &str| {
        let language = name.split('-').next().unwrap_or_default();
        ["raw", "value", "rendered", "current"].contains(&name)
            || name.bytes().all(|byte| byte.is_ascii_digit())
            || (language.len() == 2 && name != "id")
    };
    let names: Vec<_> = path.steps().iter().filter_map(PathStep::name).collect();
    let depth = names.iter().rposition(|name| !is_wrapper(name)).unwrap_or_default();
    (depth, names.get(depth).unwrap_or(&"").to_lowercase().replace(['_', '-'], ""))
}

impl SampleField {
    /// The fields of the body, or of its GraphQL mutation, and then those of the query.
    pub fn all_of(request: &Request) -> Vec<Self> {
        let (root, in_body): (fn(_) -> _, _) = match (&request.content, request.clone().graphql()) {
            (_, Ok(graphql)) if graphql.selection.is_some() => {
                let mut arguments = leaves(&graphql.summary);
                arguments.retain(|(path, _)| path.steps()[0].name() == Some("args"));
                (Source::Graphql, arguments)
            }
            (Content::Json(json), _) => (Source::Body, leaves(json)),
            (Content::Form(form), _) => (Source::Body, form_leaves(form)),
            _ => (Source::Body, Vec::new()),
        };
        let in_query = form_leaves(&request.head.query).into_iter().map(|(path, text)| (Source::Query(path), text));
        let all = in_body.into_iter().map(|(path, text)| (root(path), text)).chain(in_query);
        all.map(|(source, text)| Self { source, text }).collect()
    }

    pub fn path(&self) -> FieldPath {
        match &self.source {
            Source::Body(path) | Source::Query(path) | Source::Graphql(path) => path.clone(),
            _ => FieldPath::default(),
        }
    }

    pub fn name(&self) -> String {
        field_name(&self.path()).1
    }

    /// The object that the field is a member of.
    pub fn container(&self) -> FieldPath {
        let path = self.path();
        path.first_steps(field_name(&path).0)
    }

    /// `None` unless the field may be the record's alias. The lowest is the likeliest.
    pub(super) fn alias_rank(&self) -> Option<usize> {
        let name = self.name();
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
        let looks_like_slug = self.text.contains('-')
            && self.text.split('-').all(is_word)
            && self.text.bytes().any(|byte| byte > b'f')
            && matches!(self.source, Source::Body(_) | Source::Graphql(_));
        let by_value = looks_like_slug && !self.is_choice() && !self.is_secret();
        let by_name =
            ALIASES.iter().chain(&DOUBTFUL_ALIASES).position(|own| *own == name).filter(|_| !self.is_secret());
        by_name.or(by_value.then_some(usize::MAX))
    }

    pub fn is_named_like_alias(&self) -> bool {
        ALIASES.contains(&self.name().as_str()) || ["slug", "alias"].iter().any(|word| self.name().ends_with(word))
    }

    pub(super) fn title_rank(&self) -> Option<usize> {
        TITLES.iter().position(|own| *own == self.name())
    }

    pub fn is_namespace(&self) -> bool {
        NAMESPACES.contains(&self.name().as_str())
    }

    pub(super) fn is_choice(&self) -> bool {
        self.is_namespace() || CHOICES.iter().any(|choice| self.name().ends_with(choice))
    }

    /// In a body, `key` and `url_key` are ordinary fields, so this is narrower than the test for a header's name.
    pub fn is_secret(&self) -> bool {
        let name = self.name();
        let looks_random = self.text.len() >= SHORTEST_TOKEN && self.text.bytes().all(|it| it.is_ascii_alphanumeric());
        let may_be_token = name == "key" || (matches!(self.source, Source::Query(_)) && self.title_rank().is_none());
        ["password", "passwd", "token", "secret", "apikey"].iter().any(|word| name.ends_with(word))
            || ["auth", "pass", "pwd", "pw", "sid", "session", "sessionid", "sig", "signature"].contains(&name.as_str())
            || (looks_random && may_be_token && !ALIASES.contains(&name.as_str()))
    }

    /// Whether the field says if the record is published.
    pub fn is_status(&self) -> bool {
        PUBLISHING.iter().any(|(names, ..)| names.contains(&self.name().as_str()))
    }

    /// If the field publishes the record, the JSON that makes a draft in its place.
    pub(super) fn draft_value(&self) -> Option<&'static str> {
        let (name, text) = (self.name(), self.text.trim().to_lowercase());
        let fits = |(names, texts, _): &&(&[&str], &[&str], _)| names.contains(&&*name) && texts.contains(&&*text);
        PUBLISHING.iter().find(fits).map(|(.., draft)| *draft)
    }
}

fn form_leaves(form: &Form) -> Vec<(FieldPath, String)> {
    let mut all = Vec::new();
    for entry in form.entries.iter().filter(|entry| entry.filename.is_none() && !entry.value.is_empty()) {
        let name = String::from_utf8_lossy(&entry.name).replace(']', "");
        if !name.split('[').all(is_plain) {
            continue;
        }
        let path = name.split('[').fold(FieldPath::default(), |path, name| path.then(PathStep::Name(name.into())));
        match Json::parse(&entry.value).ok().filter(|json| json.is_object() && form.reads_json) {
            Some(json) => all.extend(leaves(&json).into_iter().map(|(inner, text)| (path.join(&inner), text))),
            None => all.push((path, String::from_utf8_lossy(&entry.value).into_owned())),
        }
    }
    all
}
