//! One span. Its attributes are the gate's own words and numbers, never a request's text.

use std::fmt::Display;

use futures_util::future::Either;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use opentelemetry::{
    Context, KeyValue,
    context::{FutureExt, WithContext},
    propagation::TextMapPropagator,
    trace::{SpanKind, Status, TraceContextExt, Tracer},
};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::TRACER;
use crate::upstream::{Answer, Outgoing, SendError};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// A span ends when its last clone is dropped. While tracing is off it is empty, and its methods do nothing.
#[derive(Clone, Default)]
pub struct Span(Option<Context>);

impl Span {
    /// The span of a client's request. It continues the client's trace, or else starts one.
    pub fn server(method: &Method, headers: &HeaderMap) -> Self {
        let span = Self::start(method_name(method), SpanKind::Server, || Some(trace_in(headers)));
        span.with("http.request.method", method_name(method))
    }

    /// Like `server`, but empty unless the client has a trace.
    pub fn server_if_traced(method: &Method, headers: &HeaderMap) -> Self {
        let span = Self::start(method_name(method), SpanKind::Server, || if_active(trace_in(headers)));
        span.with("http.request.method", method_name(method))
    }

    /// A step of the current request.
    pub fn step(name: &'static str) -> Self {
        Self::start(name, SpanKind::Internal, || Self::current().0)
    }

    /// The span of a request that the gate sends, which it names in that request's `traceparent`. Outside a client's
    /// request, it continues the trace that the header had named, or else starts one.
    pub fn client(name: &'static str, outgoing: &mut Outgoing) -> Self {
        let parent = || Self::current().0.or_else(|| Some(trace_in(&outgoing.headers)));
        let span = Self::start(name, SpanKind::Client, parent);
        if let Some(traceparent) = span.traceparent() {
            outgoing.headers.insert(TRACEPARENT, traceparent);
        }
        span.with("http.request.method", method_name(&outgoing.method))
    }

    /// The span that the running future is within.
    pub fn current() -> Self {
        Self(TRACER.get().and_then(|_| if_active(Context::current())))
    }

    fn start(name: &'static str, kind: SpanKind, parent: impl FnOnce() -> Option<Context>) -> Self {
        Self(TRACER.get().and_then(|tracer| {
            let parent = parent()?;
            Some(parent.with_span(tracer.span_builder(name).with_kind(kind).start_with_context(tracer, &parent)))
        }))
    }

    /// Makes this the current span while `work` runs. A spawned task does not inherit it.
    pub fn around<F: Future>(&self, work: F) -> Either<F, WithContext<F>> {
        match &self.0 {
            None => Either::Left(work),
            Some(context) => Either::Right(work.with_context(context.clone())),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The header that makes this span the parent of the receiver's.
    pub fn traceparent(&self) -> Option<HeaderValue> {
        let span = self.0.as_ref()?.span();
        let ids = span.span_context();
        let text = format!("00-{}-{}-{:02x}", ids.trace_id(), ids.span_id(), u8::from(ids.is_sampled()));
        text.try_into().ok().filter(|_| ids.is_valid())
    }

    pub fn with(self, name: &'static str, value: impl Display) -> Self {
        self.set(name, value);
        self
    }

    pub fn set(&self, name: &'static str, value: impl Display) {
        if let Some(context) = &self.0 {
            context.span().set_attribute(KeyValue::new(name, value.to_string()));
        }
    }

    pub fn set_number(&self, name: &'static str, value: impl Into<i64>) {
        if let Some(context) = &self.0 {
            context.span().set_attribute(KeyValue::new(name, value.into()));
        }
    }

    /// Names a client's request after its route.
    pub fn set_route(&self, method: &Method, route: &str) {
        if let Some(context) = &self.0 {
            context.span().update_name(format!("{} {route}", method_name(method)));
            self.set("oncegate.route", route);
        }
    }

    /// Only a 5xx is a failure. A lookup's 404 and a refusal of bad input are ordinary results.
    pub fn set_status(&self, status: u16) {
        self.set_number("http.response.status_code", status);
        if status >= 500 {
            self.fail(status);
        }
    }

    pub fn set_result(&self, result: Result<&Answer, &SendError>) {
        match result {
            Ok(answer) => self.set_status(answer.status),
            Err(SendError::NeverSent(_)) => self.fail("never_sent"),
            Err(SendError::MaybeSent(_) | SendError::Acknowledged(_)) => self.fail("answer_lost"),
        }
    }

    pub fn fail(&self, error_type: impl Display) {
        if let Some(context) = &self.0 {
            context.span().set_status(Status::error(""));
            self.set("error.type", error_type);
        }
    }
}

/// `tracestate` is left out, or every queued span would hold a copy of as much text as the client likes.
pub fn trace_in(headers: &HeaderMap) -> Context {
    let Some(traceparent) = headers.get(TRACEPARENT) else { return Context::new() };
    let alone = HeaderMap::from_iter([(TRACEPARENT, traceparent.clone())]);
    TraceContextPropagator::new().extract_with_context(&Context::new(), &HeaderExtractor(&alone))
}

fn if_active(context: Context) -> Option<Context> {
    context.has_active_span().then_some(context)
}

/// A client can make a method up, and each would be a new span name.
fn method_name(method: &Method) -> &'static str {
    let known = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
    known.into_iter().find(|name| *name == method.as_str()).unwrap_or("_OTHER")
}
