//! Checks the database server's certificate as libpq does for each `sslmode`.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{
    Certificate, TbsCertificate,
    der::{Decode, Encode, oid::db::rfc4519::COMMON_NAME},
    ext::pkix::SubjectAltName,
};

use crate::tls;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(Clone)]
pub struct TlsOptions {
    pub check: Check,
    /// Without it, the system's authorities.
    pub root_file: Option<PathBuf>,
    /// Our own certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl TlsOptions {
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let trusted = match self.check {
            Check::Nothing => Vec::new(),
            _ => tls::authorities(self.root_file.as_deref())?,
        };
        let builder = tls::client_builder()?;
        let algorithms = builder.crypto_provider().signature_verification_algorithms;
        let roots = tls::root_store(trusted.clone());
        let check = ServerCheck { check: self.check, trusted, roots, algorithms };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(check));
        let mut config = match &self.identity {
            Some((certificate, key)) => builder
                .with_client_auth_cert(tls::certificates(certificate)?, tls::private_key(key)?)?,
            None => builder.with_no_client_auth(),
        };
        // sslnegotiation=direct demands it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

#[derive(Debug)]
struct ServerCheck {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        let (parsed, fields) = (ParsedCertificate::try_from(certificate)?, fields(certificate)?);
        // A self-signed certificate given as its own root, which the web's rules would refuse.
        if self.trusted.contains(certificate) {
            if fields.validity().not_after.to_unix_duration().as_secs() < now.as_secs() {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.check == Check::IssuerAndName && !has_only_common_name(&fields, name) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// By the bare key, so that the modes which check nothing also work with a version 1 certificate.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = fields(certificate)?.subject_public_key_info().to_der();
        let key = key.or(Err(CertificateError::BadEncoding))?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields(certificate: &CertificateDer) -> Result<TbsCertificate, CertificateError> {
    let certificate = Certificate::from_der(certificate).or(Err(CertificateError::BadEncoding))?;
    Ok(certificate.tbs_certificate().clone())
}

/// libpq falls back on the common name where a certificate lists no alternative names.
fn has_only_common_name(fields: &TbsCertificate, name: &ServerName) -> bool {
    let common_name = fields.subject().iter().find(|attribute| attribute.oid == COMMON_NAME);
    matches!(fields.get_extension::<SubjectAltName>(), Ok(None))
        && common_name
            .is_some_and(|found| found.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()))
}
