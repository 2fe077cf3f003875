//! A guarded request, from reading its body to writing the response.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use http::header::CONTENT_ENCODING;
use pingora::proxy::Session;

use super::{
    Proxy,
    body::{self, BodyReader, BufferedBody},
    cors::{self, CrossOrigin},
    drain,
    offload::Executor,
    passthrough::RequestContext,
    report,
    respond::{self, Response},
    upload,
};
use crate::{
    config::{Action, Config, KEYED_ROUTE, OnMissingKey, OncePlan, Route},
    failpoint::failpoint,
    limits::{MAX_SMALL_ANSWER, Permit, attach},
    once::{GuardedRequest, GuardedResponse, Outcome, Reply, identify},
    problem::{Code, Problem},
    request::{BatchRequest, Head, IDEMPOTENCY_KEY, Request},
    route::{self, Captures, Matched},
    telemetry::traces::Span,
};

/// Senders give a webhook about this long.
const WEBHOOK_WAIT: Duration = Duration::from_secs(10);

/// Why a request is refused, and the route to count it under.
struct Refusal {
    route: Option<Arc<Route>>,
    problem: Problem,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(super) enum Identified {
    Keyed(GuardedRequest),
    /// The route lets a request without a key pass.
    Keyless(Request),
}

impl Proxy {
    /// `matched` is `None` if the route depends on the body.
    pub(super) async fn serve_guarded(
        &self,
        session: &mut Session,
        config: Arc<Config>,
        head: Head,
        matched: Option<Matched>,
        context: &mut RequestContext,
    ) -> pingora::Result<()> {
        let cross_origin = CrossOrigin::of(&head.method, &head.target, &head.headers);
        let mut response = match self.read_and_handle(session, &config, head, matched, context).await {
            Ok(response) => response,
            Err(Refusal { route, problem }) => {
                context.route = route;
                refuse(&config, context.route.as_deref(), problem)
            }
        };
        context.is_guarded = !response.is_unguarded;
        if let Some(write) = context.write.take().filter(|_| !(400..500).contains(&response.status)) {
            self.engine.note_write(&write).await;
        }
        match cross_origin {
            Some(request) if response.is_live => {
                // An error page from a proxy in front of the CMS says nothing of the CMS's policy.
                if response.status < 300 {
                    self.cors.learn(&request, &response.headers);
                }
                cors::expose_own_headers(&mut response.headers);
            }
            Some(request) => Box::pin(self.cors.apply(&request, &mut response.headers, &self.upstream)).await,
            None => {}
        }
        if response.is_streamed() {
            let method = &session.req_header().method;
            self.drain.note_response(&mut context.drain_token, method, response.status, &response.headers);
        }
        self.finish(session, response, context).await
    }

    /// Writes the response to a request that stays out of the proxy loop.
    pub(super) async fn finish(
        &self,
        session: &mut Session,
        response: Response,
        context: &mut RequestContext,
    ) -> pingora::Result<()> {
        // A client that has stalled would only hold the connection while the gate lingers.
        let has_stalled = response.status == Code::BodyTimeout.status();
        if self.drain.started.is_cancelled() || !session.is_body_done() {
            session.set_keepalive(None);
        }
        self.deliver(session, response).await.map_err(pingora::Error::into_down)?;
        failpoint("reply.written");
        if !has_stalled && !session.is_body_done() {
            context.drain_token = self.drain.other();
            body::linger(session).await;
        }
        Ok(())
    }

    /// Writes the response, and tells the engine if a result that it is watching for has reached its client.
    async fn deliver(&self, session: &mut Session, mut response: Response) -> pingora::Result<()> {
        let results = std::mem::take(&mut response.undelivered);
        if results.is_empty() {
            return response.write(session, &self.memory).await;
        }
        // Writing to a connection that the client has closed succeeds, so that is checked first.
        let has_left = session.read_body_or_idle(true).now_or_never().is_some();
        if has_left {
            session.set_keepalive(None);
        }
        let deliveries: Vec<_> = results.into_iter().map(|result| self.engine.begin_delivery(result)).collect();
        response.write(session, &self.memory).await?;
        if !has_left {
            futures_util::future::join_all(deliveries.into_iter().map(|delivery| delivery.confirm())).await;
        }
        Ok(())
    }

