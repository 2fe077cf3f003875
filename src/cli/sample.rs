//! The sample request of `drill` and `learn`: a method and a path as for `explain`, or a curl command.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use clap::Parser;
use http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HOST},
};

use super::{
    CliError, Result,
    curl::{Curl, Written},
    headers,
};
use crate::{
    config::{Config, Url},
    document::{ContentType, Json, XmlRpc},
    request::{Content, Head, HeaderSpellings, Methods, Request},
    upstream::headers::strip_hop_by_hop,
};

const USAGE: &str = "give a request that works, as in `POST /articles --body article.json`, or paste a curl command";
const NOT_IN_A_TARGET: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ');
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

#[derive(clap::Args)]
#[command(disable_help_subcommand = true)]
pub struct SampleFlags {
    /// A request that creates a record, such as POST /articles; or a curl command in quotes
    #[arg(value_name = "METHOD PATH")]
    words: Vec<String>,
    /// A file with the body, or - for standard input
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// A request header, as 'Name: value' (repeatable)
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    headers: Vec<String>,
    /// Write to the CMS without asking first
    #[arg(long, short, global = true)]
    pub yes: bool,
    #[command(subcommand)]
    pasted: Option<Pasted>,
}

#[derive(clap::Subcommand)]
enum Pasted {
    Curl(Box<Curl>),
}

impl SampleFlags {
    pub fn read(&self) -> Result<Written> {
        let mut written = match (&self.pasted, &self.words[..]) {
            (Some(Pasted::Curl(curl)), []) => curl.to_request()?,
            (None, [line]) if line.trim_start().starts_with("curl") => {
                let words = shlex::split(&line.replace("\r\n", "\n"));
                parse_curl(
                    words.ok_or_else(|| CliError::Usage("the curl command has a quote that is not closed".into()))?,
                )?
            }
            (None, [curl, ..]) if curl == "curl" => parse_curl(self.words.clone())?,
            (None, [method, target]) => {
                Written { method: method.clone(), target: target.clone(), headers: Vec::new(), body: Vec::new() }
            }
            _ => return Err(CliError::Usage(USAGE.into())),
        };
        written.headers.extend_from_slice(&self.headers);
        if let Some(file) = &self.body {
            written.body = read_body(file)?;
        }
        Ok(written)
    }
}

/// clap would quote the command's other words, and a credential may be among them.
fn parse_curl(words: Vec<String>) -> Result<Written> {
    let curl = Curl::try_parse_from(words).map_err(|error| {
        let option = error.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string);
        let option = option.filter(|word| word.starts_with(['-', '<'])).map(|word| format!(" ({word})"));
        CliError::Usage(format!("the curl command cannot be read: {}{}", error.kind(), option.unwrap_or_default()))
    })?;
    curl.to_request()
}

impl Written {
    /// The scheme and authority of a whole URL.
    pub fn origin(&self) -> Option<String> {
        let (scheme, rest) = self.target.split_once("://").filter(|_| !self.target.starts_with('/'))?;
        Some(format!("{scheme}://{}", rest.split(['/', '?', '#']).next()?))
    }

    /// The request for the configured upstream, whichever host its URL names.
    pub fn into_request(self, config: &Config) -> Result<Request> {
        let usage = |message: &str| CliError::Usage(message.into());
        let method = Methods::parse(self.method.as_bytes()).ok_or_else(|| usage(USAGE))?;
        let target = &self.target[self.origin().map_or(0, |origin| origin.len())..];
        if self.origin().is_none() && !target.starts_with('/') {
            return Err(usage("the path must start with `/`"));
        }
        let target = format!("/{}", target.trim_start_matches('/').split('#').next().unwrap_or_default());
        let target = percent_encoding::utf8_percent_encode(&target, NOT_IN_A_TARGET).to_string();

        let parsed = self.headers.iter().map(|header| headers::parse(header.trim_end_matches('\r')));
        let parsed = parsed.collect::<std::result::Result<Vec<_>, _>>();
        let mut headers: HeaderMap =
            parsed.map_err(|hint| usage(&format!("a header cannot be read; {hint}")))?.into_iter().collect();
        strip_hop_by_hop(&mut headers);
        headers.remove(CONTENT_LENGTH);
        let body = with_defaults(&mut headers, &self.body, &config.upstream.url);

        let names = self.headers.iter().filter_map(|header| Some(header.split_once(':')?.0.trim().to_owned().into()));
        let head =
            Head { spellings: HeaderSpellings(names.collect()), ..Head::new(method, target.as_bytes(), headers) };
        let request = Request::new(head, body.to_vec().into(), config.limits.body);
        let is_text =
            Json::looks_like_json(body) || ContentType::of(&request.head.headers).media_type().contains("json");
        match &request.content {
            Content::Unreadable(problem) if is_text => Err(usage(&problem.detail)),
            _ => Ok(request),
        }
    }
}

/// Adds the headers that any client would send. Returns the body without what an editor adds to a file.
fn with_defaults<'a>(headers: &mut HeaderMap, body: &'a [u8], upstream: &Url) -> &'a [u8] {
    let text = body.strip_prefix(BYTE_ORDER_MARK).unwrap_or(body);
    let content_type = match text {
        _ if Json::looks_like_json(text) => "application/json",
        _ if XmlRpc::has_root(text, "methodCall") => "text/xml",
        _ => "application/x-www-form-urlencoded",
    };
    headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
    headers.entry(http::header::USER_AGENT).or_insert(HeaderValue::from_static("oncegate"));
    if let Ok(host) = upstream.authority.parse() {
        headers.entry(HOST).or_insert(host);
    }
    let media_type = ContentType::of(headers).media_type();
    if media_type.ends_with("json") || media_type.ends_with("urlencoded") { text.trim_ascii_end() } else { body }
}

pub fn read_body(file: &Path) -> Result<Vec<u8>> {
    if !file.exists() && file.to_string_lossy().contains(['{', '=']) {
        return Err(CliError::Usage("the body must be given as the name of a file, or - for standard input".into()));
    }
    let mut body = Vec::new();
    let read = if file == "-" { std::io::stdin().read_to_end(&mut body).map(|_| body) } else { std::fs::read(file) };
    read.map_err(|error| CliError::Usage(format!("cannot read the body {}: {error}", file.display())))
}
