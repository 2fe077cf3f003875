//! A request that the gate answers itself, from reading its body to writing the response.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use pingora::proxy::Session;

use super::{
    Permit, Proxy,
    body::{self, Body},
    offload::Place,
    report,
    respond::{self, Response},
};
use crate::{
    config::{Action, Config, ErrorStyle, Limits, OnMissingKey, OncePlan, Route},
    failpoint::failpoint,
    limits::attach,
    once::{GuardedRequest, GuardedResponse, Outcome, Reply, identify},
    problem::{Code, Problem},
    request::{Content, Head, Request},
    route::{self, Captures, Matched},
    upstream::{Answer, Outgoing, SendError},
};

impl Proxy {
    /// `matched` is `None` where only the body can tell the route.
    pub(super) async fn guard(
        &self,
        session: &mut Session,
        config: Arc<Config>,
        head: Head,
        matched: Option<Matched>,
        mut deletes: bool,
    ) {
        let response = match self.answer(session, &config, head, matched, &mut deletes).await {
            Ok(response) => response,
            Err((route, problem)) => refusal(&config, route.as_deref(), problem),
        };
        if deletes && !(400..500).contains(&response.status) {
            self.engine.note_delete().await;
        }
        let has_stalled = response.status == Code::BodyTimeout.status();
        if self.draining.is_cancelled() || !session.is_body_done() {
            session.set_keepalive(None);
        }
        response.write(session).await;
        failpoint("reply.written");
        if !has_stalled {
            body::linger(session).await;
        }
    }

    async fn answer(
        &self,
        session: &mut Session,
        config: &Arc<Config>,
        head: Head,
        matched: Option<Matched>,
        deletes: &mut bool,
    ) -> Result<Response, (Option<Arc<Route>>, Problem)> {
        let (started, limits) = (Instant::now(), &config.limits);
        // A request that cannot be read counts for the route that it would have needed.
        let blame = |head: &Head, problem| {
            (matched.clone().or_else(|| route::of_oversized(config, head)).map(|matched| matched.route), problem)
        };
        let mut permit = self.admit(limits).map_err(|problem| blame(&head, problem))?;
        let sent =
            match body::read(session, limits, &mut permit.memory).await.map_err(|problem| blame(&head, problem))? {
                Body::Whole(sent) => sent,
                Body::Beginning(beginning) => {
                    return match route::of_oversized(config, &head) {
                        Some(matched) => Err((Some(matched.route), Problem::too_large(limits.body))),
                        None => Ok(Box::pin(self.relay(session, head, beginning)).await),
                    };
                }
            };
        let verified = self.verify_unread(matched.as_ref(), &head, &sent).map_err(|problem| blame(&head, problem))?;
        let (limit, is_compressed) = (limits.body, head.headers.contains_key(CONTENT_ENCODING));
        let place = Place::for_size(if is_compressed { limit.0 } else { sent.len() }).await;
        if is_compressed {
            // Room for the largest result, taken only now so that those who wait for a place hold none.
            permit.memory.try_grow(limit.0, limits).map_err(|problem| blame(&head, problem))?;
        }
        let request = place.run(move || Request::new(head, sent, limit)).await;
        *deletes |= matches!(request.content, Content::Form(_)) && request.methods().may_delete();

        let matched = matched.or_else(|| route::by_request(config, &request));
        let route = matched.as_ref().map(|matched| &matched.route);
        permit
            .memory
            .try_resize(body::footprint(&request, route), limits)
            .map_err(|problem| (route.cloned(), problem))?;
        let Some(matched) = matched else {
            report::unmatched(&request.methods());
            return Ok(self.forward(&request).await);
        };
        let route = matched.route.clone();
        Ok(match &route.action {
            Action::Once(plan) => {
                let response = self.once(config, matched.captures, plan.clone(), request, permit, started).await;
                response.unwrap_or_else(|problem| refusal(config, Some(&route), problem))
            }
            Action::Webhook(webhook) => {
                let response = self.webhook(config, &matched, webhook, request, verified, started).await;
                response.unwrap_or_else(|problem| refusal(config, Some(&route), problem))
            }
            Action::Retry(retry) => {
                let (result, attempts) = self.retrier.send(&route.name, retry, &request).await;
                let response = result.map_or_else(|problem| refusal(config, Some(&route), problem), Response::from);
                report::retried(config, &route, &request.head, &response, attempts, started);
                response
            }
        })
    }

