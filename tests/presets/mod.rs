//! The presets: against stand-ins, and against the real thing where it can be installed.

mod adjusting;
mod blogent;
mod coredna;
mod ghost;
mod golden;
mod headless;
mod shorthands;
mod stripe;
mod wordpress;

use std::{net::SocketAddr, time::Duration};

use futures_util::{StreamExt, stream};

use crate::support::{Gate, Hop, Request, Response, WriteFault, eventually, eventually_some};

/// The client gives up on a slow write; the answer is lost after the commit; a proxy refuses the write.
const FAULTS: [WriteFault; 3] =
    [WriteFault::Delay(Duration::from_secs(1)), WriteFault::LoseReply, WriteFault::BadGateway];

/// A setting that the script which starts the service exports.
fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run this test by the script that it names"))
}

fn address_of(url: &str) -> SocketAddr {
    url.trim_start_matches("http://").parse().unwrap()
}

/// A word that no other test uses, since they share one site.
fn unique_word() -> String {
    std::iter::repeat_with(fastrand::lowercase).take(12).collect()
}

/// Sends each numbered request until it succeeds, four at a time, building it anew for every attempt.
async fn each_until_success(gate: &Gate, count: usize, request: impl Fn(usize) -> Request) -> Vec<Response> {
    let succeed = async |number| {
        let attempt = async || Some(gate.send(request(number)).await).filter(|response| response.status == 201);
        eventually_some("a 201", attempt).await
    };
    stream::iter(0..count).map(succeed).buffered(4).collect().await
}

/// A client that only retries. Its first attempt meets `fault`, and it stops at the first answer that `is_success`.
async fn through_fault(
    (gate, hop): (&Gate, &Hop),
    fault: WriteFault,
    request: impl Fn() -> Request,
    is_success: impl Fn(&Response) -> bool,
) -> Result<Response, Response> {
    hop.fail_next_write(fault);
    // A real CMS may fail the lookup before the write, and the gate then sends nothing.
    let first = eventually_some("the write to be sent", async || {
        let response = gate.send(request()).await;
        assert!(!hop.awaits_write() || response.outcome() == Some("refused"), "{response:?}");
        (!hop.awaits_write()).then_some(response)
    });
    if let WriteFault::Delay(_) = fault {
        // The client hangs up while the write is under way.
        tokio::select! {
            _ = first => {}
            () = eventually("the write to reach the hop", async || !hop.awaits_write()) => {}
        }
    } else {
        let first = first.await;
        if is_success(&first) {
            return Ok(first);
        }
    }
    for tries_left in (0..12).rev() {
        // A date that is the time of each attempt has changed after this long.
        tokio::time::sleep(Duration::from_millis(1050)).await;
        match gate.send(request()).await {
            response if is_success(&response) => return Ok(response),
            response if tries_left == 0 => return Err(response),
            _ => {}
        }
    }
    unreachable!("the last try returns")
}

/// The time as ISO 8601 without a zone, `ahead` seconds from now.
fn time_from_now(ahead: i64) -> String {
    (jiff::Timestamp::now() + jiff::SignedDuration::from_secs(ahead)).strftime("%Y-%m-%dT%H:%M:%S").to_string()
}

/// The names of an object's members, which say whether a recovered answer has the usual shape.
fn members(object: &serde_json::Value) -> std::collections::BTreeSet<String> {
    object.as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect()
}

fn with_file(request: Request, fields: &[(&str, &str)], name: &str, content_type: &str, content: &str) -> Request {
    let boundary = unique_word();
    let part = |(name, value): &(&str, &str)| {
        format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n")
    };
    let fields: String = fields.iter().map(part).collect();
    let head =
        format!("Content-Disposition: form-data; name=\"file\"; filename=\"{name}\"\r\nContent-Type: {content_type}");
    request
        .header("Content-Type", &format!("multipart/form-data; boundary={boundary}"))
        .body(format!("{fields}--{boundary}\r\n{head}\r\n\r\n{content}\r\n--{boundary}--\r\n"))
}
