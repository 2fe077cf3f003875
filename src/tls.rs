//! The cryptography behind every TLS connection that the gate makes.

use std::{io, sync::Arc};

use rustls::{NamedGroup, crypto::CryptoProvider};
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

const NOT_HTTPS: &str = "HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: text/plain\r\ncontent-length: 40\r\n\r\n\
                         This port speaks HTTPS, so use https://\n";

/// The server's side of a handshake. A client that speaks plain HTTP is told so.
pub async fn accept(acceptor: TlsAcceptor, mut socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
    let mut first = [0];
    socket.peek(&mut first).await?;
    if first[0].is_ascii_alphabetic() {
        socket.write_all(NOT_HTTPS.as_bytes()).await?;
        socket.shutdown().await?;
        // Closing with the request unread would reset the connection and lose the response.
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
        return Err(io::ErrorKind::InvalidData.into());
    }
    acceptor.accept(socket).await
}

/// pingora takes the process's default.
pub fn install() {
    let _ = CryptoProvider::clone(&provider()).install_default();
}

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "pingora uses ring, and a second provider would double the cryptography")]
    let mut provider = rustls::crypto::ring::default_provider();
    // ring offers P-384 first, which costs milliseconds, and each create has a handshake of its own.
    provider.kx_groups.sort_by_key(|group| group.name() == NamedGroup::secp384r1);
    provider.into()
}
