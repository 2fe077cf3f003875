//! The certificate that a listener presents. It is read with the configuration, so a reload renews it.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "TlsFiles")]
#[schemars(with = "TlsFiles")]
pub struct Tls(Arc<ServerConfig>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TlsFiles {
    /// A PEM file with the certificate, followed by its chain.
    cert: PathBuf,
    /// A PEM file with the private key, without a passphrase.
    key: PathBuf,
}

impl Tls {
    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.clone().into()
    }
}

impl TryFrom<TlsFiles> for Tls {
    type Error = String;

    fn try_from(TlsFiles { cert, key }: TlsFiles) -> Result<Self, String> {
        let (cert_name, key_name) = (cert.display(), key.display());
        if cfg!(fuzzing) {
            return Err("a fuzzer must not open whichever file it happens to spell".into());
        }
        let read = |file| super::loader::read_text(file).map(|text| text.trim_start_matches('\u{feff}').to_owned());
        let certs = read(&cert).map_err(|cause| format!("cannot read `cert`, {cert_name}: {cause}"))?;
        let chain = CertificateDer::pem_slice_iter(certs.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
        if chain.is_empty() {
            return Err(format!("`cert`, {cert_name}, holds no certificate; give a PEM file"));
        }
        let keys = read(&key).map_err(|cause| format!("cannot read `key`, {key_name}: {cause}"))?;
        let private_key = PrivateKeyDer::from_pem_slice(keys.as_bytes())
            .map_err(|_| format!("`key`, {key_name}, holds no private key; give a PEM file without a passphrase"))?;
        let mut config = ServerConfig::builder_with_provider(crate::tls::provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private_key))
            .map_err(|error| {
                format!("{key_name} is not a usable key for {cert_name} ({error}); give a matching pair")
            })?;
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into()];
        Ok(Self(config.into()))
    }
}
