//! Writes one request to a connection and reads its answer. Once writing has begun, no failure is `NeverSent`.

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

use super::{
    Answer, Outgoing, POOL_IDLE_TIMEOUT, SendError, UnreadBody, Upstream, buffer::AnswerBuffer, describe, headers,
};
use crate::{document::ContentType, failpoint::failpoint};

pub struct UpstreamConnection<'a> {
    upstream: &'a Upstream,
    stream: pingora::protocols::Stream,
    deadline: Instant,
    /// Set if the connection is to be used again.
    pool_key: Option<u64>,
}

impl<'a> UpstreamConnection<'a> {
    pub(super) fn new(upstream: &'a Upstream, stream: pingora::protocols::Stream, deadline: Instant) -> Self {
        Self { upstream, stream, deadline, pool_key: None }
    }

    pub(super) fn pooled_as(self, key: u64) -> Self {
        Self { pool_key: Some(key), ..self }
    }

    /// Sends the request, and buffers about `buffer_limit` bytes of the answer. The rest can be streamed.
    pub async fn exchange(mut self, outgoing: &Outgoing, buffer_limit: usize) -> Result<Answer, SendError> {
        let has_length =
            !outgoing.body.is_empty() || !matches!(outgoing.method, Method::GET | Method::HEAD | Method::OPTIONS);
        let length = outgoing.body.len() as u64 + outgoing.spool.as_ref().map_or(0, |spool| spool.extra_length());
        let head = self.head(outgoing, has_length.then(|| (CONTENT_LENGTH, length.into())))?;
        let head = http_req_header_to_wire(&head).ok_or_else(unwritable)?;
        // A gate that was frozen past its deadline must not start to send now.
        if Instant::now() >= self.deadline {
            return Err(SendError::NeverSent("the time to send it had run out".into()));
        }
        // pingora would send the header and the body in separate packets.
        let write = async {
            match &outgoing.spool {
                None => self.stream.write_all_buf(&mut Buf::chain(&head[..], &outgoing.body[..])).await?,
                Some(spool) => {
                    self.stream.write_all(&head).await?;
                    spool.write_whole(&outgoing.body, &mut self.stream).await?;
                }
            }
            self.stream.flush().await
        };
        // After a write error the CMS may still have answered, for instance with an early 413.
        let _ = timeout_at(self.deadline, write).await;
        failpoint("exchange.written");
        let buffer_limit = if outgoing.method == Method::HEAD { None } else { Some(buffer_limit) };
        let (answer, session) =
            await_answer(HttpSession::new(self.stream), buffer_limit, self.upstream, self.deadline).await?;
        if let (Some(key), Some(mut session)) = (self.pool_key, session) {
            session.respect_keepalive();
            if let Some(stream) = session.reuse().await.filter(|_| answer.is_framed) {
                self.upstream.connector.release_stream(stream, key, Some(POOL_IDLE_TIMEOUT));
            }
        }
        Ok(answer)
    }

    /// Streams a request that is too large to buffer. `outgoing.body` is its beginning, and `rest` the remainder.
    pub async fn stream(
        self,
        outgoing: &Outgoing,
        rest: impl Stream<Item = Result<bytes::Bytes, ()>>,
    ) -> Result<Answer, SendError> {
        let framing = match outgoing.headers.get(CONTENT_LENGTH) {
            Some(length) => (CONTENT_LENGTH, length.clone()),
            None => (TRANSFER_ENCODING, http::HeaderValue::from_static("chunked")),
        };
        let head = self.head(outgoing, Some(framing))?;
        let mut session = HttpSession::new(self.stream);
        session.write_timeout = Some(self.upstream.timeout());
        let mut chunks = std::pin::pin!(futures_util::stream::iter([Ok(outgoing.body.clone())]).chain(rest));
        let mut is_writable = session.write_request_header(head).await.is_ok();
        while is_writable && let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|()| SendError::MaybeSent("the client's body was cut off".into()))?;
            is_writable = chunk.is_empty() || session.write_body(&chunk).await.is_ok();
        }
        let _ = session.finish_body().await;
        Ok(await_answer(session, Some(0), self.upstream, Instant::now() + self.upstream.timeout()).await?.0)
    }

    /// `framing` is the Content-Length or Transfer-Encoding to send.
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
            let host = self.upstream.host_override(outgoing.headers.get(HOST)).map(|host| (HOST, host));
            for (name, value) in host.into_iter().chain(framing) {
                head.insert_header(name, value)?;
            }
            if self.pool_key.is_none() {
                head.insert_header(CONNECTION, "close")?;
            }
            Ok(Box::new(head))
        };
        build().map_err(|_| unwritable())
    }
}

fn unwritable() -> SendError {
    SendError::NeverSent("it cannot be written as an HTTP request".into())
}

/// Also gives the session back, if the whole answer has been read.
async fn await_answer(
    session: HttpSession,
    buffer_limit: Option<usize>,
    upstream: &Upstream,
    deadline: Instant,
) -> Result<(Answer, Option<HttpSession>), SendError> {
    let mut is_acknowledged = false;
    let result = read_answer(session, buffer_limit, upstream, deadline, &mut is_acknowledged).await;
    result.map_err(if is_acknowledged { SendError::Acknowledged } else { SendError::MaybeSent })
}

/// `buffer_limit` is `None` for the answer to a HEAD, which has no body whatever its headers say.
async fn read_answer(
    mut session: HttpSession,
    buffer_limit: Option<usize>,
    upstream: &Upstream,
    mut deadline: Instant,
    is_acknowledged: &mut bool,
) -> Result<(Answer, Option<HttpSession>), String> {
    let too_late = |_| "the CMS did not answer in time";
    let head = loop {
        let head = timeout_at(deadline, session.read_resp_header_parts())
            .await
            .map_err(too_late)?
            .map_err(|error| format!("the CMS sent no answer: {}", describe(&error)))?;
        if !head.status.is_informational() {
            break head.as_owned_parts();
        }
    };
    let is_chunked = head.headers.contains_key(TRANSFER_ENCODING);
    let is_framed = is_chunked || head.headers.contains_key(CONTENT_LENGTH);
    let content_length = if is_chunked { None } else { headers::content_length(&head.headers) };
    let mut answer =
        Answer { status: head.status.as_u16(), headers: head.headers, body: Default::default(), is_framed, rest: None };
    headers::strip_hop_by_hop(&mut answer.headers);
    *is_acknowledged = answer.is_acknowledgement();

    let Some(limit) = buffer_limit else { return Ok((answer, None)) };
    let limit = if ContentType::of(&answer.headers).is_event_stream() { 0 } else { limit };
    let mut body = AnswerBuffer::new(content_length, limit);
    while !session.is_body_done() && body.len() < limit {
        match timeout_at(deadline, session.read_body_ref()).await.map_err(too_late)? {
            Ok(Some(chunk)) => deadline += body.push(chunk, &upstream.memory).await?,
            Ok(None) => break,
            Err(error) => return Err(format!("the CMS's {} answer was cut off: {}", answer.status, describe(&error))),
        }
    }
    let is_partial = !session.is_body_done() && body.len() >= limit;
    answer.body = body.finish();
    if is_partial {
        session.read_timeout = Some(upstream.timeout());
        answer.rest = Some(UnreadBody(Box::new(session)));
        return Ok((answer, None));
    }
    Ok((answer, Some(session)))
}
