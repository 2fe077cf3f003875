//! pingora's callbacks: each request is either answered by the gate, or streamed through.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use pingora::{
    Error, ErrorSource, ErrorType, Result,
    http::{RequestHeader, ResponseHeader},
    modules::http::HttpModules,
    proxy::{FailToProxy, ProxyHttp, Session},
    upstreams::peer::HttpPeer,
};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Proxy, listener, observe::Watch, report, respond, upgrade};
use crate::{
    config::{ErrorStyle, Mode},
    problem::Problem,
    request::{Head, may_override_method},
    route::{self, Routing},
    upstream::{describe, headers},
};

/// Below the keep-alive of common servers, so that a pooled connection is seldom closed as it is written to.
const POOL_IDLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct RequestContext {
    /// Draining waits while this is held.
    under_way: Option<TaskTrackerToken>,
    /// The client's address.
    client: Option<HeaderValue>,
    writes: bool,
    deletes: bool,
    /// Why the upstream could not be reached, if nothing was sent.
    unreachable: Option<String>,
    /// Addresses of the upstream that have not been tried yet.
    untried: Option<usize>,
    was_sent: bool,
    watch: Option<Box<Watch>>,
}

#[async_trait]
impl ProxyHttp for Proxy {
    type CTX = RequestContext;

    fn new_ctx(&self) -> RequestContext {
        RequestContext {
            under_way: Some(self.requests.token()),
            client: listener::header_arrived(),
            ..RequestContext::default()
        }
    }

    /// Without the default compression module, which costs time even while it is off.
    fn init_downstream_modules(&self, _: &mut HttpModules) {}

    async fn request_filter(&self, session: &mut Session, passage: &mut RequestContext) -> Result<bool> {
        let config = self.config.load();
        let stall = config.limits.body_timeout.0;
        let is_upgrade = session.is_upgrade_req();
        session.set_read_timeout(Some(if is_upgrade { upgrade::IDLE } else { stall }));
        session.set_write_timeout(Some(stall));

        let request = session.req_header();
        let is_plain_read = matches!(request.method, Method::GET | Method::HEAD | Method::OPTIONS)
            && !may_override_method(request.raw_path(), &request.headers);
        if is_plain_read && !route::may_match_read(&config, &request.method) {
            return Ok(false);
        }

        let mut head = Head::new(request.method.clone(), request.raw_path(), request.headers.clone());
        let methods = head.methods();
        passage.writes = !methods.are_safe();
        passage.deletes = methods.may_delete();
        let matched = match route::by_head(&config, &head) {
            Routing::To(_) | Routing::NeedsBody if config.mode == Mode::Observe => {
                let permit = self.admit(&config.limits).ok();
                passage.watch =
                    permit.map(|permit| Watch::new(arc_swap::Guard::into_inner(config), head, permit).into());
                return Ok(false);
            }
            Routing::To(matched) => Some(matched),
            Routing::NeedsBody => None,
            Routing::Unmatched => {
                report::unmatched(&methods);
                return Ok(false);
            }
        };
        head.spellings.0.extend(request.case_header_iter().map(|(name, _)| Bytes::copy_from_slice(name.as_slice())));
        headers::strip_hop_by_hop(&mut head.headers);
        for (name, value) in headers::forwarded(&head.headers, passage.client.as_ref()) {
            head.headers.insert(name, value);
        }
        // Boxed, or every request that is only passed through would carry this future's size.
        Box::pin(self.guard(session, arc_swap::Guard::into_inner(config), head, matched, passage.deletes)).await;
        Ok(true)
    }

    async fn upstream_peer(&self, session: &mut Session, passage: &mut RequestContext) -> Result<Box<HttpPeer>> {
        let addresses = self.upstream.addresses().await.map_err(|cause| {
            passage.unreachable = Some(cause);
            Error::new_up(ErrorType::ConnectNoRoute)
        })?;
        passage.untried = Some(passage.untried.unwrap_or(addresses.len()).saturating_sub(1));
        passage.unreachable = None;
        let mut peer = self.upstream.peer(addresses[0]);
        peer.options.read_timeout = Some(self.upstream.timeout());
        peer.options.write_timeout = Some(self.upstream.timeout());
        peer.options.idle_timeout = Some(POOL_IDLE);
        if session.is_upgrade_req() {
            upgrade::prepare(&mut peer);
        }
        Ok(Box::new(peer))
    }

