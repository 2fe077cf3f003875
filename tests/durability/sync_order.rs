//! The order of the gate's system calls: the claim is synced before the send, and the result before the reply.

use crate::support::{ARTICLES, Cms, Gate, article, eventually_some};

/// Each call is listed as it returns. Syncs are slowed down, so that whatever does not wait for one overtakes it.
const STRACE: &str = "exec strace -D -f -y -z -s 100000 -o trace -e trace=fdatasync,pwrite64,write,writev,sendto,sendmsg \
                      -e inject=fdatasync:delay_enter=200000 \"$0\" \"$@\"";

/// A key record is compressed, so the trace shows it by the name of the route's counter that is written with it.
const COUNT_OF_CLAIMS: &str = "cfarticles";
const COUNT_OF_RESULTS: &str = "cdarticles";

#[tokio::test]
#[ignore = "needs strace"]
async fn fdatasync_comes_before_the_send_and_before_the_reply() {
    let cms = Cms::start();
    let gate = Gate::to(cms.url()).sled().config(ARTICLES).after_shell(STRACE).start().await;
    gate.send(article("traced")).await.assert_outcome(201, "created");

    assert_synced_before(&gate, COUNT_OF_CLAIMS, "POST /articles").await;
    assert_synced_before(&gate, COUNT_OF_RESULTS, "HTTP/1.1 201").await;
}

/// Checks that `stored` was written to the store's file, and that file synced, before `said` went to a socket.
async fn assert_synced_before(gate: &Gate, stored: &str, said: &str) {
    let calls = eventually_some(&format!("{said:?} in the trace"), async || {
        let trace = std::fs::read_to_string(gate.path("trace")).unwrap();
        let end = trace.lines().position(|call| call.contains("<socket:") && call.contains(said))?;
        Some(trace.lines().take(end).filter(|call| call.contains("/sled/db>")).map(str::to_owned).collect::<Vec<_>>())
    })
    .await;
    let written = calls.iter().position(|call| call.contains("pwrite64(") && call.contains(stored));
    let written = written.unwrap_or_else(|| panic!("{said:?} went out before {stored:?} was written"));
    let is_synced = calls[written..].iter().any(|call| call.contains("fdatasync("));
    assert!(is_synced, "{said:?} went out before {stored:?} was synced");
}
