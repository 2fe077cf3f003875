//! The presets for headless systems, each in front of the real one, judged by its database.

mod directus;
mod every_cms;
mod graphql;
mod payload;
mod strapi;
mod wagtail;

use serde_json::{Value, json};
use tokio::process::Command;

use super::{address_of, unique_word, variable};
use crate::support::{Gate, Hop, Request, Response, WriteFault, eventually_some, run};

/// What the tests that every CMS shares need to know of one.
struct Cms {
    preset: &'static str,
    /// What comes before the token in `Authorization`.
    scheme: &'static str,
    created: u16,
    /// The create of an article with these fields, as a draft or not.
    article: fn(Value, bool) -> Request,
    /// JSON pointers into the answer to a create.
    record: &'static str,
    id: &'static str,
    /// The address of an article, with `{}` for its id.
    address: &'static str,
    /// Queries for rows of id and title.
    articles: &'static str,
    published: &'static str,
    uploads: &'static str,
}

/// A gate in front of the site, with a hop between them. `settle` is short, so a wrong resend would show.
struct Rig {
    cms: &'static Cms,
    gate: Gate,
    hop: Hop,
    /// In the title of every record of this test.
    word: String,
}

impl Cms {
    fn by(&self, token: &str, request: Request) -> Request {
        request.header("Authorization", &format!("{} {}", self.scheme, variable(token)))
    }

    async fn direct(&self, request: Request) -> Response {
        self.by("CMS_TOKEN", request).send(address_of(&variable("CMS_URL"))).await
    }

    fn id_in(&self, response: &Response) -> String {
        text_of(response.json().pointer(self.id).unwrap_or_else(|| panic!("no id: {response:?}")))
    }
}

impl Rig {
    async fn start(cms: &'static Cms) -> Self {
        Self::with(cms, "").await
    }

    async fn with(cms: &'static Cms, settings: &str) -> Self {
        let hop = Hop::start(address_of(&variable("CMS_URL")), 0.0).await;
        let config = format!("preset: {}\nupstream: {{ url: '{}', settle: 1ms }}\n{settings}", cms.preset, hop.url());
        Self { cms, gate: Gate::to(hop.url()).config(config).start().await, hop, word: unique_word() }
    }

    fn article(&self, has_slug: bool, is_draft: bool) -> Request {
        let mut fields = json!({ "title": self.word, "body": "Text" });
        if has_slug {
            fields["slug"] = json!(self.word);
        }
        (self.cms.article)(fields, is_draft)
    }

    async fn send(&self, request: &Request) -> Response {
        self.send_as("CMS_TOKEN", request).await
    }

    async fn send_as(&self, token: &str, request: &Request) -> Response {
        self.gate.send(self.cms.by(token, request.clone())).await
    }

    /// The first attempt meets `fault`, and the client retries until it has a success.
    async fn through(&self, fault: WriteFault, request: &Request) -> Response {
        self.hop.fail_next_write(fault);
        let attempt = async || Some(self.send(request).await).filter(|response| response.status < 300);
        let response = eventually_some("a success", attempt).await;
        assert!(!self.hop.awaits_write());
        response
    }

    async fn articles(&self) -> Vec<String> {
        self.ids(self.cms.articles).await
    }

    async fn ids(&self, query: &str) -> Vec<String> {
        self.rows(query).await.into_iter().map(|(id, _)| id).collect()
    }

    /// Those rows of id and title that are this test's, in the order of their titles.
    async fn rows(&self, query: &str) -> Vec<(String, String)> {
        let query = format!(
            "WITH found(id, title) AS ({query}) SELECT * FROM found WHERE title LIKE '%{}%' ORDER BY 2, 1",
            self.word
        );
        let mut client = Command::new("sqlite3");
        client.args(["-readonly", "-cmd", ".timeout 30000", &variable("CMS_DATABASE"), &query]);
        let printed = run(&mut client).await.assert_exit(0).stdout;
        printed.lines().map(|line| line.split_once('|').unwrap()).map(|(id, title)| (id.into(), title.into())).collect()
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Makes a test of each named function of `every_cms` or `graphql`, for the `CMS` of the module.
macro_rules! shared_tests {
    ($module:ident: $($name:ident),+ $(,)?) => {$(
        #[tokio::test]
        #[ignore = "needs the CMS: .ci/headless.sh"]
        async fn $name() {
            super::$module::$name(&CMS).await;
        }
    )+};
}
use shared_tests;
