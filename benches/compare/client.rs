//! One keep-alive connection, for what wrk cannot do: exact counts and single timings.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Instant,
};

pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn to(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }

    /// Posts an article as wrk's script does, and returns the milliseconds until its 201.
    pub fn create(&mut self, body: &str, expected_header: &str) -> f64 {
        self.post("/articles", "Bearer made-up", body, expected_header)
    }

    pub fn post(&mut self, path: &str, authorization: &str, body: &str, expected_header: &str) -> f64 {
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: cms.example\r\nAuthorization: {authorization}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        self.send(&request, "201", expected_header)
    }

    pub fn send(&mut self, request: &str, expected_status: &str, expected_header: &str) -> f64 {
        let started = Instant::now();
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "the connection closed");
        }
        head.make_ascii_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut answer = Vec::new();
        self.0.by_ref().take(length.unwrap_or(u64::MAX)).read_to_end(&mut answer).unwrap();
        let elapsed = started.elapsed();
        assert!(
            head[9..].starts_with(expected_status) && head.contains(expected_header),
            "{head}{}",
            String::from_utf8_lossy(&answer)
        );
        elapsed.as_secs_f64() * 1000.0
    }
}
