//! Writes one request to a fresh connection and reads its answer. Every failure here may have been sent.

use bytes::Buf;
use futures_util::{Stream, StreamExt};
use http::{
    Method,
    header::{CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TRANSFER_ENCODING},
};
use pingora::{
    http::RequestHeader,
    protocols::http::v1::client::{HttpSession, http_req_header_to_wire},
};
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, timeout_at},
};

use super::{Answer, Outgoing, Rest, SendError, Upstream, buffer::AnswerBuffer, describe, headers::strip_hop_by_hop};
use crate::{document::ContentType, failpoint::failpoint};

pub struct Connection<'a> {
    upstream: &'a Upstream,
    stream: pingora::protocols::Stream,
    deadline: Instant,
}

impl<'a> Connection<'a> {
    pub(super) fn new(upstream: &'a Upstream, stream: pingora::protocols::Stream, deadline: Instant) -> Self {
        Self { upstream, stream, deadline }
    }

    /// About `buffer` bytes of the answer are read at most; the rest can be streamed from it.
    pub async fn exchange(mut self, outgoing: &Outgoing, buffer: usize) -> Result<Answer, SendError> {
        let has_length =
            !outgoing.body.is_empty() || !matches!(outgoing.method, Method::GET | Method::HEAD | Method::OPTIONS);
        let head = self.head(outgoing, has_length.then(|| (CONTENT_LENGTH, outgoing.body.len().into())))?;
        let head = http_req_header_to_wire(&head).ok_or_else(unwritable)?;
        // A gate that was frozen past its deadline must not start now.
        if Instant::now() >= self.deadline {
            return Err(SendError::NeverSent("the time to send it had run out".into()));
        }
        // pingora would send header and body in a packet each.
        let write = async {
            self.stream.write_all_buf(&mut Buf::chain(&head[..], &outgoing.body[..])).await?;
            self.stream.flush().await
        };
        // After a write error the CMS may still have answered, for instance with an early 413.
        let _ = timeout_at(self.deadline, write).await;
        failpoint("exchange.written");
        let buffer = (outgoing.method != Method::HEAD).then_some(buffer);
        answer(HttpSession::new(self.stream), buffer, self.upstream, self.deadline).await
    }

    /// For a body too large to hold: `outgoing.body` is its beginning and `rest` the remainder.
    pub async fn relay(
        self,
        outgoing: &Outgoing,
        rest: impl Stream<Item = Result<bytes::Bytes, ()>>,
    ) -> Result<Answer, SendError> {
        let announced = outgoing.headers.get(CONTENT_LENGTH).map(|length| (CONTENT_LENGTH, length.clone()));
        let head =
            self.head(outgoing, announced.or(Some((TRANSFER_ENCODING, http::HeaderValue::from_static("chunked")))))?;
        let mut session = HttpSession::new(self.stream);
        session.write_timeout = Some(self.upstream.timeout());
        let mut chunks = std::pin::pin!(futures_util::stream::iter([Ok(outgoing.body.clone())]).chain(rest));
        let mut written = session.write_request_header(head).await.is_ok();
        while written && let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|()| SendError::MaybeSent("the client's body was cut off".into()))?;
            written = chunk.is_empty() || session.write_body(&chunk).await.is_ok();
        }
        let _ = session.finish_body().await;
        answer(session, Some(0), self.upstream, Instant::now() + self.upstream.timeout()).await
    }

    fn head(
        &self,
        outgoing: &Outgoing,
        framing: Option<(http::HeaderName, http::HeaderValue)>,
    ) -> Result<Box<RequestHeader>, SendError> {
        let build = || -> pingora::Result<_> {
            let mut head =
                RequestHeader::build(outgoing.method.clone(), &outgoing.target[..], Some(outgoing.headers.len() + 3))?;
            for (name, value) in outgoing.headers.iter().filter(|(name, _)| ![CONTENT_LENGTH, EXPECT].contains(name)) {
                match outgoing.spellings.of(name) {
                    Some(written) => head.append_header(written.clone(), value)?,
                    None => head.append_header(name, value)?,
                };
            }
            let host = self.upstream.host_instead_of(outgoing.headers.get(HOST)).map(|host| (HOST, host));
            for (name, value) in host.into_iter().chain(framing) {
                head.insert_header(name, value)?;
            }
            head.insert_header(CONNECTION, "close")?;
            Ok(Box::new(head))
        };
        build().map_err(|_| unwritable())
    }
}

fn unwritable() -> SendError {
    SendError::NeverSent("it cannot be written as an HTTP request".into())
}

/// `buffer` is `None` for the answer to a HEAD, which has no body whatever it announces.
async fn answer(
    session: HttpSession,
    buffer: Option<usize>,
    upstream: &Upstream,
    deadline: Instant,
) -> Result<Answer, SendError> {
    let timed_out = |_| Err("the CMS did not answer in time".to_owned());
    timeout_at(deadline, read_answer(session, buffer, upstream))
        .await
        .unwrap_or_else(timed_out)
        .map_err(SendError::MaybeSent)
}

async fn read_answer(mut session: HttpSession, buffer: Option<usize>, upstream: &Upstream) -> Result<Answer, String> {
    let head = loop {
        let head = session
            .read_resp_header_parts()
            .await
            .map_err(|error| format!("the CMS sent no answer: {}", describe(&error)))?;
        if !head.status.is_informational() {
            break head.as_owned_parts();
        }
    };
    let is_framed = head.headers.contains_key(CONTENT_LENGTH) || head.headers.contains_key(TRANSFER_ENCODING);
    let length = head.headers.get(CONTENT_LENGTH).filter(|_| !head.headers.contains_key(TRANSFER_ENCODING));
    let announced = length.and_then(|length| length.to_str().ok()?.parse().ok());
    let mut answer =
        Answer { status: head.status.as_u16(), headers: head.headers, body: Default::default(), is_framed, rest: None };
    strip_hop_by_hop(&mut answer.headers);

    let Some(buffer) = buffer else { return Ok(answer) };
    let buffer = if ContentType::of(&answer.headers).media_type() == "text/event-stream" { 0 } else { buffer };
    let mut body = AnswerBuffer::new(announced, buffer);
    while !session.is_body_done() && body.len() < buffer {
        match session.read_body_ref().await {
            Ok(Some(chunk)) => body.push(chunk, &upstream.memory).await,
            Ok(None) => break,
            Err(error) => return Err(format!("the CMS's {} answer was cut off: {}", answer.status, describe(&error))),
        }
    }
    if !session.is_body_done() && body.len() >= buffer {
        session.read_timeout = Some(upstream.timeout());
        answer.rest = Some(Rest(Box::new(session)));
    }
    Ok(Answer { body: body.finish(), ..answer })
}
