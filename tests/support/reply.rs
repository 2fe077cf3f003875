//! What a test server does about a request.

use std::io;

use serde_json::Value;

use super::Response;
use super::wire::{self, Headers, Wire};

#[derive(Clone, Debug)]
pub enum Reply {
    Answer(Response),
    /// Announces the whole body, sends half of it, and closes.
    CutOff(Response),
    /// Writes these bytes as they are, and closes.
    Raw(Vec<u8>),
    /// Writes these bytes as they are, and then says nothing until the peer gives up.
    Unfinished(Vec<u8>),
    /// Closes by FIN without a word.
    Close,
    /// Closes by RST without a word.
    Reset,
    /// Says nothing until the peer gives up.
    Hang,
    /// Accepts a WebSocket upgrade, then echoes every byte.
    Echo,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self::Answer(Response { status, headers: Headers::default(), body: Vec::new() })
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::body(status, "application/json", body.to_string())
    }

    pub fn body(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::Answer(Response { status, headers: Headers::default(), body: body.into() })
            .header("Content-Type", content_type)
    }

    /// Adds a header. `Transfer-Encoding` makes the body chunked; otherwise `Content-Length` is filled in.
    pub fn header(self, name: &str, value: &str) -> Self {
        let mut response = self.into_response();
        response.headers.add(name, value);
        Self::Answer(response)
    }

    pub fn cut_off(self) -> Self {
        Self::CutOff(self.into_response())
    }

    pub fn into_response(self) -> Response {
        match self {
            Self::Answer(response) => response,
            other => panic!("{other:?} is not an answer"),
        }
    }

    /// Returns the connection if it can carry another request.
    pub(super) async fn play(self, mut wire: Wire, method: &str) -> io::Result<Option<Wire>> {
        match self {
            Self::Answer(response) => {
                let (head, body) = encode(response);
                wire.write(&if method == "HEAD" { head } else { [head, body].concat() }).await?;
                return Ok(Some(wire));
            }
            Self::CutOff(response) => {
                let (head, body) = encode(response);
                wire.write(&[&head, &body[..body.len() / 2]].concat()).await?;
            }
            Self::Raw(bytes) => wire.write(&bytes).await?,
            Self::Unfinished(bytes) => {
                wire.write(&bytes).await?;
                wire.read_rest().await;
            }
            Self::Close => {}
            Self::Reset => wire.reset(),
            Self::Hang => drop(wire.read_rest().await),
            Self::Echo => {
                let accept = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";
                wire.write(accept.as_bytes()).await?;
                let (mut from_peer, mut to_peer) = tokio::io::split(wire.0);
                tokio::io::copy(&mut from_peer, &mut to_peer).await?;
            }
        }
        Ok(None)
    }
}

fn encode(Response { status, mut headers, mut body }: Response) -> (Vec<u8>, Vec<u8>) {
    if headers.get("transfer-encoding").is_some() {
        body = wire::chunked(&body, 1000);
    } else if status != 204 && !headers.has_framing() {
        headers.add("Content-Length", &body.len().to_string());
    }
    (headers.encode(&format!("HTTP/1.1 {status} Test")), body)
}
