//! A request that the gate makes to the CMS, and the documents that the gate writes itself.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::json;

use super::{pasted, serde_helpers::TextOrMap};
use crate::{
    document::XmlRpc,
    template::{Source, Template, Tree, Values},
};

/// A GET of `target`, or with a body a POST.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "TextOrMap<Template, Post>")]
#[schemars(with = "TextOrMap<Template, Post>", inline)]
pub struct Call {
    pub target: Template,
    pub body: Option<Body>,
    /// In the place of a body: the field from which the caller's selection is asked.
    pub graphql: Option<GraphqlField>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Post {
    /// The path and query to send the POST to. The request must only read.
    post: Template,
    /// The body as JSON. Each string in it is a template.
    json: Option<Tree>,
    /// Use this instead of `json` for an XML-RPC call, written as `{ method, params }`.
    xmlrpc: Option<Tree>,
    /// Use this instead of `json` in `reply.get`, to fetch the record by a GraphQL query. The query's field must have
    /// the same type as the mutation's result.
    graphql: Option<GraphqlField>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GraphqlField {
    /// The name of the query's field.
    field: Template,
    /// The field's arguments that are strings. An argument is left out if its value is absent.
    #[serde(default)]
    strings: BTreeMap<String, Template>,
    /// The field's arguments that are values of an enum. An argument is left out if its value is absent.
    #[serde(default)]
    enums: BTreeMap<String, Template>,
}

#[derive(Clone, Debug)]
pub enum Body {
    Json(Tree),
    XmlRpc(Tree),
}

/// A body and its Content-Type.
pub type Written = (&'static str, String);

impl Call {
    pub fn get(target: Template) -> Self {
        Self { target, body: None, graphql: None }
    }

    pub fn templates(&self) -> Vec<&Template> {
        let in_field =
            self.graphql.iter().flat_map(|it| it.strings.values().chain(it.enums.values()).chain([&it.field]));
        let in_body = self.body.iter().flat_map(|body| body.tree().templates());
        std::iter::once(&self.target).chain(in_body).chain(in_field).collect()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.templates().into_iter().flat_map(Template::sources)
    }

    pub fn method(&self) -> http::Method {
        if self.body.is_some() || self.graphql.is_some() { http::Method::POST } else { http::Method::GET }
    }
}

impl GraphqlField {
    /// The field with its arguments. `None` if a value that must be a name is not one.
    pub fn write(&self, values: &impl Values) -> Option<String> {
        let name = |text: String| Some(text).filter(|text| text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        let strings = self
            .strings
            .iter()
            .filter_map(|(own, value)| Some(Some(format!("{own}: {}", json!(value.render(values)?)))));
        let enums = self
            .enums
            .iter()
            .filter_map(|(own, value)| Some(name(value.render(values)?).map(|it| format!("{own}: {it}"))));
        let arguments = strings.chain(enums).collect::<Option<Vec<_>>>()?;
        Some(format!("{}({})", name(self.field.render(values)?)?, arguments.join(", ")))
    }
}

impl Body {
    /// `None` unless exactly one is given.
    pub(super) fn one_of(json: Option<Tree>, xmlrpc: Option<Tree>) -> Option<Self> {
        json.map(Self::Json).xor(xmlrpc.map(Self::XmlRpc))
    }

    pub fn tree(&self) -> &Tree {
        let (Self::Json(tree) | Self::XmlRpc(tree)) = self;
        tree
    }

    pub fn write_query(&self, values: &impl Values) -> Option<Written> {
        let document = self.tree().render_whole(values)?;
        Some(match self {
            Self::Json(_) => ("application/json", document.to_string()),
            Self::XmlRpc(_) => (XmlRpc::MEDIA_TYPE, XmlRpc::write(&document)),
        })
    }

    pub fn write_answer(&self, values: &impl Values) -> Option<Written> {
        let document = self.tree().render(values)?;
        Some(match self {
            Self::Json(_) => ("application/json", document.to_string()),
            Self::XmlRpc(_) => (XmlRpc::MEDIA_TYPE, XmlRpc::write(&json!({ "result": document }))),
        })
    }
}

impl TryFrom<TextOrMap<Template, Post>> for Call {
    type Error = &'static str;

    fn try_from(written: TextOrMap<Template, Post>) -> Result<Self, Self::Error> {
        let Post { post, json, xmlrpc, graphql } = match written {
            TextOrMap::Text(target) => return Ok(Self::get(target)),
            TextOrMap::Map(post) => post,
        };
        if graphql.is_some() && json.is_none() && xmlrpc.is_none() {
            return Ok(Self { target: post, body: None, graphql });
        }
        let names_method =
            |tree: &Tree| matches!(tree, Tree::Map(members) if members.iter().any(|it| it.0 == "method"));
        if !xmlrpc.iter().all(names_method) {
            return Err("write `xmlrpc` as { method: NAME, params: [...] }");
        }
        let body = Body::one_of(json, xmlrpc).filter(|_| graphql.is_none());
        let body = body.ok_or("with `post`, give either `json` or `xmlrpc`, or in `reply` `graphql`")?;
        Ok(Self { target: post, body: Some(body), graphql: None })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.target)?;
        self.body.iter().try_for_each(|body| write!(f, " {}", body.tree()))
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(super::yaml::TREE, TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> de::Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Tree, E> {
        pasted::check_template(text).and_then(|()| text.parse()).map(Tree::Text).map_err(E::custom)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Tree::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Tree::Map)
    }
}

impl JsonSchema for Tree {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Tree".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}