    /// Corrects `context.write` if the body overrides the method with DELETE.
    async fn read_and_handle(
        &self,
        session: &mut Session,
        config: &Arc<Config>,
        head: Head,
        matched: Option<Matched>,
        context: &mut RequestContext,
    ) -> Result<Response, Refusal> {
        let (started, limits) = (Instant::now(), &*body::limits_for(&config.limits, matched.as_ref()));
        // A request that cannot be read counts for the route that it would have needed.
        let unread = |head: &Head, problem| {
            let matched = matched.clone().or_else(|| route::of_oversized(config, head));
            Refusal { route: matched.map(|matched| matched.route), problem }
        };

        let mut reader = BodyReader::new(session, limits, &self.memory);
        let read = async {
            let is_upload = || {
                let route = matched.clone().or_else(|| route::of_oversized(config, &head));
                route.is_some_and(|matched| matched.route.once().is_some_and(|plan| upload::can_spool(&head, plan)))
            };
            match reader.buffer().await? {
                BufferedBody::TooLarge(beginning) if is_upload() => {
                    let (skeleton, spool) = Box::pin(upload::spool(&mut reader, &head, beginning, limits)).await?;
                    Ok((BufferedBody::Complete(skeleton), Some(spool)))
                }
                body => Ok((body, None)),
            }
        };
        let body = match &matched {
            Some(matched) if needs_store(&matched.route) => {
                self.drain.started.run_until_cancelled(read).await.unwrap_or_else(|| Err(drain::stopping()))
            }
            _ => read.await,
        };
        let (body, spool) = body.map_err(|problem| unread(&head, problem))?;
        let mut permit =
            self.in_flight.admit(reader.into_memory(), limits).map_err(|problem| unread(&head, problem))?;
        if context.may_write {
            self.drain.admit_write(&mut context.drain_token).map_err(|problem| unread(&head, problem))?;
        }
        let sent = match body {
            BufferedBody::Complete(sent) => sent,
            BufferedBody::TooLarge(beginning) => {
                let Some(matched) = route::of_oversized(config, &head) else {
                    permit.wait_for_cms().map_err(|problem| unread(&head, problem))?;
                    return Ok(Box::pin(self.forward_streaming(session, head, beginning)).await);
                };
                return Err(Refusal { route: Some(matched.route), problem: body::too_large(limits, &config.limits) });
            }
        };
        let verified =
            self.verify_before_parsing(matched.as_ref(), &head, &sent).map_err(|problem| unread(&head, problem))?;

        let (limit, is_compressed) = (limits.body, head.headers.contains_key(CONTENT_ENCODING));
        let executor = Executor::for_body(&head, sent.len(), limit).await;
        if is_compressed {
            // Reserve the largest decompressed size only now, so that requests which wait for a thread do not hold it.
            permit.memory.try_grow(limit.0).map_err(|problem| unread(&head, problem))?;
        }
        let routes = config.clone();
        let parse = move || {
            let request = Request::new(head, sent, limit).with_spool(spool);
            (matched.or_else(|| route::by_request(&routes, &request)), request)
        };
        let (matched, request) = executor.run(parse).await;
        if let Some(write) = &mut context.write {
            write.may_delete |= request.body_may_delete();
        }
        let route = matched.as_ref().map(|matched| &matched.route);
        if let Err(problem) = permit.memory.try_resize(body::footprint(&request, route)) {
            return Err(Refusal { route: route.cloned(), problem });
        }
        let Some(matched) = matched else {
            permit.wait_for_cms().map_err(|problem| Refusal { route: None, problem })?;
            report::unmatched(&request.methods());
            return Ok(Box::pin(self.forward(&request)).await);
        };
        let route = matched.route.clone();
        context.route = Some(route.clone());
        if needs_store(&route) && !self.store_attempted.is_cancelled() {
            let wait = route.once().map_or(WEBHOOK_WAIT, |plan| plan.wait.0);
            let attempted = tokio::time::timeout(wait, self.store_attempted.cancelled());
            self.drain.started.run_until_cancelled(attempted).await;
        }
        if request.spool.is_some() && route.webhook().is_some() {
            return Err(Refusal { route: Some(route), problem: Problem::too_large(limits.body) });
        }
        if needs_store(&route) && self.drain.started.is_cancelled() {
            return Err(Refusal { route: Some(route), problem: drain::stopping() });
        }
        let route = self
            .former_route(config, &matched, &request)
            .await
            .map_err(|problem| Refusal { route: Some(route), problem })?;
        let matched = if route.name == KEYED_ROUTE {
            Matched { route: route.clone(), captures: Captures::default() }
        } else {
            matched
        };
        let result = match &route.action {
            Action::Pass => match permit.wait_for_cms() {
                Ok(()) => Ok(Box::pin(self.forward(&request)).await),
                Err(problem) => Err(problem),
            },
            Action::Batch(settings) => {
                match (permit.wait_for_cms(), BatchRequest::new(settings.clone(), request, &matched.captures)) {
                    (Err(problem), _) => Err(problem),
                    (_, Some(batch)) => Box::pin(self.handle_batch(config, batch.into(), false, started)).await,
                    (_, None) => {
                        Err(Problem::new(Code::BodyInvalid, "The batch lacks a value for the route's `prefix`."))
                    }
                }
            }
            Action::Once(plan) => match self.identify(config, matched.captures, plan.clone(), request).await {
                Ok(Identified::Keyed(request)) => {
                    Ok(self.handle_once(session, request.admitted(started, permit), started).await)
                }
                Ok(Identified::Keyless(request)) => match permit.wait_for_cms() {
                    Ok(()) => Ok(Box::pin(self.forward(&request)).await),
                    Err(problem) => Err(problem),
                },
                Err(problem) => Err(problem),
            },
            Action::Webhook(webhook) => {
                Box::pin(self.handle_webhook(config, &matched, webhook, request, verified, started)).await
            }
            Action::Retry(retry) => {
                permit.wait_for_cms().map_err(|problem| Refusal { route: Some(route.clone()), problem })?;
                let (result, attempts) = Box::pin(self.retrier.send(&route.name, retry, &request)).await;
                let response = result.map_or_else(|problem| refuse(config, Some(&route), problem), Response::from);
                report::retried(config, &route, &request.head, &response, attempts, started);
                Ok(response)
            }
        };
        result.map_err(|problem| Refusal { route: Some(route), problem })
    }

