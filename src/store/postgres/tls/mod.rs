//! TLS to the database.

pub mod certificate;
mod client;
pub mod server;

use std::sync::Arc;

pub use client::ClientCertificate;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use server::Verifier;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::invalid;
use crate::store::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verification {
    Nothing,
    Authority,
    /// The authority and the host name.
    Name,
}

/// Without a `root_file`, the system's certificate authorities are trusted.
pub fn connector(
    verify: Verification,
    root_file: Option<&str>,
    client: Option<ClientCertificate>,
) -> Result<MakeRustlsConnect> {
    let (mut roots, mut own_roots) = (RootCertStore::empty(), None);
    if verify != Verification::Nothing {
        own_roots = root_file.map(|file| read_certificates("sslrootcert", file)).transpose()?;
        let certificates = own_roots.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs);
        if roots.add_parsable_certificates(certificates).0 == 0 {
            let place = root_file.unwrap_or("the system's list; name a PEM file in `sslrootcert`");
            return Err(invalid(format_args!("needs a certificate authority, and none is in {place}")));
        }
    }
    let provider = crate::tls::provider();
    let verifier = Verifier { verify, roots, own_roots, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| invalid(format_args!("cannot use TLS: {error}")))?;
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match client {
        Some(client) => builder.with_client_cert_resolver(Arc::new(client)),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn read_certificates(option: &str, file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    certificates.map_err(|error| invalid(format_args!("has an `{option}` that cannot be read: {file}: {error}")))
}