    fn fail_to_connect(
        &self,
        _: &mut Session,
        peer: &HttpPeer,
        passage: &mut RequestContext,
        mut error: Box<Error>,
    ) -> Box<Error> {
        peer._address.as_inet().into_iter().for_each(|address| self.upstream.demote(*address));
        passage.unreachable = Some(format!("the gate cannot connect to the CMS: {}", describe(&error)));
        error.set_retry(passage.untried > Some(0));
        error
    }

    async fn upstream_request_filter(
        &self,
        _: &mut Session,
        request: &mut RequestHeader,
        passage: &mut RequestContext,
    ) -> Result<()> {
        passage.was_sent = true;
        let host = self.upstream.host_instead_of(request.headers.get(header::HOST)).map(|host| (header::HOST, host));
        for (name, value) in headers::forwarded(&request.headers, passage.client.as_ref()).chain(host) {
            request.insert_header(name, value)?;
        }
        Ok(())
    }

    async fn request_body_filter(
        &self,
        _: &mut Session,
        chunk: &mut Option<Bytes>,
        is_last: bool,
        passage: &mut RequestContext,
    ) -> Result<()> {
        if let Some(watch) = &mut passage.watch {
            watch.copy(chunk.as_deref().unwrap_or_default());
            if is_last {
                self.observer.judge(watch);
            }
        }
        Ok(())
    }

    /// By default pingora resends PUT and DELETE when a pooled connection drops.
    fn error_while_proxy(
        &self,
        _: &HttpPeer,
        session: &mut Session,
        mut error: Box<Error>,
        passage: &mut RequestContext,
        reused: bool,
    ) -> Box<Error> {
        if passage.writes || !session.is_body_empty() {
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
        passage: &mut RequestContext,
    ) -> Result<()> {
        if response.status == StatusCode::SWITCHING_PROTOCOLS {
            // A WebSocket never finishes, so draining does not wait for it.
            passage.under_way = None;
            return Ok(());
        }
        if let Some(watch) = passage.watch.take_if(|_| response.status.is_client_error()) {
            self.observer.forget(&watch);
        }
        if passage.deletes && !response.status.is_informational() && !response.status.is_client_error() {
            self.engine.note_delete().await;
        }
        // pingora frames the body by Transfer-Encoding, and sets Connection itself.
        for name in headers::hop_by_hop(&response.headers).iter().filter(|name| *name != header::TRANSFER_ENCODING) {
            response.remove_header(name);
        }
        if self.draining.is_cancelled() {
            session.set_keepalive(None);
        }
        Ok(())
    }

    async fn fail_to_proxy(&self, session: &mut Session, error: &Error, passage: &mut RequestContext) -> FailToProxy {
        if passage.deletes && passage.was_sent {
            self.engine.note_delete().await;
        }
        let status = match (error.esource(), error.etype()) {
            (_, ErrorType::HTTPStatus(status)) => *status,
            (ErrorSource::Downstream, ErrorType::ReadTimedout) => 408,
            (ErrorSource::Downstream, _) => 400,
            (_, ErrorType::ReadTimedout | ErrorType::WriteTimedout) => 504,
            _ => 502,
        };
        if status >= 500 {
            let cause = passage.unreachable.clone().unwrap_or_else(|| describe(error));
            tracing::warn!(method = %session.req_header().method, path = session.req_header().uri.path(), cause, "an unguarded request failed");
        }
        match passage.unreachable.as_ref().filter(|_| !passage.was_sent) {
            _ if session.response_written().is_some_and(|written| !written.status.is_informational()) => {}
            Some(cause) => respond::problem(&Problem::unreachable(cause), ErrorStyle::Problem).write(session).await,
            None => drop(session.respond_error(status).await),
        }
        FailToProxy { error_code: status, can_reuse_downstream: false }
    }
}
