//! Reads the list of a collection's newest resources, page by page, and the details of one of them.

use super::{FoundValues, Listing, LookupClient, LookupRequest, Page, Picked, id_of, is_gone};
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
    /// The result has the highest id or `order` as its id, or no id if the collection is empty.
    pub(super) async fn mark(&self, request: LookupRequest<'_>) -> LookupResult<ResourceRef> {
        self.walk(request, None).await.and_then(|Newer { resources, .. }| {
            let id = resources.first().and_then(|(_, resource)| order_of(request, resource));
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

    /// The whole resource, or `listed` if the route has no `details`, the CMS refuses them, or it is gone by now.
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
        let through_list = async |must_match: bool| {
            let Newer { body, resources } = self.list_newer(request, newest).await.found()?;
            let (_, listed) = resources.into_iter().find(|(own, _)| own == id).ok_or(LookupResult::Empty)?;
            let shown = self.with_details(request, id, listed).await.found()?;
            Ok(Picked { body, resource: if must_match { spec.pick_newer(vec![shown]).found()? } else { shown } })
        };
        let search = async {
            let details = lookup.details.as_ref().filter(|_| purpose != Purpose::Audit || newest.own_id.is_some());
            let Some(details) = details else { return through_list(purpose == Purpose::Audit).await };
            let Listing { body, mut resources, .. } = match self.run(request, purpose, details, None).await {
                // Credentials that may not have the details can still see their own resource in the list.
                LookupResult::Unclear(why) if newest.own_id.is_none() => {
                    return through_list(true).await.map_err(|_| LookupResult::Unclear(why));
                }
                result => result.found()?,
            };
            let resource = Some(resources.swap_remove(0)).filter(|resource| !is_gone(details, resource, &request));
            Ok(Picked { body, resource: resource.ok_or(LookupResult::Empty)? })
        };
        match search.await {
            Ok(picked) => self.describe(request, &picked, purpose).await,
            Err(other) => other,
        }
    }

    /// Asks for the resource by the id that its request gave it.
    pub async fn by_own_id(&self, request: LookupRequest<'_>, spec: &LookupSpec, id: &str) -> LookupResult<Picked> {
        let Some(details) = request.plan.lookup.as_ref().and_then(|lookup| lookup.details.as_ref()) else {
            return LookupResult::Unclear("`details` is no longer configured".into());
        };
        let shown = self.run(LookupRequest { id: Some(id), ..request }, Purpose::Recover, details, None).await;
        shown.and_then(|Listing { body, mut resources, .. }| {
            spec.pick_by_id(resources.swap_remove(0))
                .and_then(|resource| LookupResult::Found(Picked { body, resource }))
        })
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
            let place = |resource| id_of(request, resource).zip(order_of(request, resource));
            let Some((ids, orders)) = resources.iter().map(place).collect::<Option<(Vec<_>, Vec<_>)>>() else {
                let is_no_list = mark.is_none() && resources.iter().any(|it| id_of(request, it).is_none());
                return if is_no_list {
                    LookupResult::Empty
                } else {
                    unclear("has records without an id or an `order`")
                };
            };
            if !orders.is_sorted_by(|earlier, later| rank(earlier) >= rank(later)) {
                return unclear("does not have the highest id first");
            }
            // A deletion moves a record to a page that has been read. An insertion only repeats one.
            if total < last_total {
                return unclear("changed while it was read");
            }
            let has_reached_mark = orders.last().is_some_and(|order| mark.is_none_or(|mark| !mark.is_newer(order)));
            let is_empty = ids.is_empty();
            (offset, last_total) = (offset + ids.len(), total);
            for ((id, order), resource) in ids.into_iter().zip(orders).zip(resources) {
                if mark.is_none_or(|mark| mark.is_newer(&order)) && newer.iter().all(|(own, _)| *own != id) {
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

fn order_of(request: LookupRequest, resource: &Json) -> Option<String> {
    let lookup = request.plan.lookup.as_ref()?;
    lookup.order.as_ref().unwrap_or(&lookup.id).render(&(FoundValues(resource), request))
}
