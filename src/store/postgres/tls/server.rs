//! Checks the server's certificate as far as `sslmode` asks.
//!
//! rustls decides, except about the kinds of certificate in [`super::certificate`]. Those are trusted only through
//! `sslrootcert`, since no public authority issues them.

use std::{io, sync::Arc};

use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::{Verification, certificate::Certificate};

#[derive(Debug)]
pub struct Verifier {
    pub verify: Verification,
    pub roots: RootCertStore,
    /// The certificates in `sslrootcert`, if that is a file.
    pub own_roots: Option<Vec<CertificateDer<'static>>>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn check_issuer(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let Err(refusal) = ParsedCertificate::try_from(leaf).and_then(|leaf| {
            verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, intermediates, now, self.algorithms.all)
        }) else {
            return Ok(());
        };
        let Ok(leaf) = Certificate::parse(leaf) else { return Err(refusal) };
        let mut own_roots = self.own_roots.iter().flatten().filter_map(|root| Certificate::parse(root).ok());
        let vouches = |root: Certificate| {
            root == leaf
                || (leaf.is_version_1() && !root.has_name_constraints() && root.has_issued(&leaf, self.algorithms.all))
        };
        if own_roots.any(vouches) {
            leaf.check_dates(now)
        } else if leaf.is_self_issued() {
            Err(explained("UnknownIssuer: the server's certificate is self-signed, and is not in `sslrootcert`"))
        } else if leaf.is_version_1() {
            Err(explained(
                "the server's certificate is X.509 version 1, so the authority that signed it must itself be in \
                 `sslrootcert`, and have no name constraints",
            ))
        } else {
            Err(refusal)
        }
    }

    fn check_name(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
    ) -> Result<(), Error> {
        let Some(certificate) = Certificate::parse(leaf).ok().filter(|leaf| !leaf.has_alternative_names()) else {
            return verify_server_name(&ParsedCertificate::try_from(leaf)?, host);
        };
        // rustls holds only alternative names against an authority's constraints.
        let is_unconstrained = |der| Certificate::parse(der).is_ok_and(|issuer| !issuer.has_name_constraints());
        if !self.own_roots.as_ref().is_some_and(|roots| roots.iter().chain(intermediates).all(is_unconstrained)) {
            return Err(explained(
                "the server's certificate has no subjectAltName, and its common name counts only with an \
                 `sslrootcert` file and authorities without name constraints",
            ));
        }
        let (name, host) = (certificate.common_name().unwrap_or_default(), host.to_str());
        if covers(name, &host) {
            Ok(())
        } else {
            Err(explained(format!("certificate not valid for name {host:?}; its common name is {name:?}")))
        }
    }
}

/// A leading `*` stands for one label of a host name.
pub fn covers(common_name: &str, host: &str) -> bool {
    match (common_name.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, hosts_domain))) if host.parse::<std::net::IpAddr>().is_err() => {
            domain.eq_ignore_ascii_case(hosts_domain)
        }
        _ => common_name.eq_ignore_ascii_case(host),
    }
}

fn explained(cause: impl Into<String>) -> Error {
    Error::Other(OtherError(Arc::new(io::Error::other(cause.into()))))
}

/// The handshake's signature is checked under every `sslmode`, since SCRAM's channel binding rests on it.
impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.verify != Verification::Nothing {
            self.check_issuer(leaf, intermediates, now)?;
        }
        if self.verify == Verification::Name {
            self.check_name(leaf, intermediates, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(leaf).is_ok() {
            return crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms);
        }
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = scheme.map(|(_, algorithms)| *algorithms).unwrap_or_default();
        if Certificate::parse(leaf)?.has_signed(message, signed.signature(), algorithms) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(leaf).is_ok() {
            return crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms);
        }
        let key = Certificate::parse(leaf)?.public_key()?;
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_covers_one_label_and_no_address() {
        assert!(covers("DB.example", "db.example") && covers("*.example", "db.example") && covers("::1", "::1"));
        for (name, host) in
            [("*.example", "a.db.example"), ("*.example", "example"), ("*.0.0.1", "127.0.0.1"), ("*", "db")]
        {
            assert!(!covers(name, host), "{name} for {host}");
        }
    }
}
