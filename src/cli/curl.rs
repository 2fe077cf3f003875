//! Reads the options of a pasted curl command that shape its request.

use base64::{Engine, prelude::BASE64_STANDARD};
use clap::ArgAction;

use super::{CliError, Result, sample::read_body};

const BOUNDARY: &str = "oncegate-7d1f0c5e2a9b4c63";

/// Take the sample from a curl command, which comes last
#[derive(clap::Parser, Clone)]
#[command(name = "curl", args_override_self = true)]
pub struct Curl {
    /// Only its path and query are used, unless neither --upstream nor --config is given
    #[arg(value_name = "URL")]
    addresses: Vec<String>,
    #[arg(long, hide = true)]
    url: Option<String>,
    #[arg(short = 'X', long, value_name = "METHOD")]
    request: Option<String>,
    #[arg(short = 'H', long)]
    header: Vec<String>,
    #[arg(short, long, alias = "data-ascii", allow_hyphen_values = true)]
    data: Vec<String>,
    #[arg(long, allow_hyphen_values = true)]
    data_binary: Vec<String>,
    #[arg(long, allow_hyphen_values = true)]
    data_raw: Vec<String>,
    #[arg(long)]
    data_urlencode: Vec<String>,
    #[arg(long)]
    json: Option<String>,
    #[arg(short = 'F', long)]
    form: Vec<String>,
    #[arg(short, long)]
    user: Option<String>,
    #[arg(long)]
    oauth2_bearer: Option<String>,
    #[arg(short = 'b', long)]
    cookie: Option<String>,
    #[arg(short = 'A', long)]
    user_agent: Option<String>,
    #[arg(short = 'e', long)]
    referer: Option<String>,
    /// These only change what curl prints, or how it connects.
    #[arg(
        hide = true, action = ArgAction::Count, short = 's', short_aliases = ['S', 'i', 'v', 'L', 'k', 'f', 'g'],
        long = "silent", aliases = ["show-error", "include", "verbose", "location", "insecure", "fail", "fail-with-body",
                                    "globoff", "compressed", "http1.1", "http2", "no-progress-meter"],
    )]
    ignored: u8,
    #[arg(hide = true, short = 'o', short_aliases = ['w', 'm'], long = "output", aliases = ["write-out", "max-time", "connect-timeout", "retry"])]
    ignored_with_value: Vec<String>,
}

