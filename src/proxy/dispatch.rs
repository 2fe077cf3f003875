//! Where every request enters. `request_filter` sends it to `guarded`, or leaves it to pingora's proxy loop, whose
//! callbacks are in `passthrough`.

use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use pingora::{
    Error, Result,
    http::{RequestHeader, ResponseHeader},
    modules::http::HttpModules,
    proxy::{FailToProxy, ProxyHttp, Session},
    upstreams::peer::HttpPeer,
};

use super::{Proxy, access, listener, observe::Observation, passthrough::RequestContext, report, upgrade};
use crate::{
    config::{Action, Mode},
    once::PassingWrite,
    request::{Head, may_override_method},
    route::{self, Routing},
    telemetry::traces::Span,
    upstream::headers,
};

/// The results of `request_filter`.
pub(super) const RESPONDED: bool = true;
pub(super) const PASS_THROUGH: bool = false;

#[async_trait]
impl ProxyHttp for Proxy {
    type CTX = RequestContext;

    fn new_ctx(&self) -> RequestContext {
        RequestContext::new(self.drain.begin_request(), listener::header_arrived())
    }

    /// Leaves out the default compression module, which costs time even while it is off.
    fn init_downstream_modules(&self, _: &mut HttpModules) {}

    async fn request_filter(&self, session: &mut Session, context: &mut RequestContext) -> Result<bool> {
        let config = self.config.load();
        let body_timeout = config.limits.body_timeout.0;
        let read_timeout = if session.is_upgrade_req() { upgrade::IDLE_TIMEOUT } else { body_timeout };
        session.set_read_timeout(Some(read_timeout));
        session.set_write_timeout(Some(body_timeout));

        let request = session.req_header();
        context.access_log_start = config.log.access.then(Instant::now);
        context.span = Span::server_if_traced(&request.method, &request.headers);
        let is_plain_read = matches!(request.method, Method::GET | Method::HEAD | Method::OPTIONS)
            && !may_override_method(request.raw_path(), &request.headers);
        if is_plain_read && !route::may_match_read(&config, &request.method) {
            return Ok(PASS_THROUGH);
        }

        let config = arc_swap::Guard::into_inner(config);
        let mut head = Head::new(request.method.clone(), request.raw_path(), request.headers.clone());
        let methods = head.methods();
        context.may_write = !methods.are_safe();
        context.write = PassingWrite::of(&head);
        let matched = match route::by_head(&config, &head) {
            Routing::To(matched) if matches!(matched.route.action, Action::Pass) => {
                return self.pass_through(session, context).await;
            }
            Routing::To(matched) => Some(matched),
            Routing::NeedsBody => None,
            Routing::Unmatched => {
                report::unmatched(&methods);
                return self.pass_through(session, context).await;
            }
        };
        if config.mode == Mode::Observe {
            if let Ok(permit) = self.in_flight.admit(self.memory.for_request(), &config.limits) {
                context.observation = Some(Box::new(Observation::new(config, head, permit)));
            }
            return self.pass_through(session, context).await;
        }

        prepare_for_upstream(&mut head, request, &context.client);
        if context.span.is_empty() {
            context.span = Span::server(&request.method, &request.headers);
        }
        let span = context.span.clone();
        // Boxing keeps this large future from adding to the size of every request that only passes through.
        span.around(Box::pin(self.serve_guarded(session, config, head, matched, context))).await?;
        Ok(RESPONDED)
    }

    async fn upstream_peer(&self, session: &mut Session, context: &mut RequestContext) -> Result<Box<HttpPeer>> {
        self.choose_peer(session, context).await
    }

    fn fail_to_connect(
        &self,
        _: &mut Session,
        peer: &HttpPeer,
        context: &mut RequestContext,
        error: Box<Error>,
    ) -> Box<Error> {
        self.on_connect_error(peer, context, error)
    }

    async fn upstream_request_filter(
        &self,
        _: &mut Session,
        request: &mut RequestHeader,
        context: &mut RequestContext,
    ) -> Result<()> {
        self.before_send(request, context)
    }

    async fn request_body_filter(
        &self,
        _: &mut Session,
        chunk: &mut Option<Bytes>,
        is_last: bool,
        context: &mut RequestContext,
    ) -> Result<()> {
        if let Some(observation) = &mut context.observation {
            observation.copy(chunk.as_deref().unwrap_or_default());
            if is_last {
                Box::pin(self.observer.count(observation)).await;
            }
        }
        Ok(())
    }

    /// Allows a resend only for a read without a body. By default pingora also resends PUT and DELETE when a pooled
    /// connection drops.
    fn error_while_proxy(
        &self,
        _: &HttpPeer,
        session: &mut Session,
        mut error: Box<Error>,
        context: &mut RequestContext,
        reused: bool,
    ) -> Box<Error> {
        if context.may_write || !session.is_body_empty() {
            error.set_retry(false);
        } else {
            error.retry.decide_reuse(reused);
        }
        error
    }

    async fn response_filter(
        &self,
        session: &mut Session,
        response: &mut ResponseHeader,
        context: &mut RequestContext,
    ) -> Result<()> {
        self.before_response(session, response, context).await;
        Ok(())
    }

    async fn fail_to_proxy(&self, session: &mut Session, error: &Error, context: &mut RequestContext) -> FailToProxy {
        let status = self.respond_to_error(session, error, context).await;
        FailToProxy { error_code: status, can_reuse_downstream: false }
    }

    async fn logging(&self, session: &mut Session, _: Option<&Error>, context: &mut RequestContext) {
        access::note_end(session, context);
    }
}

/// Does to the headers of a guarded request what the proxy loop does to those of an unguarded one.
fn prepare_for_upstream(head: &mut Head, request: &RequestHeader, client: &headers::Client) {
    head.spellings.0.extend(request.case_header_iter().map(|(name, _)| Bytes::copy_from_slice(name.as_slice())));
    headers::strip_hop_by_hop(&mut head.headers);
    for (name, value) in headers::forwarded(&head.headers, client) {
        head.headers.insert(name, value);
    }
}
