//! Real clients, unchanged, through a lost answer and through a write that never arrives.

use tokio::process::Command;

use super::{Rig, stored_posts};
use crate::presets::variable;
use crate::support::{WriteFault, run};

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools");

/// The script makes one record of the kind that it is given, with retries. It prints each error, and then the id.
async fn publishes_once(program: &str, script: &str, kinds: &[&str]) {
    for kind in kinds {
        for fault in [WriteFault::LoseReply, WriteFault::BadGateway] {
            let rig = Rig::start("wordpress").await;
            rig.hop.fail_next_write(fault);
            let mut client = Command::new(program);
            client.args([
                &format!("{TOOLS}/{script}"),
                &rig.gate.url(),
                &variable("WP_APP_PASSWORD"),
                *kind,
                &rig.word,
            ]);
            let printed = run(&mut client).await.assert_exit(0).stdout;
            assert!(!rig.hop.awaits_write());
            assert_eq!(
                stored_posts(&rig.word).await,
                [printed.lines().last().unwrap()],
                "{kind}, {fault:?}: {printed}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn wpapi() {
    publishes_once("node", "wpapi-client.cjs", &["post", "file"]).await;
}

#[tokio::test]
#[ignore = "needs WordPress: .ci/wordpress.sh"]
async fn pythons_xmlrpc_client() {
    publishes_once("python3", "xmlrpc_client.py", &["post", "file"]).await;
}
