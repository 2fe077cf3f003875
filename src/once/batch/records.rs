//! Tells which of the records in the answer to a batch belongs to which item.
//!
//! A CMS may sort them in its own way, and leave out those that the caller may not read.

use http::{HeaderMap, HeaderValue, header::CONTENT_TYPE};

use crate::{
    document::Json,
    once::{GuardedRequest, lookup::FoundValues},
    request::BatchRequest,
    upstream::{Answer, SendError},
};

/// An item that was sent, and the id that it gave its record.
pub type Item<'a> = (&'a GuardedRequest, Option<&'a str>);

/// What each of `items` would have heard alone. `count` is how many were sent, with those that are not guarded.
pub fn answers(batch: &BatchRequest, whole: &Answer, items: &[Item], count: usize) -> Vec<Result<Answer, SendError>> {
    let records = whole.json().and_then(|document| batch.answers_in(&document));
    let hides_some = whole.status == 204 || records.as_ref().is_some_and(|records| records.len() < count);
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let answer = |status, headers, body| Ok(Answer { status, headers, body, is_framed: true, rest: None });
    let alone = |record: Option<Json>| match record {
        Some(record) => answer(whole.status, headers.clone(), batch.wrap(record.bytes().to_vec())),
        None if hides_some => answer(204, HeaderMap::new(), Default::default()),
        None => {
            Err(SendError::Acknowledged("the CMS's answer to the batch does not show which record is this one".into()))
        }
    };
    pair(records.unwrap_or_default(), items).into_iter().map(alone).collect()
}

fn pair(mut records: Vec<Json>, items: &[Item]) -> Vec<Option<Json>> {
    let id_of = |record: &Json| items.first()?.0.plan.lookup.as_ref()?.id.render(&FoundValues(record));
    let number_of = |record: &Json| id_of(record)?.parse::<u64>().ok();
    let has_own_id =
        |(request, _): &Item| request.among_newest().and_then(|it| it.newest.as_ref()?.own_id.as_ref()).is_some();
    // Ids that the CMS counts up follow the order of the items.
    if records.len() == items.len() && records.iter().all(|it| number_of(it).is_some()) && !items.iter().any(has_own_id)
    {
        records.sort_by_cached_key(number_of);
        return records.into_iter().map(Some).collect();
    }
    let fits = |(request, own_id): &Item, record: &Json| match own_id.zip(id_of(record)) {
        Some((own, shown)) => own.eq_ignore_ascii_case(&shown),
        None => request.among_newest().is_some_and(|spec| spec.has_content(record)),
    };
    let fitting = |item| (0..records.len()).filter(|&index| fits(item, &records[index])).collect::<Vec<_>>();
    let candidates: Vec<_> = items.iter().map(fitting).collect();
    let sole = |own: &Vec<usize>| match own[..] {
        [index] if candidates.iter().filter(|other| **other == *own).count() == 1 => Some(records[index].clone()),
        _ => None,
    };
    candidates.iter().map(sole).collect()
}