    async fn once(
        &self,
        config: &Arc<Config>,
        captures: Captures,
        plan: Arc<OncePlan>,
        request: Request,
        permit: Permit,
        started: Instant,
    ) -> Result<Response, Problem> {
        let secret = self.store.caller_secret()?;
        let place = Place::for_size(request.decoded.len()).await;
        let work = move || (identify(&plan, &request, &captures, &secret), plan, captures, request);
        let (identity, plan, captures, request) = place.run(work).await;
        let identity = match identity {
            Err(problem) if problem.code == Code::KeyMissing && plan.key.on_missing == OnMissingKey::Pass => {
                report::unguarded(&plan.name, "missing_key");
                return Ok(self.forward(&request).await);
            }
            identity => identity?,
        };
        let request = Arc::new(GuardedRequest::new(config.clone(), plan, captures, request, identity));
        let response = within_memory(self.engine.handle(request.clone()).await, permit, &config.limits);
        report::guarded(&request, &response, started);
        Ok(respond::verdict(response, Some(request.key()), request.plan.errors))
    }

    /// Sends a request whose body was read, but that turned out to need no guard.
    async fn forward(&self, request: &Request) -> Response {
        passed_on(self.upstream.send(&Outgoing::from(request), self.upstream.timeout(), 0).await)
    }

    /// The same for a body that is too large to hold.
    async fn relay(&self, session: &mut Session, head: Head, beginning: Bytes) -> Response {
        report::unmatched(&head.methods());
        body::invite(session).await;
        let Head { method, target, headers, spellings, .. } = head;
        let outgoing = Outgoing { method, target, headers, spellings, body: beginning };
        let rest = futures_util::stream::try_unfold(session, async |session| {
            let chunk = session.read_request_body().await.map_err(drop)?;
            Ok(chunk.map(|chunk| (chunk, session)))
        });
        let deadline = tokio::time::Instant::now() + self.upstream.timeout();
        passed_on(async { self.upstream.connect(deadline).await?.relay(&outgoing, rest).await }.await)
    }
}

/// Each replay is a copy of its own, which a client that reads slowly keeps in memory.
fn within_memory(mut verdict: GuardedResponse, mut permit: Permit, limits: &Limits) -> GuardedResponse {
    /// The socket takes this much at once.
    const SMALL: usize = 32 << 10;

    if let (Outcome::Replayed, Reply::Stored(answer)) = (verdict.outcome, &mut verdict.reply)
        && answer.body.len() > SMALL
    {
        match permit.memory.try_resize(answer.body.len(), limits) {
            Ok(()) => answer.body = attach(std::mem::take(&mut answer.body), permit),
            Err(problem) => return problem.into(),
        }
    }
    verdict
}

fn passed_on(sent: Result<Answer, SendError>) -> Response {
    match sent {
        Ok(answer) => answer.into(),
        Err(SendError::NeverSent(cause)) => respond::problem(&Problem::unreachable(&cause), ErrorStyle::Problem),
        Err(SendError::MaybeSent(cause)) => {
            tracing::warn!(cause, "an unguarded request failed");
            Response::empty(502)
        }
    }
}

/// The answer to a request that got no key.
fn refusal(config: &Config, route: Option<&Route>, problem: Problem) -> Response {
    report::refused(config, route, &problem);
    match route.and_then(Route::once) {
        Some(once) => respond::verdict(problem.into(), None, once.errors),
        None => respond::problem(&problem, ErrorStyle::Problem),
    }
}
