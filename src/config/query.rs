//! A route's questions to the CMS, compiled from `lookup` and `recheck`.

use super::{
    Call, Condition, Expectations, HumanDuration, LookupReply, Regex, SeesAll, Status,
    lookup::{Lookup, Recheck, default_gone_status},
};
use crate::{document::FieldPath, template::Template};

#[derive(Debug)]
pub struct LookupPlan {
    /// Without `has_get`, this only says how to read the answer to a lookup that an earlier configuration stored.
    pub query: Query,
    pub has_get: bool,
    pub newest: Option<Query>,
    pub order: Option<Template>,
    pub id_field: Option<FieldPath>,
    pub details: Option<Query>,
    pub sees_all: Option<SeesAll>,
    /// Asked in the place of `query` before a first create.
    pub existing: Option<Query>,
    pub also_absent: Vec<Query>,
    pub url: Template,
    pub id: Template,
    pub reply: LookupReply,
    pub stable_alias: Option<Regex>,
    pub stable_if: Vec<Condition>,
    pub unstable_if: Vec<Condition>,
    pub shown_if: Vec<Condition>,
}

/// One question to the CMS, and how to read its answer. Every `get` of a route becomes one.
#[derive(Clone, Debug)]
pub struct Query {
    pub get: Call,
    pub shape: AnswerShape,
    /// Statuses that mean that there is no such resource.
    pub absent_status: Vec<Status>,
    /// Fields that mark a resource as deleted, although the CMS still shows it.
    pub gone_if: Vec<Expectations>,
    pub matches: Expectations,
    pub verify: Expectations,
}

#[derive(Clone, Debug)]
pub enum AnswerShape {
    /// A list of resources, or a lone one, at this path or else as the whole body.
    List { at: Option<FieldPath>, total_header: Option<String> },
    /// One page of such a list. It may be empty, and anything but a list means that there is none.
    Page { at: Option<FieldPath>, total_header: Option<String> },
    /// The whole of a resource that was asked for by its id. It is read like a list.
    Details { at: Option<FieldPath> },
    /// The resource that was asked for by its id, as the whole body.
    ById,
}

impl LookupPlan {
    pub(super) fn compile(lookup: Lookup, gone_if: Vec<Expectations>) -> Self {
        let has_get = lookup.get.is_some();
        let page = AnswerShape::Page { at: lookup.records.clone(), total_header: lookup.total_header.clone() };
        let query = Query {
            get: lookup.get.unwrap_or_else(|| Call::get(Template::built_in(""))),
            shape: AnswerShape::List { at: lookup.records, total_header: lookup.total_header },
            absent_status: lookup.absent_status,
            gone_if,
            matches: lookup.matches,
            verify: lookup.verify,
        };
        let variant = |get, matches, verify| Query { get, matches, verify, ..query.clone() };
        let without_checks = |get| variant(get, Expectations::new(), Expectations::new());
        Self {
            existing: lookup.existing.map(|existing| variant(existing.get, existing.matches, existing.verify)),
            also_absent: lookup.also_absent.into_iter().map(Call::get).map(without_checks).collect(),
            order: lookup.newest.as_ref().and_then(|newest| newest.order.clone()),
            id_field: lookup.newest.as_ref().and_then(|newest| newest.id_field.clone()),
            sees_all: lookup.sees_all,
            newest: lookup.newest.map(|it| Query { shape: page, ..variant(it.get, it.matches, it.verify) }),
            details: lookup.details.map(|details| Query {
                shape: AnswerShape::Details { at: details.record },
                absent_status: default_gone_status(),
                ..without_checks(details.get)
            }),
            has_get,
            query,
            url: lookup.url,
            id: lookup.id,
            reply: lookup.reply,
            stable_alias: lookup.stable_alias,
            stable_if: lookup.stable_if,
            unstable_if: lookup.unstable_if,
            shown_if: lookup.shown_if,
        }
    }
}

impl Query {
    /// A question whose whole answer is wanted.
    pub fn plain(get: Call) -> Self {
        Self { get, absent_status: Vec::new(), ..Self::by_address(Vec::new()) }
    }

    pub(super) fn by_address(gone_if: Vec<Expectations>) -> Self {
        Self::by_id(&Recheck {
            get: Call::get(Template::built_in("")),
            gone_status: default_gone_status(),
            gone_if,
            after: HumanDuration::seconds(0),
        })
    }

    pub(super) fn by_id(recheck: &Recheck) -> Self {
        Self {
            get: recheck.get.clone(),
            shape: AnswerShape::ById,
            absent_status: recheck.gone_status.clone(),
            gone_if: recheck.gone_if.clone(),
            matches: Expectations::new(),
            verify: Expectations::new(),
        }
    }
}
