//! Reads the answer to a query: its list, and the key's resource in it.

use super::{Listing, LookupRequest, checks::render_checks};
use crate::{
    config::{AnswerShape, LookupPlan, Query},
    document::{Field, FieldPath, Json},
    ledger::{LookupResult, LookupSpec, Purpose, Resource},
    template::{Source, Values},
    upstream::Answer,
};

/// A list of this length may have a further page.
const SMALLEST_PAGE: usize = 10;

pub(super) fn read(query: &Query, answer: &Answer) -> LookupResult<Listing> {
    let (status, body) = (answer.status, answer.json());
    if status >= 500 {
        return LookupResult::Unavailable(format!("the lookup was answered {status}"));
    }
    if answer.is_html() {
        return LookupResult::Unclear(format!("the lookup was answered {status} with an HTML page"));
    }
    // Only the CMS's API can say that an id is gone. A 404 that is not JSON may come from a proxy in front of it.
    let may_mean_absent = body.is_some() || !matches!(query.shape, AnswerShape::ById);
    if may_mean_absent && query.absent_status.iter().any(|absent| absent.fits(status)) {
        return LookupResult::Empty;
    }
    if !(200..300).contains(&status) {
        return LookupResult::Unclear(format!("the lookup was answered {status}"));
    }
    let Some(body) = body else { return LookupResult::Unclear("the lookup's answer is not JSON".into()) };
    if let Some(code) = answer.fault() {
        let no_values = crate::template::Known::<u8>(Source::Id, None);
        let is_by_id = matches!(query.shape, AnswerShape::ById | AnswerShape::Details { .. });
        if is_by_id && is_gone(query, &body, &no_values) {
            return LookupResult::Empty;
        }
        let why = format!("the lookup was answered with the fault {code}");
        return if code.starts_with('5') { LookupResult::Unavailable(why) } else { LookupResult::Unclear(why) };
    }
    let total = match &query.shape {
        AnswerShape::ById => return LookupResult::Found(Listing { resources: vec![body.clone()], body, total: None }),
        AnswerShape::Details { .. } => None,
        AnswerShape::List { total_header, .. } | AnswerShape::Page { total_header, .. } => {
            total_header.as_ref().and_then(|name| answer.headers.get(name))
        }
    };
    let is_page = matches!(query.shape, AnswerShape::Page { .. });
    let resources = match list_in(&body, query) {
        Some(list) if list.is_list() => list.items(),
        _ if is_page => return LookupResult::Empty,
        Some(resource) if resource.is_object() => vec![resource],
        _ => return LookupResult::Unclear("the lookup's answer has no list or record where `records` says".into()),
    };
    if !resources.is_empty() || is_page {
        let total = total.and_then(|total| total.to_str().ok()?.trim().parse().ok());
        return LookupResult::Found(Listing { body, resources, total });
    }
    if total.is_some_and(|total| total != "0") {
        return LookupResult::Unclear("the CMS counts records that it does not show to these credentials".into());
    }
    LookupResult::Empty
}

pub(super) fn pick(
    request: LookupRequest,
    lookup: &LookupPlan,
    spec: &LookupSpec,
    mut resources: Vec<Json>,
    purpose: Purpose,
) -> LookupResult<Json> {
    let id_of = |resource: &Json| id_of(request, resource);
    let listed = resources.len();
    resources.retain(|resource| id_of(resource).is_none_or(|id| !spec.except_ids.contains(&id)));
    if resources.is_empty() && listed >= SMALLEST_PAGE {
        return LookupResult::Unclear("the lookup shows a whole page of this key's earlier records".into());
    }
    if purpose != Purpose::Recover {
        // A resource in the trash must not stand in the way of its successor.
        resources.retain(|resource| !is_gone(&lookup.query, resource, &request));
    }
    if resources.is_empty() {
        return LookupResult::Empty;
    }
    // Once the key is done, the resource with its id is ours even if it has been edited and no longer verifies.
    if request.id.is_some() && resources.iter().all(|resource| id_of(resource).is_some()) {
        let is_ours = |resource: &Json| spec.is_match(resource) && id_of(resource).as_deref() == request.id;
        return match resources.into_iter().find(is_ours) {
            Some(resource) => LookupResult::Found(resource),
            None => LookupResult::Unclear("the lookup shows only other records".into()),
        };
    }
    if purpose == Purpose::BeforeCreate { spec.pick_existing(resources) } else { spec.pick(resources) }
}

pub fn id_of(request: LookupRequest, resource: &Json) -> Option<String> {
    request.plan.lookup.as_ref()?.id.render(&(FoundValues(resource), request))
}

pub(super) fn list_in(body: &Json, query: &Query) -> Option<Json> {
    match &query.shape {
        AnswerShape::List { at: Some(path), .. }
        | AnswerShape::Page { at: Some(path), .. }
        | AnswerShape::Details { at: Some(path) } => body.select(path).pop(),
        _ => Some(body.clone()),
    }
}

pub(super) fn is_gone(query: &Query, resource: &Json, values: &impl Values) -> bool {
    query.gone_if.iter().any(|gone_if| {
        let checks = render_checks(gone_if, values);
        !checks.is_empty() && checks.len() == gone_if.len() && checks.iter().all(|check| check.passes(resource))
    })
}

impl Resource for Json {
    fn fields(&self, path: &FieldPath) -> Vec<Field> {
        Json::fields(self, path)
    }
}

/// Supplies `{found.FIELD}`.
pub struct FoundValues<'a>(pub &'a Json);

impl Values for FoundValues<'_> {
    fn get(&self, source: &Source) -> Vec<Field> {
        if let Source::Found(path) = source { self.0.fields(path) } else { Vec::new() }
    }

    fn json(&self, source: &Source) -> Option<serde_json::Value> {
        let Source::Found(path) = source else { return None };
        serde_json::from_slice(self.0.select(path).pop()?.bytes()).ok()
    }
}
