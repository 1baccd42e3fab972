//! Certificates and keys from PEM files.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::{config::TlsFiles, secret::read_text};

pub fn server_config(directory: &Path, files: &TlsFiles) -> Result<Arc<ServerConfig>> {
    let chain = certificates(&directory.join(&files.certificate))?;
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private_key(&directory.join(&files.key))?)
        .context("the TLS key does not fit the certificate")?;
    Ok(Arc::new(config))
}

/// Verifies servers against the authorities in `ca_file`, or else the system's.
pub fn client_config(ca_file: Option<&Path>) -> Result<Arc<ClientConfig>> {
    let roots = root_store(authorities(ca_file)?);
    Ok(Arc::new(client_builder()?.with_root_certificates(roots).with_no_client_auth()))
}

pub(crate) fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    Ok(ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?)
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but spares a long C build")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub(crate) fn authorities(ca_file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    if let Some(file) = ca_file {
        return certificates(file);
    }
    let system = rustls_native_certs::load_native_certs().certs;
    ensure!(!system.is_empty(), "the system has no root certificates: install ca-certificates");
    Ok(system)
}

pub(crate) fn root_store(authorities: Vec<CertificateDer>) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(authorities);
    store
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> =
        CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .with_context(|| format!("{} holds no certificate in PEM", path.display()))
}

pub(crate) fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(read_text(path)?.as_bytes())
        .ok()
        .with_context(|| format!("{} holds no unencrypted private key in PEM", path.display()))
}