    /// The route that `matched` has taken this request over from, if its key is there. Otherwise the matched route.
    async fn former_route(&self, config: &Config, matched: &Matched, request: &Request) -> Result<Arc<Route>, Problem> {
        let is_former =
            |route: &&Arc<Route>| needs_store(&matched.route) && matched.route.takes_over.contains(&route.name);
        for route in config.all_routes().filter(is_former) {
            let Some(plan) = route.once() else { continue };
            let captures = if plan.policy.keyed_by_header { &Captures::default() } else { &matched.captures };
            if (!plan.policy.keyed_by_header || request.head.headers.contains_key(IDEMPOTENCY_KEY))
                && let Ok(identity) = identify(plan, request, captures, &self.store.caller_secret()?)
                && self.engine.has_write(&identity).await?
            {
                return Ok(route.clone());
            }
        }
        Ok(matched.route.clone())
    }

    pub(super) async fn identify(
        &self,
        config: &Arc<Config>,
        captures: Captures,
        plan: Arc<OncePlan>,
        request: Request,
    ) -> Result<Identified, Problem> {
        let secret = self.store.caller_secret()?;
        let executor = Executor::for_size(request.decoded.len()).await;
        let work = move || (identify(&plan, &request, &captures, &secret), plan, captures, request);
        let (identity, plan, captures, request) = executor.run(work).await;
        match identity {
            Err(problem) if problem.code == Code::KeyMissing && plan.key.on_missing == OnMissingKey::Pass => {
                report::unguarded(&plan.name, "missing_key");
                Ok(Identified::Keyless(request))
            }
            identity => Ok(Identified::Keyed(GuardedRequest::new(config.clone(), plan, captures, request, identity?))),
        }
    }

