//! A match rule: one way for a request to match a route.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Condition, Regex, pasted, scalars::text_setting, serde_helpers::OneOrMany};
use crate::template::Choice;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The HTTP method, or a list of methods.
    #[schemars(with = "OneOrMany<Method>")]
    pub method: Vec<Method>,
    /// The path, or a list of paths of which the first that fits is used. `{name}` captures one segment, and `{*name}`
    /// the rest of the path. `{_}` takes one segment and keeps it out of the key. A rule with `query` needs no path.
    #[serde(default)]
    #[schemars(with = "Option<OneOrMany<PathPattern>>")]
    pub path: Vec<PathPattern>,
    /// A regular expression for each capture that you want to restrict. The captured text is put in lower case first.
    #[serde(default)]
    pub captures: BTreeMap<String, Regex>,
    /// The host name that the request must have, without a port.
    pub host: Option<Host>,
    /// Query parameters, each with the value that it must have. A value that starts with `/` is compared as a path, and
    /// may have captures.
    #[serde(default)]
    pub query: BTreeMap<String, String>,
    /// Values that the request must all have, such as `body.originRevision`. `a|b` asks for either of two.
    #[serde(default)]
    pub has: Vec<Choice>,
    /// Values of which the request must have none.
    #[serde(default)]
    pub lacks: Vec<Choice>,
    /// Conditions that must all hold, such as one on the method of an XML-RPC call. A body that cannot be read meets no
    /// condition.
    #[serde(default, rename = "where")]
    #[schemars(with = "OneOrMany<Condition>")]
    pub conditions: Vec<Condition>,
    /// A regular expression for the field of a GraphQL mutation, such as `createArticle`. A group `(?<name>...)` in it
    /// is a capture.
    pub graphql: Option<Regex>,
    /// Says that the CMS obeys `_method` and `X-HTTP-Method-Override`. If a request has one of them, its real method
    /// then does not count.
    #[serde(default)]
    pub obeys_override: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Method(pub http::Method);

/// A host name or an IP address, perhaps with a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host(pub String);

#[derive(Clone, Debug)]
pub struct PathPattern {
    written: String,
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    /// Text that is percent-decoded and in lower case.
    Literal(String),
    /// `{name}`
    One(String),
    /// `{*name}`
    Rest(String),
}

text_setting!(Method, Host, PathPattern);

impl Rule {
    pub fn has_capture(&self, name: &str) -> bool {
        let in_query: Vec<_> = self.query.values().filter_map(|value| PathPattern::in_parameter(value)).collect();
        let in_paths = self.path.iter().chain(&in_query).flat_map(PathPattern::captures);
        in_paths.chain(self.graphql.iter().flat_map(Regex::group_names)).any(|own| own == name)
    }

    pub fn has_method(&self, method: &http::Method) -> bool {
        self.method.iter().any(|own| own.0 == method)
    }
}

impl PathPattern {
    /// The value of a rule's `query`, if it is a path with captures.
    pub fn in_parameter(value: &str) -> Option<Self> {
        (value.starts_with('/') && value.contains('{')).then(|| value.parse().ok())?
    }

    pub fn captures(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().filter_map(|segment| match segment {
            Segment::One(name) | Segment::Rest(name) => Some(name.as_str()),
            Segment::Literal(_) => None,
        })
    }
}

impl FromStr for PathPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if !text.contains("://") {
            pasted::IN_PATH.check(text)?;
        }
        if !text.starts_with('/') {
            return Err("start the path with `/`, and leave out the scheme and host");
        }
        if text.contains(['?', '#']) {
            return Err("take the query out of the path, and give it as `query: { name: value }`");
        }
        let segments: Vec<_> =
            text.split('/').filter(|part| !part.is_empty()).map(segment).collect::<Result<_, _>>()?;
        if segments.iter().rev().skip(1).any(|segment| matches!(segment, Segment::Rest(_))) {
            return Err("move the `{*name}` capture to the end of the path");
        }
        Ok(Self { written: text.to_owned(), segments })
    }
}

fn segment(text: &str) -> Result<Segment, &'static str> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if let Some(inner) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        match inner.strip_prefix('*') {
            Some(name) if is_name(name) => return Ok(Segment::Rest(name.to_owned())),
            None if is_name(inner) => return Ok(Segment::One(inner.to_owned())),
            _ => {}
        }
    }
    if text.contains(['{', '}', '*']) {
        return Err("write a capture as a whole segment, `{name}` or `{*name}`");
    }
    if matches!(text, "." | "..") {
        return Err("write the path without `.` or `..` segments");
    }
    Ok(Segment::Literal(percent_encoding::percent_decode_str(text).decode_utf8_lossy().to_lowercase()))
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = crate::ledger::host_name(text);
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let address = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if text.contains('/') {
            Err("write the host name alone, such as cms.example, without a scheme or a path")
        } else if text.contains('*') || text.starts_with(['.', '~']) || text == "_" {
            Err("a host takes no wildcard; give each host a rule of its own, or leave `host` out for any")
        } else if !text.is_ascii() {
            Err("write the name as clients send it, in its xn-- form")
        } else if is_name || address.is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok()) {
            Ok(Self(text.to_owned()))
        } else {
            Err("write one host name, such as cms.example, or an address, such as 10.0.0.1 or [::1]")
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Method {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A misspelt method would be a valid one that no request has, and leave the route unguarded.
        let name = text.trim().to_uppercase();
        let is_known = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"].contains(&name.as_str());
        match name.parse() {
            Ok(method) if is_known => Ok(Self(method)),
            _ => Err("write GET, HEAD, OPTIONS, POST, PUT, PATCH or DELETE, or a list such as [PUT, PATCH]"),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
