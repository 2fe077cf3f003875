//! The flag `-H 'Name: value'`, which works as curl's does.

use http::{HeaderMap, HeaderName, HeaderValue, header::HOST};

#[derive(clap::Args, Clone, Debug)]
pub struct HeaderFlags {
    /// A request header, as 'Name: value' (repeatable)
    #[arg(long = "header", short = 'H', value_name = "HEADER", value_parser = parse)]
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl HeaderFlags {
    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    pub fn with_default_host(&self, host: &str) -> HeaderMap {
        let mut headers: HeaderMap = self.headers.iter().cloned().collect();
        if let Ok(host) = host.parse() {
            headers.entry(HOST).or_insert(host);
        }
        headers
    }
}

pub fn parse(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    const HINT: &str = "write it as 'Name: value'";
    let (name, value) = text.split_once(':').ok_or(HINT)?;
    Ok((name.trim().parse().map_err(|_| HINT)?, HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| HINT)?))
}
