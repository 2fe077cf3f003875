//! The client for the admin API of a running gate.

use std::{
    net::{Ipv4Addr, Ipv6Addr},
    path::PathBuf,
};

use http::{
    HeaderMap, HeaderValue, Method,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{CliError, Result, terminal::printable};
use crate::{
    config::{Address, AdminSettings, Secret, UpstreamSettings, Url, ca_file_problem, read_setting},
    upstream::{self, Answer, Outgoing, Upstream},
};

/// Flags override `ONCEGATE_*` variables, which override the file.
#[derive(clap::Args, Clone, Debug)]
pub struct AdminFlags {
    /// The gate's admin port, as a URL or an address [default: 127.0.0.1:8442]
    #[arg(long, global = true, alias = "admin-listen", value_name = "URL", env = "ONCEGATE_ADMIN_LISTEN")]
    pub admin: Option<String>,
    /// The admin token; prefer the variable, which `ps` does not show
    #[arg(long, global = true, alias = "admin-token", env = "ONCEGATE_ADMIN_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The gate's configuration file, to take the address and the token from
    #[arg(long, short, global = true, value_name = "FILE", env = "ONCEGATE_CONFIG")]
    pub config: Option<PathBuf>,
    /// PEM certificates to trust for an admin port that speaks HTTPS, instead of the system's
    #[arg(long, global = true, value_name = "FILE", env = "ONCEGATE_ADMIN_CA_FILE")]
    ca_file: Option<PathBuf>,
}

pub struct AdminClient {
    pub url: Url,
    authorization: Option<HeaderValue>,
    pub upstream: Upstream,
}

impl AdminFlags {
    pub fn client(&self) -> Result<AdminClient> {
        let address = match &self.admin {
            Some(given) => given.clone(),
            None => {
                let listen = self.setting::<Address>("admin.listen")?.unwrap_or(AdminSettings::default().listen);
                address_of(listen, self.setting::<PathBuf>("admin.tls.cert")?.is_some())
            }
        };
        let url = admin_url(&address).map_err(|remedy| CliError::Usage(format!("--admin: {remedy}")))?;
        let token = match &self.token {
            Some(given) => Some(given.clone()),
            None => self.setting::<Secret>("admin.token")?.map(|token| token.expose().to_owned()),
        };
        let authorization = token.map(|token| format!("Bearer {}", token.trim()).parse()).transpose();
        let authorization = authorization.map_err(|_| CliError::Usage("--token: use printable ASCII".into()))?;
        if let Some(problem) = self.ca_file.as_deref().and_then(ca_file_problem) {
            return Err(CliError::Usage(format!("--ca-file: {problem}")));
        }
        let settings = UpstreamSettings { ca_file: self.ca_file.clone(), ..UpstreamSettings::of(url.clone()) };
        Ok(AdminClient { upstream: Upstream::new(&settings), url, authorization })
    }

    pub fn setting<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(file) = &self.config else { return Ok(None) };
        Ok(read_setting(file, name)?)
    }
}

/// A certificate names a host, and seldom an address.
fn address_of(listen: Address, is_https: bool) -> String {
    match (is_https, listen.0.ip().is_loopback() || listen.0.ip().is_unspecified()) {
        (true, true) => format!("https://localhost:{}", listen.0.port()),
        (true, false) => format!("https://{listen}"),
        (false, _) => listen.to_string(),
    }
}

/// A gate that listens on every address is reached on loopback.
fn admin_url(text: &str) -> std::result::Result<Url, &'static str> {
    let text = match text.parse() {
        Ok(Address(mut address)) if address.ip().is_unspecified() => {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
            address.to_string()
        }
        _ => text.trim().to_owned(),
    };
    if text.contains("://") { text.parse() } else { format!("http://{text}").parse() }
}

impl AdminClient {
    /// The client for the gate that runs with these settings.
    pub fn of(settings: &AdminSettings) -> Result<Self> {
        let token = settings.token.as_ref().map(|token| token.expose().to_owned());
        let admin = Some(address_of(settings.listen, settings.tls.is_some()));
        AdminFlags { admin, token, config: None, ca_file: None }.client()
    }

    /// Parameters without a value are left out.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, Option<&str>)]) -> Result<T> {
        let given = query.iter().filter_map(|(name, value)| Some((name, (*value)?)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let target = if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") };
        self.exchange(&self.request(Method::GET, &target)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &Value) -> Result<T> {
        let mut request = Outgoing { body: body.to_string().into(), ..self.request(Method::POST, path) };
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.exchange(&request).await
    }

    pub async fn exchange<T: DeserializeOwned>(&self, request: &Outgoing) -> Result<T> {
        let answer = self.require_success(self.upstream.send(request, self.upstream.timeout(), usize::MAX).await)?;
        serde_json::from_slice(&answer.body).map_err(|_| self.not_a_gate_error(answer.status))
    }

    /// Builds a request with the token and no body. To stream, send it through `upstream` and call `require_success`.
    pub fn request(&self, method: Method, target: &str) -> Outgoing {
        let prefix = self.url.target.as_deref().unwrap_or_default().trim_end_matches('/');
        let headers: HeaderMap = self.authorization.iter().map(|value| (AUTHORIZATION, value.clone())).collect();
        Outgoing {
            method,
            target: format!("{prefix}{target}").into(),
            headers,
            spellings: Default::default(),
            body: Default::default(),
            spool: None,
        }
    }

    /// Returns a 2xx answer, and turns anything else into an error for the user.
    pub fn require_success(&self, result: std::result::Result<Answer, upstream::SendError>) -> Result<Answer> {
        let answer = result.map_err(|error| self.no_answer_error(error))?;
        if (200..300).contains(&answer.status) {
            return Ok(answer);
        }
        let problem: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        Err(match (answer.status, problem["detail"].as_str()) {
            (401, Some(_)) => CliError::Other(format!(
                "the admin token for {} is missing or wrong; set ONCEGATE_ADMIN_TOKEN, or pass --token or --config",
                self.url
            )),
            (400, Some(detail)) => CliError::Usage(printable(detail)),
            (_, Some(detail)) => CliError::Other(printable(detail)),
            (status, None) => self.not_a_gate_error(status),
        })
    }

    fn no_answer_error(&self, error: upstream::SendError) -> CliError {
        let text = error.to_string();
        let cause = text.rsplit(": ").next().unwrap_or_default().replace("the CMS", "it");
        let url = &self.url;
        CliError::Other(match error {
            upstream::SendError::NeverSent(_) if text.contains("TLS failed") => {
                format!(
                    "TLS with {url} failed ({cause}); use the certificate's name in --admin, and trust it with --ca-file"
                )
            }
            upstream::SendError::NeverSent(_) => {
                format!(
                    "no gate answers at {url} ({cause}); start one, or name its admin port with --admin or --config"
                )
            }
            upstream::SendError::MaybeSent(_) | upstream::SendError::Acknowledged(_) => {
                format!("the answer from {url} was lost ({cause}); check whether the command took effect")
            }
        })
    }

    fn not_a_gate_error(&self, status: u16) -> CliError {
        CliError::Other(format!(
            "{} answered {status}, but not as the admin API does; name the admin port with --admin or --config",
            self.url
        ))
    }
}
