//! A guarded request going in, and the verdict coming out.

use std::sync::Arc;

use super::Identity;
use crate::{
    config::{Config, Once, Route},
    ledger::{Key, StoredAnswer},
    problem::{Code, Problem},
    request::Request,
    route::Captures,
    template::Values,
    upstream::Answer,
};

pub struct GuardedRequest {
    pub config: Arc<Config>,
    /// A `once` route.
    pub route: Arc<Route>,
    pub captures: Captures,
    pub request: Request,
    pub identity: Identity,
}

impl GuardedRequest {
    pub fn key(&self) -> Key {
        self.identity.key
    }

    pub fn once(&self) -> &Once {
        self.route.once().expect("jobs are made for once routes")
    }

    /// What templates can name, with the body of `request`, which is this job's own or its stamped copy.
    pub fn values<'a>(&'a self, request: &'a Request) -> impl Values + 'a {
        (&self.identity, (request, &self.captures))
    }
}

pub struct GuardedResponse {
    pub outcome: Outcome,
    pub reply: Reply,
    /// Why the request is not the one that the result belongs to.
    pub mismatch: Option<&'static str>,
}

pub enum Reply {
    /// The CMS's answer to this very request.
    Live(Box<Answer>),
    Stored(StoredAnswer),
    Problem(Problem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Created,
    Replayed,
    Recovered,
    NotApplied,
    Unknown,
    Refused,
}

impl Outcome {
    pub const ALL: [Self; 6] =
        [Self::Created, Self::Replayed, Self::Recovered, Self::NotApplied, Self::Unknown, Self::Refused];

    pub fn name(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Replayed => "replayed",
            Self::Recovered => "recovered",
            Self::NotApplied => "not_applied",
            Self::Unknown => "unknown",
            Self::Refused => "refused",
        }
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Created | Self::Replayed | Self::Recovered)
    }
}

impl GuardedResponse {
    pub fn live(outcome: Outcome, answer: Answer) -> Self {
        Self { outcome, reply: Reply::Live(answer.into()), mismatch: None }
    }
}

impl From<Problem> for GuardedResponse {
    fn from(problem: Problem) -> Self {
        let outcome = match problem.code {
            Code::OutcomeUnknown => Outcome::Unknown,
            Code::UpstreamUnreachable => Outcome::NotApplied,
            _ => Outcome::Refused,
        };
        Self { outcome, reply: Reply::Problem(problem), mismatch: None }
    }
}