/// A request as its user wrote it.
pub struct Written {
    pub method: String,
    /// A path, or a whole URL.
    pub target: String,
    /// Each is `Name: value`.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

impl Curl {
    pub fn to_request(&self) -> Result<Written> {
        let (content_type, body) = self.body()?;
        let basic = self.user.as_ref().map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair)));
        let implied = [
            ("Content-Type", content_type),
            ("Authorization", basic.or(self.oauth2_bearer.as_ref().map(|token| format!("Bearer {token}")))),
            ("Cookie", self.cookie.clone()),
            ("User-Agent", self.user_agent.clone()),
            ("Referer", self.referer.clone()),
        ];
        if self.cookie.as_ref().is_some_and(|cookie| !cookie.contains('=')) {
            return Err(CliError::Usage("a file of cookies is not read; write -b 'NAME=VALUE'".into()));
        }
        let mut headers = self.header.clone();
        for (name, value) in implied {
            let is_named =
                |header: &String| header.split(':').next().is_some_and(|own| own.trim().eq_ignore_ascii_case(name));
            // A browser's command names the boundary of the form that it sent, and this form has another.
            headers.retain(|header| name != "Content-Type" || self.form.is_empty() || !is_named(header));
            headers.extend(value.filter(|_| !headers.iter().any(is_named)).map(|value| format!("{name}: {value}")));
        }
        // The words are not quoted, since a stray one may be a credential.
        let urls: Vec<_> =
            self.addresses.iter().chain(&self.url).filter(|word| !word.trim().is_empty()).cloned().collect();
        let [url] = <[String; 1]>::try_from(urls).map_err(|urls| {
            CliError::Usage(format!("the curl command needs one URL, and has {} words without an option", urls.len()))
        })?;
        let target = if url.contains("://") || url.starts_with('/') { url } else { format!("http://{url}") };
        let method = self.request.clone().unwrap_or_else(|| if body.is_empty() { "GET" } else { "POST" }.into());
        Ok(Written { method, target, headers, body })
    }

    fn body(&self) -> Result<(Option<String>, Vec<u8>)> {
        let read = |value: &String| {
            value.strip_prefix('@').map_or_else(|| Ok(value.clone().into()), |file| read_body(file.as_ref()))
        };
        if let Some(json) = &self.json {
            return Ok((Some("application/json".into()), read(json)?));
        }
        if !self.form.is_empty() {
            let parts = self.form.iter().map(|field| form_part(field)).collect::<Result<Vec<_>>>()?;
            let body = [parts.concat(), format!("--{BOUNDARY}--\r\n").into()].concat();
            return Ok((Some(format!("multipart/form-data; boundary={BOUNDARY}")), body));
        }
        let mut pieces = Vec::<Vec<u8>>::new();
        for value in &self.data {
            let is_kept = |byte: &u8| !value.starts_with('@') || !b"\r\n".contains(byte);
            pieces.push(read(value)?.into_iter().filter(is_kept).collect());
        }
        for value in &self.data_binary {
            pieces.push(read(value)?);
        }
        pieces.extend(self.data_raw.iter().map(|value| value.clone().into()));
        for field in &self.data_urlencode {
            let (name, value) = field.split_at(field.find(['=', '@']).unwrap_or_default());
            let value = value.strip_prefix('=').map_or_else(|| read(&value.into()), |text| Ok(text.into()))?;
            let encoded: String = form_urlencoded::byte_serialize(&value).collect();
            pieces.push(if name.is_empty() { encoded } else { format!("{name}={encoded}") }.into());
        }
        Ok(((!pieces.is_empty()).then(|| "application/x-www-form-urlencoded".into()), pieces.join(&b'&')))
    }
}

/// Reads `name=text`, `name=<file` or `name=@file;type=TYPE;filename=NAME`.
fn form_part(field: &str) -> Result<Vec<u8>> {
    let (name, value) = field.split_once('=').ok_or_else(|| CliError::Usage("write -F as NAME=VALUE".into()))?;
    let unquoted =
        |text: &'_ str| text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text).to_owned();
    let mut head = format!("--{BOUNDARY}\r\nContent-Disposition: form-data; name=\"{name}\"");
    let content = match value.strip_prefix('@') {
        None => value.strip_prefix('<').map_or_else(|| Ok(unquoted(value).into()), |file| read_body(file.as_ref()))?,
        Some(upload) => {
            let file = unquoted(upload.split(';').next().unwrap_or_default());
            let option =
                |name| upload.split(';').skip(1).find_map(|option| option.trim().strip_prefix(name)).map(unquoted);
            let file_name = option("filename=").unwrap_or_else(|| file.rsplit('/').next().unwrap_or_default().into());
            let content_type = option("type=").unwrap_or_else(|| type_of(&file_name).into());
            head += &format!("; filename=\"{file_name}\"\r\nContent-Type: {content_type}");
            read_body(file.as_ref())?
        }
    };
    Ok([head.as_bytes(), b"\r\n\r\n", &content, b"\r\n"].concat())
}

/// The types that curl itself knows by their extensions.
fn type_of(file_name: &str) -> &'static str {
    match &*file_name.rsplit('.').next().unwrap_or_default().to_lowercase() {
        "gif" => "image/gif",
        "jpg" | "jpeg" => "image/jpeg",
        "png" => "image/png",
        "svg" => "image/svg+xml",
        "txt" => "text/plain",
        "htm" | "html" => "text/html",
        "pdf" => "application/pdf",
        "xml" => "application/xml",
        _ => "application/octet-stream",
    }
}
