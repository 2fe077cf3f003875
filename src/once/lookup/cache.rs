//! Keeps a cache between the gate and the CMS from answering a query. What a cache shows proves nothing.

use std::{collections::HashSet, sync::Mutex};

use http::{
    HeaderMap,
    header::{AGE, CACHE_CONTROL},
};

use super::{Listing, LookupClient, LookupRequest, read};
use crate::{
    config::{OncePlan, Query},
    ledger::{LookupResult, Purpose},
    locked,
    request::add_parameter,
    upstream::Answer,
};

/// What a CMS answers if it will not have an unknown parameter.
const REFUSES_PARAMETER: [u16; 3] = [400, 404, 422];

/// The queries that have shown a resource with the cache buster in their target.
/// Until then, the CMS may be taking the parameter for a filter that nothing passes.
#[derive(Default)]
pub struct BusterIsHarmless(Mutex<HashSet<(String, String)>>);

impl BusterIsHarmless {
    fn name(plan: &OncePlan, query: &Query) -> (String, String) {
        (plan.key_name.clone(), query.get.to_string())
    }
}

impl LookupClient {
    /// Asks `query`, at the `stored` target if there is one. A GET has a random parameter added, since not every cache
    /// obeys `no-cache` or admits to being one.
    pub(super) async fn run(
        &self,
        request: LookupRequest<'_>,
        purpose: Purpose,
        query: &Query,
        stored: Option<&str>,
    ) -> LookupResult<Listing> {
        let missing = || LookupResult::Unclear("a value for the lookup is missing".into());
        let Some(target) = &stored.map(str::to_owned).or_else(|| query.get.target.render_target(&request)) else {
            return missing();
        };
        if let Some(body) = query.get.body.as_ref().filter(|_| stored.is_none()) {
            let Some(body) = body.write_query(&request) else { return missing() };
            return read_fresh(query, self.fetch(request, target, Some(body)).await);
        }
        let plain = async || read_fresh(query, self.fetch(request, target, None).await);
        let Some(parameter) = &request.plan.cache_buster else { return plain().await };
        let name = BusterIsHarmless::name(request.plan, query);
        let is_harmless = locked(&self.buster_is_harmless.0).contains(&name);
        // An empty result before a first create is no proof of anything, so it is not worth two requests.
        if !is_harmless && purpose == Purpose::BeforeCreate {
            let answer = self.fetch(request, target, None).await;
            let is_cached = answer.as_ref().is_ok_and(|answer| admits_cache(&answer.headers));
            let result = read_fresh(query, answer);
            if !is_cached {
                return result;
            }
        }

        let mut busted = target.to_owned();
        add_parameter(&mut busted, parameter, &fastrand::u64(1 << 52..1 << 53).to_string());
        let answer = self.fetch(request, &busted, None).await;
        let is_refused = answer.as_ref().is_ok_and(|answer| REFUSES_PARAMETER.contains(&answer.status));
        match read_fresh(query, answer) {
            result if is_harmless => result,
            LookupResult::Found(listing) if !listing.resources.is_empty() => {
                locked(&self.buster_is_harmless.0).insert(name);
                LookupResult::Found(listing)
            }
            nothing @ (LookupResult::Empty | LookupResult::Found(_)) => match plain().await {
                LookupResult::Unclear(why) if why == FROM_CACHE => nothing,
                result => result,
            },
            _ if is_refused => plain().await,
            result => result,
        }
    }
}

const FROM_CACHE: &str = "the lookup's answer came from a cache";

fn read_fresh(query: &Query, answer: Result<Answer, String>) -> LookupResult<Listing> {
    match answer {
        Ok(answer) if answer.status < 500 && admits_cache(&answer.headers) => LookupResult::Unclear(FROM_CACHE.into()),
        Ok(answer) => read(query, &answer),
        Err(cause) => LookupResult::Unavailable(format!("the lookup failed: {cause}")),
    }
}

#[cfg(any(test, fuzzing))]
pub fn resources_in(query: &Query, answer: Answer) -> LookupResult<Vec<crate::document::Json>> {
    read_fresh(query, Ok(answer)).and_then(|listing| LookupResult::Found(listing.resources))
}

/// Caches report a hit in headers of their own, such as `X-Cache: TCP_HIT` and `Cache-Status: edge; hit`.
fn admits_cache(headers: &HeaderMap) -> bool {
    headers.iter().any(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes()).to_lowercase();
        if name == AGE {
            return value.trim().parse::<u64>().is_ok_and(|age| age > 0);
        }
        let is_status = name.as_str().contains("cache") && !name.as_str().ends_with(CACHE_CONTROL.as_str());
        let mut words = value.split(|c: char| !c.is_ascii_alphabetic());
        is_status && !value.contains("pass") && words.any(|word| ["hit", "stale", "updating"].contains(&word))
    })
}
