//! The answer that a caller gets for a resource that a lookup has found.

use bytes::Bytes;

use super::{
    LookupClient, LookupRequest, Picked,
    read::{FoundValues, list_in, read},
};
use crate::{
    config::{Body, Call, LookupPlan, LookupReply, Query, ReplyShape},
    document::Json,
    ledger::{LookupResult, Purpose, ResourceRef, StoredAnswer},
};

impl LookupClient {
    pub async fn describe(
        &self,
        request: LookupRequest<'_>,
        picked: &Picked,
        purpose: Purpose,
    ) -> LookupResult<ResourceRef> {
        let Some(lookup) = &request.plan.lookup else { return LookupResult::Unclear("the route has no lookup".into()) };
        let values = (FoundValues(&picked.resource), request);
        let (url, id) = (lookup.url.render(&values), lookup.id.render(&values));
        // What an audit or the gate's own credentials find goes to no caller.
        let is_for_caller = request.credentials.is_some() && purpose != Purpose::Audit;
        let shown = match lookup.reply.call().filter(|_| is_for_caller) {
            Some(get) => Some(Box::pin(self.in_view(LookupRequest { id: id.as_deref(), ..request }, get)).await),
            None => None,
        };
        let answer = write_answer(request, lookup, picked, url.as_deref(), shown);
        answer
            .and_then(|answer| LookupResult::Found(ResourceRef { answer: answer.located_at(url.as_deref()), url, id }))
    }

    /// The body of an answer that shows the resource as the caller asked to see it.
    async fn in_view(&self, request: LookupRequest<'_>, get: &Call) -> LookupResult<Json> {
        let unclear = |why: &str| LookupResult::Unclear(format!("the CMS has the record, but {why}"));
        let (Some(head), Some(target)) = (request.credentials, get.target.render_target(&request)) else {
            return unclear("a value for `reply.get` is missing");
        };
        let (query, target) = (Query::plain(get.clone()), head.view.added_to(target));
        let Some(field) = &get.graphql else {
            let stored = Some(target.as_str()).filter(|_| get.body.is_none());
            return self
                .run(request, Purpose::LookUpDone, &query, stored)
                .await
                .and_then(|it| LookupResult::Found(it.body));
        };
        let Some((selection, field)) = head.view.selection.as_ref().zip(field.write(&request)) else {
            return unclear("a value for `reply.get` is missing");
        };
        let answer = self.fetch(request, &target, Some(("application/json", selection.query(&field)))).await;
        answer.map_or_else(LookupResult::Unavailable, |answer| read(&query, &answer)).and_then(|listing| {
            let results = listing.body.member("data").map(|data| data.items()).unwrap_or_default();
            if results.iter().any(Json::is_object) {
                LookupResult::Found(listing.body)
            } else {
                unclear("does not show what the request selects")
            }
        })
    }
}

/// `shown` is the result of `reply.get`, if that was asked.
fn write_answer(
    request: LookupRequest,
    lookup: &LookupPlan,
    Picked { body, resource }: &Picked,
    url: Option<&str>,
    shown: Option<LookupResult<Json>>,
) -> LookupResult<StoredAnswer> {
    let lacks =
        |what: &dyn std::fmt::Display| LookupResult::Taken(format!("the CMS has the record, but without {what}"));
    let fill = |status, template: &Body, resource: &Json| match template.write_answer(&(FoundValues(resource), request))
    {
        Some((content_type, body)) => LookupResult::Found(StoredAnswer::of_type(status, content_type, body.into())),
        None => lacks(template.tree()),
    };
    let json = |status, body: &[u8]| LookupResult::Found(StoredAnswer::json(status, Bytes::copy_from_slice(body)));
    match (&lookup.reply, shown) {
        (LookupReply::Shape(ReplyShape::Url), _) if url.is_none() => lacks(&lookup.url),
        (LookupReply::Shape(ReplyShape::Url), _) => LookupResult::Found(StoredAnswer::of_url(201, url)),
        (LookupReply::Shape(ReplyShape::Record), _) => json(201, resource.bytes()),
        (LookupReply::Shape(ReplyShape::Body), _) => json(201, &body_with_only(resource, body, &lookup.query)),
        (LookupReply::Template { status, body: None, .. }, None) => json(*status, resource.bytes()),
        (LookupReply::Template { status, body: None, .. }, Some(shown)) => {
            shown.and_then(|body| json(*status, body.bytes()))
        }
        (LookupReply::Template { status, body: Some(template), record, .. }, shown) => match shown {
            Some(LookupResult::Unavailable(why)) => LookupResult::Unavailable(why),
            Some(LookupResult::Found(body)) => {
                let in_view = body.select(&record.clone().unwrap_or_default()).pop();
                fill(*status, template, in_view.as_ref().unwrap_or(resource))
            }
            // A view that the CMS refuses must not hold the key, so the caller gets the default one.
            _ => fill(*status, template, resource),
        },
    }
}

/// `body` with its list cut down to `resource`, which makes it look like the answer to a create.
fn body_with_only(resource: &Json, body: &Json, query: &Query) -> Bytes {
    let Some(list) = list_in(body, query).filter(Json::is_list) else { return body.bytes().clone() };
    let (span, bytes) = (list.span_in(body.bytes()), body.bytes());
    [&bytes[..=span.start], resource.bytes(), &bytes[span.end - 1..]].concat().into()
}
