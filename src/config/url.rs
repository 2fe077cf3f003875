//! An `http` or `https` URL that the gate connects to.

use std::{fmt, str::FromStr};

use http::Uri;

use super::scalars::text_setting;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub tls: bool,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// Host and port as written, for the Host header.
    pub authority: String,
    /// Path and query, unless there is nothing but `/`.
    pub target: Option<String>,
}

text_setting!(Url);

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const REMEDY: &str = "write an http or https URL, such as http://127.0.0.1:8000";
        let uri: Uri = text.trim().parse().map_err(|_| REMEDY)?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(REMEDY);
        };
        if authority.as_str().contains('@') {
            return Err("take the user name and password out of the URL; clients send their own credentials");
        }
        let tls = scheme == "https";
        let has_port = authority.as_str() != authority.host();
        let default_port = if tls { 443 } else { 80 };
        let port =
            if has_port { authority.port_u16().ok_or("its port must be a number up to 65535")? } else { default_port };
        let host = authority.host().trim_matches(['[', ']']);
        if host.is_empty() {
            return Err(REMEDY);
        }
        let target = uri.path_and_query().map(|target| target.to_string()).filter(|target| target != "/");
        Ok(Self { tls, host: host.to_owned(), port, authority: authority.to_string(), target })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority, self.target.as_deref().unwrap_or_default())
    }
}
