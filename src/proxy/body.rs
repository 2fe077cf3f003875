//! Reads a guarded body, within the limits on its size, its time and the gate's memory.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::header::EXPECT;
use pingora::{ErrorType, proxy::Session};

use crate::{
    config::{Action, Limits, Route},
    limits::Reservation,
    problem::{Code, Problem},
    request::{Content, Request},
    upstream::headers,
};

/// How long the rest of a refused body is read, so that its sender gets to read the refusal.
const LINGER_TIMEOUT: Duration = Duration::from_secs(5);
/// The full Content-Length is allocated only after this much has arrived, so a client that sends little holds little.
const PREALLOCATE_AFTER: usize = 64 << 10;

pub enum BufferedBody {
    Complete(Bytes),
    /// The body is larger than `limits.body`. This holds as much of it as was read.
    TooLarge(Bytes),
}

pub async fn read(session: &mut Session, limits: &Limits, memory: &mut Reservation) -> Result<BufferedBody, Problem> {
    let content_length = headers::content_length(&session.req_header().headers);
    if content_length.is_some_and(|length| length > limits.body.0) {
        return Ok(BufferedBody::TooLarge(Bytes::new()));
    }
    let read = async {
        send_continue(session).await;
        let mut body = Vec::new();
        while let Some(chunk) = session.read_request_body().await.map_err(|error| cut_off(&error, limits))? {
            // A body that arrives in one chunk needs no copy.
            if body.is_empty() && Some(chunk.len()) == content_length {
                memory.try_resize(chunk.len(), limits)?;
                return Ok(BufferedBody::Complete(chunk));
            }
            let needed = body.len() + chunk.len();
            if needed > body.capacity() {
                let capacity = match content_length {
                    // Growing further by steps would leave each outgrown buffer with the allocator.
                    Some(length) if needed > PREALLOCATE_AFTER => length,
                    _ => needed.next_power_of_two().min(content_length.unwrap_or(limits.body.0)),
                };
                let capacity = capacity.max(needed);
                memory.try_resize(capacity, limits)?;
                body.reserve_exact(capacity - body.len());
            }
            body.extend_from_slice(&chunk);
            if body.len() > limits.body.0 {
                return Ok(BufferedBody::TooLarge(body.into()));
            }
        }
        Ok(BufferedBody::Complete(body.into()))
    };
    tokio::time::timeout(limits.body_timeout.0, read).await.unwrap_or_else(|_| Err(timed_out(limits)))
}

/// The memory that a request takes on its route, with the copies that are made of its body.
pub fn footprint(request: &Request, route: Option<&Arc<Route>>) -> usize {
    // A URL-encoded form keeps an unescaped copy of its values. A stamp or a queued event copies the body again.
    let is_unescaped = matches!(&request.content, Content::Form(form) if !form.is_multipart());
    let is_copied = route.is_some_and(|route| match &route.action {
        Action::Once(once) => once.stamp.is_some(),
        Action::Webhook(_) => true,
        Action::Retry(_) => false,
    });
    let copies = (1 + usize::from(is_unescaped)) * (1 + usize::from(is_copied));
    request.decoded.len() * copies + if request.is_decompressed { request.sent.len() } else { 0 }
}

/// Answers `Expect: 100-continue`, which pingora would otherwise take as a reason to close the connection.
pub async fn send_continue(session: &mut Session) {
    if session.get_header_bytes(EXPECT).eq_ignore_ascii_case(b"100-continue") && session.response_written().is_none() {
        session.set_close_on_response_before_downstream_finish(false);
        let _ = session.write_continue_response().await;
        session.set_close_on_response_before_downstream_finish(true);
    }
}

/// Discards the rest of the body. Closing a connection with unread bytes resets it, which can lose the response.
pub async fn linger(session: &mut Session) {
    if !session.is_body_done() {
        let _ = tokio::time::timeout(LINGER_TIMEOUT, session.drain_request_body()).await;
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
