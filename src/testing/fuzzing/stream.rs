//! Code that gets its bytes in pieces: the wrapper around a client's socket, and the spool for large uploads.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, header::CONTENT_TYPE};
use pingora::protocols::http::v1::server::HttpSession;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    runtime::{Builder, Runtime},
};

use crate::{
    config::Size,
    proxy::parsers::{ClientSocket, is_unfinished_header},
    request::{Content, Credentials, Head, Request, Spooler},
};

/// Stands for a run of bytes that is just too short to be spooled, so that a short input can be a large upload.
const LARGE: u8 = b'~';
const LARGE_LENGTH: usize = (64 << 10) - 8;

/// The first byte is the size of the pieces, and the rest is what arrives.
pub fn stream(input: &[u8]) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("a runtime can be built"));

    let Some((&size, bytes)) = input.split_first() else { return };
    let size = usize::from(size) + 1;
    RUNTIME.block_on(async {
        check_reading(bytes, size).await;
        check_writing(bytes, size).await;
        if (1..=3).contains(&memchr::memchr_iter(LARGE, bytes).count()) {
            let parts: Vec<_> = bytes.split(|&byte| byte == LARGE).collect();
            check_spooling(parts.join(&[b'x'; LARGE_LENGTH][..]).into(), size * size + 256).await;
        }
    });
}

/// The gate must not wait for more of a header that pingora can read.
async fn check_reading(bytes: &[u8], size: usize) {
    let (mut client, server) = duplex(size);
    let read = async move { HttpSession::new(Box::new(ClientSocket::over(server))).read_request().await };
    let (_, header_length) = tokio::join!(async move { client.write_all(bytes).await }, read);
    if let Ok(Some(_)) = header_length {
        assert!(!is_unfinished_header(bytes), "a whole header is taken for an unfinished one");
    }
}

/// The client gets every byte in order, whichever writes are held back as headers. Each line is one write.
async fn check_writing(bytes: &[u8], size: usize) {
    let ((mut client, server), mut received) = (duplex(size), Vec::new());
    let write = async move {
        let mut socket = ClientSocket::over(server);
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            match line[0] {
                b'V' => socket.write_all_buf(&mut &line[..]).await?,
                b'F' => socket.write_all(line).await.and(socket.flush().await)?,
                _ => socket.write_all(line).await?,
            }
        }
        socket.shutdown().await
    };
    tokio::try_join!(write, client.read_to_end(&mut received)).expect("both ends stay open");
    assert_eq!(received, bytes);
}

/// The CMS gets the very bytes that came, and the key does not depend on whether they were spooled.
async fn check_spooling(whole: Bytes, size: usize) {
    let mut spooler = Spooler::new(tempfile::tempfile().expect("a file can be made"), Some(b"B"));
    whole.chunks(size).try_for_each(|chunk| spooler.push(chunk)).expect("the disk has room");
    let (skeleton, spool) = spooler.finish().expect("the disk has room");
    let (spool, mut sent) = (Arc::new(spool), Vec::new());
    spool.write_whole(&skeleton, &mut sent).await.expect("the spool can be read");
    assert!(sent == whole, "a spooled body has changed");
    assert_eq!(skeleton.len() as u64 + spool.extra_length(), whole.len() as u64);

    let read = |body, spool| {
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("multipart/form-data; boundary=B"))]);
        let request = Request::new(Head::new(Method::POST, b"/", headers), body, Size::mebibytes(1)).with_spool(spool);
        let Content::Form(form) = &request.content else { return None };
        let texts: Vec<_> = form.entries.iter().filter(|it| it.filename.is_none()).map(|it| it.value.clone()).collect();
        Some((texts, request.fingerprint(&[], &Credentials::of(&request.head, None), false)))
    };
    // A form that only one way can read is refused on the other, so it cannot get two keys.
    if let Some((spooled, held)) = read(skeleton, Some(spool)).zip(read(whole, None)) {
        assert!(spooled == held, "spooling changes a field or the fingerprint");
    }
}
