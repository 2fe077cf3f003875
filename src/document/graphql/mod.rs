//! Reads a GraphQL request: which fields it runs, with which arguments, and what it selects of their results.

mod arguments;
mod selection;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use apollo_parser::{
    Parser,
    cst::{self, CstNode},
};
use arguments::Variables;
pub use selection::Selection;
use serde_json::json;

use super::Json;

const DEEPEST: usize = 100;
const MOST_TOKENS: usize = 100_000;

#[derive(Clone, Debug)]
pub struct GraphQl {
    /// The fields of its mutations. A request that only reads has none.
    pub mutations: Vec<String>,
    /// `operation`, and for a lone mutation also `field` and `args`.
    pub summary: Json,
    /// What a lone mutation selects.
    pub selection: Option<Selection>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GraphQlError {
    #[error("it is a persisted query, which has no text")]
    Persisted,
    #[error("{0}")]
    Invalid(String),
}

/// The operation that a request runs, and the fragments of its document.
struct Operation {
    definition: cst::OperationDefinition,
    fragments: HashMap<String, cst::FragmentDefinition>,
    variables: Variables,
}

impl GraphQl {
    /// `body` is `{query, variables, operationName}`, or a list of those.
    pub fn read(body: &Json) -> Result<Self, GraphQlError> {
        if !body.is_list() {
            return Self::read_one(body);
        }
        let all = body.items().iter().map(Self::read_one).collect::<Result<Vec<_>, _>>()?;
        Self::of_many(all.into_iter().flat_map(|one| one.mutations).collect())
    }

    pub fn read_text(query: &str) -> Result<Self, GraphQlError> {
        Self::read_one(&parse(json!({ "query": query }).to_string())?)
    }

    fn read_one(body: &Json) -> Result<Self, GraphQlError> {
        let operation = Operation::parse(body)?;
        if operation.definition.operation_type().is_none_or(|kind| kind.mutation_token().is_none()) {
            return Self::of_many(Vec::new());
        }
        let mut fields = Vec::new();
        operation.collect_fields(operation.definition.selection_set(), &mut HashSet::new(), &mut fields, 0)?;
        let [field] = &fields[..] else { return Self::of_many(fields.iter().map(|it| text_of(it.name())).collect()) };

        let (name, arguments) = (text_of(field.name()), operation.variables.write_arguments(field.arguments())?);
        let summary = format!(r#"{{"operation":"mutation","field":{},"args":{arguments}}}"#, json!(name));
        Ok(Self { mutations: vec![name], summary: parse(summary)?, selection: Some(Selection::of(field, &operation)) })
    }

    fn of_many(mutations: Vec<String>) -> Result<Self, GraphQlError> {
        let summary = json!({ "operation": if mutations.is_empty() { "query" } else { "mutation" } });
        Ok(Self { mutations, summary: parse(summary.to_string())?, selection: None })
    }
}

impl Operation {
    fn parse(body: &Json) -> Result<Self, GraphQlError> {
        let text = |name| body.member(name).and_then(|value| value.field().text().map(str::to_owned));
        let Some(query) = text("query") else {
            let is_persisted = ["extensions", "id", "documentId"].iter().any(|name| body.member(name).is_some());
            return Err(if is_persisted { GraphQlError::Persisted } else { invalid("it has no `query`") });
        };
        let tree = Parser::new(&query).recursion_limit(DEEPEST).token_limit(MOST_TOKENS).parse();
        match tree.errors().next() {
            Some(error) if error.is_limit() => {
                return Err(invalid(format!("it has more than {MOST_TOKENS} tokens or {DEEPEST} levels")));
            }
            Some(error) => return Err(invalid(format!("{} at byte {} of `query`", error.message(), error.index()))),
            None => {}
        }

        let (wanted, mut operations, mut fragments) = (text("operationName"), Vec::new(), HashMap::new());
        for definition in tree.document().definitions() {
            let name = text_of(definition.name());
            match definition {
                cst::Definition::FragmentDefinition(fragment) => drop(fragments.insert(name, fragment)),
                cst::Definition::OperationDefinition(operation) if wanted.iter().all(|wanted| *wanted == name) => {
                    operations.push(operation);
                }
                _ => {}
            }
        }
        let Ok([definition]) = <[_; 1]>::try_from(operations) else {
            return Err(invalid("`operationName` does not name one of its operations"));
        };
        let variables = Variables::new(&definition, body.member("variables"));
        Ok(Self { definition, fragments, variables })
    }

    /// The fields of `set` that will run, also those in its fragments.
    fn collect_fields(
        &self,
        set: Option<cst::SelectionSet>,
        spread: &mut HashSet<String>,
        fields: &mut Vec<cst::Field>,
        depth: usize,
    ) -> Result<(), GraphQlError> {
        if depth > DEEPEST {
            return Err(invalid(format!("its fragments have more than {DEEPEST} levels")));
        }
        for selection in set.iter().flat_map(cst::SelectionSet::selections) {
            if self.variables.skips(selection.syntax().children().find_map(cst::Directives::cast)) {
                continue;
            }
            let inner = match selection {
                cst::Selection::Field(field) => {
                    fields.extend(Some(field).filter(|field| text_of(field.name()) != "__typename"));
                    continue;
                }
                cst::Selection::InlineFragment(fragment) => fragment.selection_set(),
                cst::Selection::FragmentSpread(fragment) => {
                    let name = fragment_name(&fragment);
                    self.fragments.get(&name).filter(|_| spread.insert(name)).and_then(|it| it.selection_set())
                }
            };
            self.collect_fields(inner, spread, fields, depth + 1)?;
        }
        Ok(())
    }
}

/// Why a GraphQL answer is no success, whatever its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The answer does not say whether the mutation ran.
    Errors,
    /// The mutation ran, and the errors are about a part of its result, or about another field.
    AfterWrite,
}

impl Failure {
    /// `None` for a success. A list has the answers to several requests.
    pub fn of(answer: &Json) -> Option<Self> {
        let answers = if answer.is_list() { answer.items() } else { vec![answer.clone()] };
        let all = |name| answers.iter().filter_map(move |answer| answer.member(name)).flat_map(|it| it.items());
        let has_result = all("data").any(|result| result.field().is_present());
        let is_about_result = |error: Json| error.member("path").is_some_and(|path| path.items().len() > 1);
        match all("errors").next() {
            None if all("data").next().is_some() => None,
            _ if has_result || all("errors").any(is_about_result) => Some(Self::AfterWrite),
            _ => Some(Self::Errors),
        }
    }
}

fn text_of(name: Option<cst::Name>) -> String {
    name.map(|name| name.text().to_string()).unwrap_or_default()
}

fn fragment_name(spread: &cst::FragmentSpread) -> String {
    text_of(spread.fragment_name().and_then(|name| name.name()))
}

fn parse(json: String) -> Result<Json, GraphQlError> {
    Json::parse(&json.into()).map_err(invalid)
}

fn invalid(cause: impl ToString) -> GraphQlError {
    GraphQlError::Invalid(cause.to_string())
}