    async fn handle_once(&self, session: &mut Session, request: GuardedRequest, started: Instant) -> Response {
        let request = Arc::new(request);
        // A waiter whose client has left gives up its place. A request that is being sent goes on regardless.
        let watch_client = async {
            request.waiting.cancelled().await;
            let _ = session.read_body_or_idle(true).await;
            request.abandoned.cancel();
            std::future::pending().await
        };
        let response = tokio::select! {
            response = self.engine.handle(request.clone()) => response,
            never = watch_client => never,
        };
        let Some(mut response) = response else {
            return Box::pin(self.handle_without_route(session, &request, started)).await;
        };
        if request.abandoned.is_cancelled() {
            session.set_keepalive(None);
            response.undelivered = None;
        }
        if let Some(permit) = request.take_permit() {
            response = reserve_for_replay(response, permit);
        }
        report::guarded(&request, &response, started);
        let span =
            Span::current().with("oncegate.key", request.key()).with("oncegate.outcome", response.outcome.name());
        if let Reply::Problem(problem) = &response.reply {
            span.set("oncegate.code", problem.code.name());
        }
        respond::guarded(response, Some(request.key()), &request.plan.errors)
    }

    /// The request has turned out to be no create, so only its `Idempotency-Key` can guard it.
    async fn handle_without_route(
        &self,
        session: &mut Session,
        guarded: &GuardedRequest,
        started: Instant,
    ) -> Response {
        let GuardedRequest { config, request, .. } = guarded;
        let keyed = config.keyed_route.as_deref().filter(|_| request.head.headers.contains_key(IDEMPOTENCY_KEY));
        let Some(plan) = keyed.and_then(Route::once) else {
            report::unguarded(&guarded.plan.name, "missing_list");
            return self.forward(request).await;
        };
        match self.identify(config, Captures::default(), plan.clone(), request.clone()).await {
            Ok(Identified::Keyed(request)) => self.handle_once(session, request, started).await,
            Ok(Identified::Keyless(request)) => self.forward(&request).await,
            Err(problem) => refuse(config, keyed, problem),
        }
    }
}

fn needs_store(route: &Route) -> bool {
    !route.action.lifts_guard()
}

/// Reserves memory for a large replay until it is written, since a client that reads slowly keeps its copy alive.
fn reserve_for_replay(mut response: GuardedResponse, mut permit: Permit) -> GuardedResponse {
    if let (Outcome::Replayed, Reply::Stored(answer)) = (response.outcome, &mut response.reply)
        && answer.body.len() > MAX_SMALL_ANSWER
    {
        match permit.memory.try_resize(answer.body.len()) {
            Ok(()) => answer.body = attach(std::mem::take(&mut answer.body), permit.memory),
            Err(problem) => return problem.into(),
        }
    }
    response
}

/// Counts a request that was refused before it had a key, and makes its response.
fn refuse(config: &Config, route: Option<&Route>, problem: Problem) -> Response {
    report::refused(config, route, &problem);
    Span::current().set("oncegate.code", problem.code.name());
    match route.and_then(Route::once) {
        Some(once) => respond::guarded(problem.into(), None, &once.errors),
        None if route.is_some_and(|route| matches!(route.action, Action::Batch(_))) => {
            respond::guarded(problem.into(), None, config.errors())
        }
        None if route.is_none_or(|route| matches!(route.action, Action::Pass)) => {
            respond::problem(&problem, config.unguarded_errors()).unguarded()
        }
        None => respond::problem(&problem, config.unguarded_errors()),
    }
}
