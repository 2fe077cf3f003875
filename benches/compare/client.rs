//! One keep-alive connection, for what wrk cannot do: exact counts and single timings.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Instant,
};

use crate::content::{AUTHORIZATION, POSTS};

pub struct Client(BufReader<TcpStream>);

pub struct Response {
    pub head: String,
    pub body: String,
    pub milliseconds: f64,
}

impl Client {
    pub fn to(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Posts an article as wrk's script does, and returns the milliseconds until its 201.
    pub fn create(&mut self, body: &str, expected_header: &str) -> f64 {
        self.post(AUTHORIZATION, body, expected_header).milliseconds
    }

    pub fn post(&mut self, authorization: &str, body: &str, expected_header: &str) -> Response {
        let request = format!(
            "POST {POSTS} HTTP/1.1\r\nHost: cms.example\r\nAuthorization: {authorization}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        self.send(&request, "201", expected_header)
    }

    pub fn send(&mut self, request: &str, expected_status: &str, expected_header: &str) -> Response {
        let started = Instant::now();
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "the connection closed");
        }
        let folded = head.to_ascii_lowercase();
        let length = folded.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        self.0.by_ref().take(length.unwrap_or(u64::MAX)).read_to_string(&mut body).unwrap();
        let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
        assert!(folded[9..].starts_with(expected_status) && folded.contains(expected_header), "{head}{body}");
        Response { head, body, milliseconds }
    }
}
