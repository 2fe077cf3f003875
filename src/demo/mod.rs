//! The demo: a real gate in front of a practice CMS, and a publisher that retries. It prints real results.

mod cms;

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use cms::FAULT_HEADER;
pub use cms::PracticeCms;
use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Value, json};

use crate::{
    config::{ConfigLoader, Override, UpstreamSettings},
    server::Gate,
    upstream::{Answer, Outgoing, Upstream},
};

const CONFIG: &str = r#"
listen: 127.0.0.1:0
metrics: { listen: "127.0.0.1:0" }
admin: { listen: "127.0.0.1:0" }
routes:
  - name: articles
    match: { method: POST, path: /articles }
    once:
      label: "{body.title}"
      lookup: { get: "/articles?alias={alias}", match: { alias: "{alias}" }, reply: record }
"#;

/// The publisher's first attempts time out before a slow CMS answers. Its last attempt waits long enough.
const SHORT_TIMEOUT: Duration = Duration::from_millis(300);
const LONG_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Demo {
    cms: PracticeCms,
    cms_address: SocketAddr,
    gate: Gate,
    data: PathBuf,
}

type PrintLine<'a> = &'a mut dyn FnMut(String);

impl Demo {
    pub async fn start() -> Result<Self, String> {
        let (cms, cms_address) = PracticeCms::start((Ipv4Addr::LOCALHOST, 0).into()).await?;

        let data = std::env::temp_dir().join(format!("oncegate-demo-{:016x}", fastrand::u64(..)));
        let overrides = [("upstream.url", format!("http://{cms_address}")), ("store.sled", data.display().to_string())];
        let overrides = overrides.map(|(setting, value)| Override::new("demo", setting, value)).into();
        let config = ConfigLoader { overrides, ..ConfigLoader::default() }
            .load_text("demo", CONFIG)
            .map_err(|error| error.to_string())?;
        let gate = Gate::start(config).await.map_err(|error| error.to_string())?;
        Ok(Self { cms, cms_address, gate, data })
    }

    pub async fn play(&self, print: PrintLine<'_>) -> Result<(), String> {
        let slow_twice = [("slow", SHORT_TIMEOUT), ("slow", SHORT_TIMEOUT), ("none", LONG_TIMEOUT)];
        print("1. Without the gate: the CMS is slow, so the publisher times out and retries.".into());
        self.publish(self.cms_address, "spring-sale", &slow_twice, print).await?;
        print("\n2. With the gate: the same CMS, the same publisher.".into());
        self.publish(self.gate.proxy, "summer-sale", &slow_twice, print).await?;
        print("\n3. With the gate: the CMS saves the article and its reply is lost, so the gate asks it.".into());
        self.publish(self.gate.proxy, "autumn-sale", &[("drop", LONG_TIMEOUT)], print).await
    }

    pub fn instructions(&self) -> String {
        let (cms, Gate { proxy, metrics, admin, .. }) = (self.cms_address, &self.gate);
        format!(
            r#"
Try it yourself. Send this twice, and watch the Oncegate-Outcome header:
  curl -i http://{proxy}/articles -d '{{"alias":"hello","title":"Hello"}}'
Lose the reply:
  curl -i http://{proxy}/articles -d '{{"alias":"lost"}}' -H '{FAULT_HEADER}: drop'
See what the CMS holds, and what the gate counted:
  curl http://{cms}/articles
  curl -s http://{metrics}/metrics | grep oncegate_requests_total
The console is at http://{admin}/. Ctrl-C ends the demo."#
        )
    }

    pub async fn end(mut self) {
        self.gate.drain().await;
        let _ = std::fs::remove_dir_all(&self.data);
    }

    /// Makes each attempt, with its fault and its time-out, until one is answered.
    async fn publish(
        &self,
        address: SocketAddr,
        alias: &str,
        attempts: &[(&'static str, Duration)],
        print: PrintLine<'_>,
    ) -> Result<(), String> {
        let client = Upstream::new(&UpstreamSettings::of(format!("http://{address}").parse()?));
        let body = json!({ "alias": alias, "title": "Sale" }).to_string();
        for (number, (fault, timeout)) in (1..).zip(attempts) {
            let mut headers = HeaderMap::new();
            headers.insert(FAULT_HEADER, HeaderValue::from_static(fault));
            let outgoing = Outgoing {
                spool: None,
                method: Method::POST,
                target: "/articles".into(),
                headers,
                spellings: Default::default(),
                body: body.clone().into(),
            };
            let answer = client.send(&outgoing, *timeout, 1 << 16).await.ok();
            let result = answer.as_ref().map_or_else(|| "timed out".into(), describe);
            print(format!("   POST {alias}, attempt {number}: {result}"));
            if answer.is_some() {
                break;
            }
        }
        let articles = self.cms.articles(Some(alias));
        let urls: Vec<_> = articles.iter().filter_map(|article| article["url"].as_str()).collect();
        let noun = if urls.len() == 1 { "article" } else { "articles" };
        print(format!("   The CMS has {} {noun}: {}", urls.len(), urls.join(" ")));
        Ok(())
    }
}

fn describe(answer: &Answer) -> String {
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let outcome = answer.headers.get("oncegate-outcome").and_then(|outcome| outcome.to_str().ok());
    let text = body["url"].as_str().or(body["detail"].as_str()).unwrap_or_default();
    format!("{} {text}{}", answer.status, outcome.map(|outcome| format!(" ({outcome})")).unwrap_or_default())
}
