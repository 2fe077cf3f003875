//! `drill` and `learn`, judged by what is left at the CMS.

mod conduct;
mod drill;
mod learn;
mod stories;

use serde_json::json;
use stories::{Habits, Stories, TOKEN};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::{Output, Request, oncegate, post, run};

/// A route that is right for `Stories`.
const ROUTE: &str = r#"
routes:
  - name: stories
    match: { method: POST, path: /v2/stories }
    once:
      alias: "{body.story.handle}"
      id: "{response.story.uid}"
      lookup:
        get: "/v2/stories?filter[handle]={alias}&status=all"
        records: items
        id: "{found.uid}"
        verify: { headline: "{body.story.headline}", text: "{body.story.text}" }
        stable_alias: "[a-z0-9-]+"
        reply: { status: 200, json: { result: saved, story: "{found}" } }
        on_absent: resend
      recheck: { get: "/v2/stories/{id}", after: 1s }
"#;

fn story() -> Request {
    let fields =
        json!({ "headline": "Spring sale", "handle": "spring-sale", "text": "All must go.", "status": "published" });
    post("/v2/stories").header("Authorization", &format!("Bearer {TOKEN}")).json(json!({ "story": fields }))
}

/// A user's directory, and the CMS that the commands are for.
pub struct Desk {
    directory: TempDir,
    url: String,
}

impl Desk {
    pub fn new(url: &str) -> Self {
        Self { directory: TempDir::new().unwrap(), url: url.into() }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.directory.path().join(name), content).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = oncegate(arguments);
        command.current_dir(self.directory.path()).env("TMPDIR", self.directory.path());
        command
    }

    async fn run(&self, arguments: &[&str], sample: &Request) -> Output {
        run(self.command(arguments).arg("--yes").args(sample.as_curl(&self.url))).await
    }

    pub async fn drill(&self, config: &str, sample: &Request) -> Output {
        self.write("gate.yaml", config);
        self.run(&["drill", "--config", "gate.yaml", "--upstream", &self.url, "--settle", "4s"], sample).await
    }

    pub async fn learn(&self, sample: &Request) -> Output {
        self.run(&["learn", "--settle", "4s"], sample).await.assert_exit(0)
    }

    /// What every real CMS must pass: the drill of its preset, and that of what `learn` writes for it.
    pub async fn prove_preset_and_learn(&self, preset: &str, sample: impl Fn() -> Request) {
        let learnt =
            self.learn(&sample()).await.assert_mentions(&format!("--preset {preset}")).assert_mentions("None is left");
        for config in [format!("preset: {preset}"), learnt.stdout] {
            let drilled = self.drill(&config, &sample()).await.assert_exit(0).assert_mentions("None is left");
            ["ok     answer lost", "ok     gate killed", "ok     request lost"]
                .into_iter()
                .fold(drilled, Output::assert_mentions);
        }
    }
}

fn start(habits: Habits) -> (Stories, Desk) {
    let cms = Stories::start(habits);
    let desk = Desk::new(&cms.server.url());
    (cms, desk)
}
