//! What the sled store does about power cuts, a full disk and damaged files.
//!
//! The route has no lookup, so nothing but the store stands between a repeat and a duplicate.

mod damage;
mod disk;
mod full_disk;
mod power_cut;
mod salvage;
mod sync_order;

use std::collections::HashMap;
use std::path::Path;

use futures_util::{StreamExt, stream};

use crate::support::{ARTICLES, Cms, Gate, GateBuilder, Response, article};

fn gate_on(cms: &Cms, data: &Path) -> GateBuilder {
    Gate::to(cms.url()).sled().config(ARTICLES).and(format!("store: {{ sled: {data:?} }}"))
}

/// Aliases that the CMS has a record of, each with the URL that its client was told, if any.
type Sent = Vec<(String, Option<String>)>;

/// The CMS's records from number `first` on. `told` holds the URLs that clients heard, by alias.
fn sent(cms: &Cms, first: usize, told: &HashMap<String, String>) -> Sent {
    let aliases = cms.records().into_iter().skip(first).map(|record| record["alias"].as_str().unwrap().to_owned());
    aliases.map(|alias| (alias.clone(), told.get(&alias).cloned())).collect()
}

/// Repeats each request, and checks that none is sent again and that each client is told the same as before.
async fn assert_remembers(gate: &Gate, sent: &Sent) {
    for (answer, (alias, told)) in repeat_all(gate, sent).await.iter().zip(sent) {
        assert!(is_right(answer, told.as_deref()), "{alias} was forgotten: told {told:?} before, and now {answer:?}");
    }
}

async fn repeat_all(gate: &Gate, sent: &Sent) -> Vec<Response> {
    stream::iter(sent).map(|(alias, _)| gate.send(article(alias))).buffered(16).collect().await
}

fn is_right(answer: &Response, told: Option<&str>) -> bool {
    match (answer.outcome(), told) {
        (Some("replayed"), Some(url)) => answer.url() == url,
        (Some("replayed" | "unknown"), None) => true,
        _ => false,
    }
}
