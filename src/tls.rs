//! The cryptography behind every TLS connection that the gate makes.

use std::sync::Arc;

use rustls::{NamedGroup, crypto::CryptoProvider};

/// pingora takes the process's default.
pub fn install() {
    let _ = CryptoProvider::clone(&provider()).install_default();
}

pub fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "pingora uses ring, and a second provider would double the cryptography")]
    let mut provider = rustls::crypto::ring::default_provider();
    // ring offers P-384 first, which costs milliseconds, and each create has a handshake of its own.
    provider.kx_groups.sort_by_key(|group| group.name() == NamedGroup::secp384r1);
    provider.into()
}
