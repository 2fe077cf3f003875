//! Reads the list of a collection's newest resources, page by page, and the details of one of them.

use super::{Listing, LookupClient, LookupRequest, Page, describe, id_of, is_gone};
use crate::{
    config::{LookupPlan, Status},
    document::Json,
    ledger::{LookupResult, LookupSpec, Newest, Purpose, ResourceRef, StoredAnswer, rank},
};

const MOST_PAGES: usize = 50;
/// Each may cost a request for its details.
const MOST_NEWER: usize = 1000;

/// The resources above a mark, each with its id, and the body of the list's first page.
pub struct Newer {
    pub body: Json,
    pub resources: Vec<(String, Json)>,
}

impl LookupClient {
    /// The result has the highest id, or no id if the collection is empty.
    pub(super) async fn mark(&self, request: LookupRequest<'_>) -> LookupResult<ResourceRef> {
        self.walk(request, None).await.and_then(|Newer { resources, .. }| {
            let id = resources.into_iter().next().map(|(id, _)| id);
            LookupResult::Found(ResourceRef { url: None, id, answer: StoredAnswer::of_url(200, None) })
        })
    }

    /// The result is never `Empty`, and `Found` only if no page is missing from it.
    pub async fn list_newer(&self, request: LookupRequest<'_>, newest: &Newest) -> LookupResult<Newer> {
        match self.walk(request, Some(newest)).await {
            LookupResult::Empty => LookupResult::Unclear("the CMS no longer lists the newest records".into()),
            result => result,
        }
    }

    /// The whole resource, or `listed` if the route has no `details` or these credentials may not have them.
    pub async fn with_details(&self, request: LookupRequest<'_>, id: &str, listed: Json) -> LookupResult<Json> {
        let Some(mut query) = request.plan.lookup.as_ref().and_then(|lookup| lookup.details.clone()) else {
            return LookupResult::Found(listed);
        };
        query.absent_status.push(Status::Exact(403));
        match self.run(LookupRequest { id: Some(id), ..request }, Purpose::LookUpDone, &query, None).await {
            LookupResult::Empty => LookupResult::Found(listed),
            result => result.and_then(|mut listing| LookupResult::Found(listing.resources.swap_remove(0))),
        }
    }

    /// Finds a done key's resource by its id. An audit goes through the list, as a recovery would.
    pub(super) async fn find_by_id(
        &self,
        request: LookupRequest<'_>,
        lookup: &LookupPlan,
        (spec, newest): (&LookupSpec, &Newest),
        purpose: Purpose,
    ) -> LookupResult<ResourceRef> {
        let Some(id) = request.id else { return LookupResult::Unclear("the key's record has no id".into()) };
        if let Some(details) = lookup.details.as_ref().filter(|_| purpose != Purpose::Audit) {
            return self.run(request, purpose, details, None).await.and_then(|Listing { body, resources, .. }| {
                match &resources[0] {
                    resource if is_gone(details, resource, &request) => LookupResult::Empty,
                    resource => describe(request, &body, resource),
                }
            });
        }
        let Newer { body, resources } = match self.list_newer(request, newest).await.found() {
            Ok(newer) => newer,
            Err(other) => return other,
        };
        let Some((_, listed)) = resources.into_iter().find(|(own, _)| own == id) else { return LookupResult::Empty };
        let shown = self.with_details(request, id, listed).await;
        let picked = if purpose == Purpose::Audit { shown.and_then(|it| spec.pick_newer(vec![it])) } else { shown };
        picked.and_then(|resource| describe(request, &body, &resource))
    }

    /// Reads pages until one reaches `mark`, or without a mark until one shows anything.
    async fn walk(&self, request: LookupRequest<'_>, mark: Option<&Newest>) -> LookupResult<Newer> {
        let unclear = |why: &str| LookupResult::Unclear(format!("the list of the newest records {why}"));
        let Some(mut query) = request.plan.lookup.as_ref().and_then(|lookup| lookup.newest.clone()) else {
            return unclear("is no longer configured");
        };
        let (mut first_body, mut newer) = (None, Vec::<(String, Json)>::new());
        let (mut offset, mut last_total) = (0, None);
        for number in 1..=MOST_PAGES {
            // Some systems refuse a page beyond the last.
            query.absent_status = (if number == 1 { [404, 405] } else { [400, 404] }).map(Status::Exact).into();
            let page = LookupRequest { page: Some(Page { number, offset }), ..request };
            let Listing { body, resources, total } =
                match (self.run(page, Purpose::Mark, &query, None).await.found(), &first_body) {
                    (Ok(listing), _) => listing,
                    (Err(LookupResult::Empty), Some(body)) => {
                        return LookupResult::Found(Newer { body: Json::clone(body), resources: newer });
                    }
                    (Err(other), _) => return other,
                };
            let body = first_body.get_or_insert(body).clone();
            let Some(ids) = resources.iter().map(|resource| id_of(request, resource)).collect::<Option<Vec<_>>>()
            else {
                return if mark.is_none() { LookupResult::Empty } else { unclear("has records without an id") };
            };
            if !ids.is_sorted_by(|earlier, later| rank(earlier) > rank(later)) {
                return unclear("does not have the highest id first");
            }
            // A deletion moves a record to a page that has been read. An insertion only repeats one.
            if total < last_total {
                return unclear("changed while it was read");
            }
            let has_reached_mark = ids.last().is_some_and(|id| mark.is_none_or(|mark| !mark.is_newer(id)));
            let is_empty = ids.is_empty();
            (offset, last_total) = (offset + ids.len(), total);
            for (id, resource) in ids.into_iter().zip(resources) {
                if mark.is_none_or(|mark| mark.is_newer(&id))
                    && newer.last().is_none_or(|(last, _)| rank(&id) < rank(last))
                {
                    newer.push((id, resource));
                }
            }
            // A page may be empty because its records are hidden from these credentials.
            let is_last = match total {
                Some(total) => total <= if is_empty { offset } else { newer.len() },
                None if is_empty && mark.is_some_and(|mark| !mark.after.is_empty()) => {
                    return unclear("ends before the records that were there earlier");
                }
                None => is_empty,
            };
            if has_reached_mark || is_last {
                return LookupResult::Found(Newer { body, resources: newer });
            }
            if newer.len() > MOST_NEWER {
                break;
            }
        }
        unclear("has grown by more than the gate reads")
    }
}
