//! Starts TLS as a client, and decides which server certificates to trust.

use std::{io, path::Path, sync::Arc, time::Duration};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::base::{
    host::{Stream, block_in_place},
    settings::endpoint::Endpoint,
};

/// Returns the cryptography provider to use with rustls.
/// It must be chosen explicitly, because libp2p builds rustls with two providers and then there is no default.
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Reads the certificates in a PEM file. A file without any is an error.
pub fn read_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let unreadable = |error| io::Error::other(format!("{path:?}: {error}"));
    let mut certificates = Vec::new();
    for certificate in CertificateDer::pem_file_iter(path).map_err(unreadable)? {
        certificates.push(certificate.map_err(unreadable)?);
    }
    if certificates.is_empty() {
        return Err(io::Error::other(format!("{path:?} holds no PEM certificate")));
    }
    Ok(certificates)
}

/// Does the client's side of a TLS handshake on `stream`, and returns the encrypted stream.
pub(super) async fn handshake(
    stream: Box<dyn Stream>,
    endpoint: &Endpoint,
    time_limit: Duration,
) -> io::Result<Box<dyn Stream>> {
    let config = block_in_place(|| client_config(endpoint.credentials.certificate.as_deref()))?;
    let server_name = ServerName::try_from(endpoint.address.host.clone()).map_err(io::Error::other)?;
    let connecting = TlsConnector::from(config).connect(server_name, stream);
    let encrypted = timeout(time_limit, connecting).await??;
    Ok(Box::new(encrypted))
}

/// The client trusts only the certificates in `certificate_file`, or the system's root certificates if none is given.
fn client_config(certificate_file: Option<&Path>) -> io::Result<Arc<ClientConfig>> {
    let pinned = match certificate_file {
        Some(path) => read_certificates(path)?,
        None => Vec::new(),
    };
    let trusted = if pinned.is_empty() { rustls_native_certs::load_native_certs().certs } else { pinned.clone() };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted);
    let standard =
        WebPkiServerVerifier::builder_with_provider(roots.into(), crypto()).build().map_err(io::Error::other)?;
    let verifier = Arc::new(PinningVerifier { pinned, standard });
    let builder = ClientConfig::builder_with_provider(crypto())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    Ok(Arc::new(config))
}

/// Accepts a server's certificate if it passes the standard checks, or if it is exactly one that the operator named.
/// The second way is needed because self-signed certificates seldom pass the standard checks.
#[derive(Debug)]
struct PinningVerifier {
    pinned: Vec<CertificateDer<'static>>,
    standard: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for PinningVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.pinned.contains(certificate) {
            Ok(ServerCertVerified::assertion())
        } else {
            self.standard.verify_server_cert(certificate, issuers, name, ocsp, now)
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
