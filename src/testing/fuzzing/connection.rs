//! How a shared store is reached: the URLs of PostgreSQL and Redis, and PostgreSQL's certificates.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustls::pki_types::{CertificateDer, UnixTime};

use crate::store::parsers::{Certificate, PostgresUrl, RedisUrl, covers};

const PASSWORD: &str = "Zq7secretZq7";
/// With these a URL reads a file, or the system's certificates.
const READS_FILES: [&str; 5] = ["cert", "key", "verify", "rediss", "valkeys"];

/// The input is a certificate in DER, or what follows the credentials in a URL. As text it is also a password.
pub fn connection(input: &[u8]) {
    if let Ok(certificate) = Certificate::parse(&CertificateDer::from(input)) {
        check_certificate(&certificate, input);
    }
    let Ok(text) = str::from_utf8(input) else { return };
    check_password(text);
    // A URL's parser drops tabs and line breaks.
    let unbroken = text.replace(char::is_control, "");
    let decoded = percent_decode_str(&unbroken).decode_utf8_lossy().to_lowercase();
    if READS_FILES.iter().any(|word| decoded.contains(word)) || text.contains(&PASSWORD[..3]) {
        return;
    }
    let postgres = PostgresUrl::parse(&format!("postgres://user:{PASSWORD}@{text}")).map(|url| url.name);
    let redis = RedisUrl::parse(&format!("redis://user:{PASSWORD}@{text}")).map(|url| url.name);
    for shown in [postgres, redis].map(|name| name.unwrap_or_else(|error| error.to_string())) {
        assert!(!shown.contains(PASSWORD), "a message has the password: {shown}");
    }
}

fn check_password(password: &str) {
    let credentials = format!("user:{}", utf8_percent_encode(password, NON_ALPHANUMERIC));
    let url = PostgresUrl::parse(&format!("postgres://{credentials}@db.example/site?sslmode=disable"));
    let url = url.expect("any password can be written");
    assert_eq!((&*url.name, url.config.get_password()), ("db.example:5432/site", Some(password.as_bytes())));
    let url = RedisUrl::parse(&format!("redis://{credentials}@db.example/2")).expect("any password can be written");
    let read = url.client.get_connection_info().redis_settings().password().unwrap_or_default();
    assert_eq!((&*url.name, read), ("db.example:6379/2", password));
}

fn check_certificate(certificate: &Certificate, der: &[u8]) {
    let algorithms = crate::tls::provider().signature_verification_algorithms.all;
    assert!(!certificate.has_issued(certificate, algorithms) || certificate.is_self_issued());
    assert!(!certificate.has_signed(der, der, algorithms), "a forged signature verifies");
    if let Ok(key) = certificate.public_key() {
        assert!(memchr::memmem::find(der, &key).is_some(), "the public key is not the certificate's");
    }
    if let Some(name) = certificate.common_name() {
        let is_ours = ["db.example", "*.example"].iter().any(|own| own.eq_ignore_ascii_case(name));
        assert_eq!(covers(name, "db.example"), is_ours);
    }
    let _ = (certificate.check_dates(UnixTime::now()), certificate.has_name_constraints());
}
