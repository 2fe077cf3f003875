//! Reads a guarded body, within the limits on its size, its time and the gate's memory.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, EXPECT};
use pingora::{ErrorType, proxy::Session};

use crate::{
    config::{Action, Limits, Route},
    limits::Reservation,
    problem::{Code, Problem},
    request::{Content, Request},
};

/// How long the rest of a refused body is read, so that its sender gets to read the refusal.
const LINGER: Duration = Duration::from_secs(5);
/// Until this much has come, a client that announces much and sends little holds little.
const EARNEST: usize = 64 << 10;

pub enum Body {
    Whole(Bytes),
    /// Over `limits.body`, with as much as was read.
    Beginning(Bytes),
}

pub async fn read(session: &mut Session, limits: &Limits, memory: &mut Reservation) -> Result<Body, Problem> {
    let announced = session.get_header(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    if announced > Some(limits.body.0) {
        return Ok(Body::Beginning(Bytes::new()));
    }
    let read = async {
        invite(session).await;
        let mut body = Vec::new();
        while let Some(chunk) = session.read_request_body().await.map_err(|error| cut_off(&error, limits))? {
            if body.is_empty() && Some(chunk.len()) == announced {
                memory.try_resize(chunk.len(), limits)?;
                return Ok(Body::Whole(chunk));
            }
            let needed = body.len() + chunk.len();
            if needed > body.capacity() {
                let capacity = match announced {
                    // Growing further by steps would leave each outgrown buffer with the allocator.
                    Some(length) if needed > EARNEST => length,
                    _ => needed.next_power_of_two().min(announced.unwrap_or(limits.body.0)),
                };
                let capacity = capacity.max(needed);
                memory.try_resize(capacity, limits)?;
                body.reserve_exact(capacity - body.len());
            }
            body.extend_from_slice(&chunk);
            if body.len() > limits.body.0 {
                return Ok(Body::Beginning(body.into()));
            }
        }
        Ok(Body::Whole(body.into()))
    };
    tokio::time::timeout(limits.body_timeout.0, read).await.unwrap_or_else(|_| Err(timed_out(limits)))
}

/// The memory that a request takes on its route, with the copies that are made of its body.
pub fn footprint(request: &Request, route: Option<&Arc<Route>>) -> usize {
    let is_decompressed = request.decoded.as_ptr() != request.sent.as_ptr();
    let is_unescaped = matches!(&request.content, Content::Form(form) if form.closing.is_none());
    let is_copied = route.is_some_and(|route| match &route.action {
        Action::Once(once) => once.stamp.is_some(),
        Action::Webhook(_) => true,
        Action::Retry(_) => false,
    });
    let versions = (1 + usize::from(is_unescaped)) * (1 + usize::from(is_copied));
    request.decoded.len() * versions + if is_decompressed { request.sent.len() } else { 0 }
}

/// Answers `Expect: 100-continue`, which pingora would otherwise take as a reason to close the connection.
pub async fn invite(session: &mut Session) {
    if session.get_header_bytes(EXPECT).eq_ignore_ascii_case(b"100-continue") && session.response_written().is_none() {
        session.set_close_on_response_before_downstream_finish(false);
        let _ = session.write_continue_response().await;
        session.set_close_on_response_before_downstream_finish(true);
    }
}

/// Closing a connection with unread bytes resets it, and the client may lose the answer.
pub async fn linger(session: &mut Session) {
    if !session.is_body_done() {
        let _ = tokio::time::timeout(LINGER, session.drain_request_body()).await;
    }
}

fn timed_out(limits: &Limits) -> Problem {
    let detail = format!(
        "The body did not arrive within `limits.body_timeout` ({}). Nothing was sent; send it again.",
        limits.body_timeout
    );
    Problem::new(Code::BodyTimeout, detail)
}

fn cut_off(error: &pingora::Error, limits: &Limits) -> Problem {
    if *error.etype() == ErrorType::ReadTimedout {
        return timed_out(limits);
    }
    Problem::new(
        Code::BodyInvalid,
        "The body was cut off, or its chunks are malformed. Nothing was sent; send it again.",
    )
}
