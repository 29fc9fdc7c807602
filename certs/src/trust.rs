//! Verifying a certificate the way the API server does.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::authority::Authority;
use crate::error::Error;
use crate::registration::Published;

/// Applies the WebPKI rules, and like Go also trusts a certificate that is itself in the bundle.
#[derive(Debug)]
struct Verifier {
    bundle: Vec<Authority>,
    web: Arc<WebPkiServerVerifier>,
}

impl Verifier {
    fn new(bundle: &[Authority]) -> Result<Self, Error> {
        let bundle: Vec<Authority> = bundle
            .iter()
            .filter(|ca| ca.expires > jiff::Timestamp::now())
            .cloned()
            .collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            bundle
                .iter()
                .map(|ca| CertificateDer::from(ca.der.as_slice())),
        );
        let web = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        Ok(Self {
            bundle,
            web: web.map_err(|_| Error("there is no valid CA to verify it with".into()))?,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.bundle.iter().any(|ca| ca.der == leaf.as_ref()) {
            return rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        self.web
            .verify_server_cert(leaf, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.web.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.web.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.web.supported_verify_schemes()
    }
}

fn server_name(name: &str) -> Result<ServerName<'static>, Error> {
    ServerName::try_from(name.to_owned()).map_err(Error::during("use the registration's host"))
}

pub fn check_chain(
    chain: &[CertificateDer<'_>],
    authorities: &[Authority],
    names: &[String],
) -> Result<(), Error> {
    let verifier = Verifier::new(authorities)?;
    let Some((leaf, intermediates)) = chain.split_first() else {
        return Err(Error("it holds no certificate".into()));
    };
    for name in names {
        verifier
            .verify_server_cert(
                leaf,
                intermediates,
                &server_name(name)?,
                &[],
                UnixTime::now(),
            )
            .map_err(Error::during("verify it"))?;
    }
    Ok(())
}

pub async fn shake_hands(listener: SocketAddr, published: &Published) -> Result<(), Error> {
    let verifier = Verifier::new(&published.everywhere)
        .map_err(|_| Error("the registration's caBundle holds no valid CA".into()))?;
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::during("set up TLS"))?;
    let config = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    for name in &published.names {
        let stream = tokio::net::TcpStream::connect(listener)
            .await
            .map_err(Error::during("connect to the listener"))?;
        connector
            .connect(server_name(name)?, stream)
            .await
            .map_err(Error::during("verify the listener against the caBundle"))?;
    }
    Ok(())
}

/// The cryptography that the listener uses. A program can install it for its API client too.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds without a C++ toolchain and links statically"
)]
pub fn provider() -> Arc<CryptoProvider> {
    use rustls::crypto::ring::{self, kx_group};
    Arc::new(CryptoProvider {
        // The first group is the one that a client offers, and X25519 costs far less CPU than P-384.
        kx_groups: vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1],
        ..ring::default_provider()
    })
}
