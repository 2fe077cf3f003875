//! Short-lived tokens that the gate signs for its own lookups.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::Sha256;

use super::Secret;

const LIFETIME_SECONDS: u64 = 300;
/// A token is dated back, since the CMS's clock may be behind the gate's.
const BACKDATED_SECONDS: u64 = 30;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    /// The signing key as `ID:SECRET`, with the secret in hexadecimal. Without it, the gate signs nothing.
    pub key: Option<Secret>,
    /// The token's `aud` claim.
    pub audience: Option<String>,
    /// The word before the token in the `Authorization` header. By default it is `Bearer`.
    pub scheme: Option<String>,
}

impl Jwt {
    /// The value of `Authorization`, with a new HS256 token. `None` if there is no key, or it is malformed.
    pub fn authorization(&self) -> Option<String> {
        let (id, secret) = self.key.as_ref()?.expose().trim().split_once(':')?;
        let issued = SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs() - BACKDATED_SECONDS;
        let mut claims = json!({ "iat": issued, "exp": issued + LIFETIME_SECONDS });
        if let Some(audience) = &self.audience {
            claims["aud"] = json!(audience);
        }
        let encode = |part: Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
        let signed = format!("{}.{}", encode(json!({ "alg": "HS256", "typ": "JWT", "kid": id })), encode(claims));
        let mac = Hmac::<Sha256>::new_from_slice(&hex::decode(secret).ok()?).ok()?.chain_update(&signed);
        let signature = BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes());
        Some(format!("{} {signed}.{signature}", self.scheme.as_deref().unwrap_or("Bearer")))
    }
}
