//! What the tests are built from: the real binary, a raw client, and servers that misbehave on request.
//!
//! ```ignore
//! let cms = Cms::start();
//! let gate = Gate::to(cms.url()).config(ARTICLES).start().await;
//! cms.commit_next_write_then(Reply::Close);
//! gate.send(article("hello")).await.assert_problem(503, "outcome_unknown");
//! assert_eq!(cms.records().len(), 1);
//! ```

mod browser;
mod client;
mod cms;
mod command;
mod compress;
mod gate;
mod hold;
mod hop;
mod launch;
mod reply;
mod request;
mod response;
mod server;
mod store;
mod tls;
mod wait;
mod wire;

pub use browser::Browser;
pub use client::Connection;
pub use cms::{ARTICLES, Cms, Quirks, article, articles_with, guarded, limited};
pub use command::{Output, oncegate, run, setting};
pub use compress::{compress, noise};
pub use gate::Gate;
pub use hold::Hold;
pub use hop::{Hop, WriteFault};
pub use launch::GateBuilder;
pub use reply::Reply;
pub use request::{Request, delete, get, patch, post, put};
pub use response::Response;
pub use server::{Received, Server};
pub use store::{Store, connect_to_postgres};
pub use tls::Authority;
pub use wait::{eventually, eventually_some, within_patience};
