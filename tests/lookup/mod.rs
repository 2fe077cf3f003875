//! Asking the CMS what became of a request.

mod audit;
mod before_create;
mod browsers;
mod by_post;
mod cannot_tell;
mod credentials;
mod evidence;
mod newest;
mod ownership;
mod recheck;
mod recovery;
mod resend;
mod stamps;
mod whole_records;

use crate::support::{Cms, Gate, GateBuilder, Reply, Request, articles_with};

const OWN_CREDENTIALS: &str = "headers: { authorization: Bearer admin }";

/// A route that looks articles up by alias, with more settings for `lookup` and for `once`.
fn gate_for(cms: &Cms, lookup: &str, once: &str) -> GateBuilder {
    let by_alias = format!("get: '/articles?alias={{alias}}', match: {{ alias: '{{alias}}' }}, {lookup}");
    Gate::to(cms.url()).config(articles_with(&format!("lookup: {{ {by_alias} }}, {once}")))
}

async fn looking_up(lookup: &str, once: &str) -> (Cms, Gate) {
    let cms = Cms::start();
    let gate = gate_for(&cms, lookup, once).start().await;
    (cms, gate)
}

/// Leaves the key of `request` unknown, with its record in the CMS.
async fn lose_after_commit(cms: &Cms, gate: &Gate, request: Request) {
    cms.commit_next_write_then(Reply::Close);
    lose(cms, gate, request).await;
}

/// Leaves the key of `request` unknown, with no record in the CMS.
async fn lose_before_commit(cms: &Cms, gate: &Gate, request: Request) {
    cms.fail_next_write(Reply::Close);
    lose(cms, gate, request).await;
}

async fn lose(cms: &Cms, gate: &Gate, request: Request) {
    // A 403 lets `before_create` proceed, and tells the lookup after the loss nothing.
    cms.answer_reads_with(Some(Reply::status(403)));
    gate.send(request).await.assert_problem(503, "outcome_unknown");
    cms.answer_reads_with(None);
}
