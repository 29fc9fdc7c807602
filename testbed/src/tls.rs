//! Certificates for the components, and clients that reach them.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_certs::provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

const DAY: i64 = 86_400;

/// A P-256 key. Signatures with rcgen's default, P-384, cost several times as much, and Plimsoll opens a
/// connection for each watch.
pub(crate) fn key_pair() -> rcgen::KeyPair {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// A self-signed certificate and its key, as PEM.
pub fn self_signed(names: &[&str]) -> (String, String) {
    self_signed_expiring(names, 360 * DAY)
}

/// Like `self_signed`, for a certificate that has been valid for a day and expires this many seconds from now.
pub fn self_signed_expiring(names: &[&str], seconds_left: i64) -> (String, String) {
    let key = key_pair();
    let mut params = rcgen::CertificateParams::new(
        names
            .iter()
            .map(|name| name.to_string())
            .collect::<Vec<_>>(),
    )
    .unwrap();
    params.distinguished_name.push(
        rcgen::DnType::CommonName,
        format!("test {:x}", fastrand::u64(..)),
    );
    let from_now = |seconds: i64| {
        let moment = jiff::Timestamp::now().as_second() + seconds;
        rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(moment.unsigned_abs())
    };
    (params.not_before, params.not_after) = (from_now(-DAY), from_now(seconds_left));
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

/// A bare HTTP/1.1 connection over TLS, on which a test can send malformed requests.
pub struct Connection {
    pub stream: StreamOwned<ClientConnection, TcpStream>,
    buffer: Vec<u8>,
}

impl Connection {
    pub fn open(address: &str, name: &str, bundle: &str) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(bundle.as_bytes()).map(Result::unwrap),
        );
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap();
        let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        socket
            .set_write_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let mut stream = StreamOwned::new(
            ClientConnection::new(config, name.to_owned().try_into().unwrap()).unwrap(),
            socket,
        );
        stream.conn.complete_io(&mut stream.sock).unwrap();
        Self {
            stream,
            buffer: Vec::new(),
        }
    }

    /// The start of a POST whose body is said to be `length` bytes.
    pub fn head(path: &str, length: usize) -> String {
        format!(
            "POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        )
    }

    pub fn post(&mut self, path: &str, body: &str) -> (u16, String) {
        self.exchange((Self::head(path, body.len()) + body).as_bytes())
    }

    /// Sends the bytes as they are, and reads one response.
    pub fn exchange(&mut self, request: &[u8]) -> (u16, String) {
        self.stream
            .write_all(request)
            .and_then(|()| self.stream.flush())
            .unwrap();
        self.buffer.clear();
        loop {
            let mut chunk = [0; 4096];
            let count = self.stream.read(&mut chunk).unwrap();
            assert!(
                count > 0,
                "the connection closed before the response was whole"
            );
            self.buffer.extend_from_slice(&chunk[..count]);
            let text = String::from_utf8_lossy(&self.buffer);
            let Some((head, body)) = text.split_once("\r\n\r\n") else {
                continue;
            };
            let length = head.lines().find_map(|line| {
                line.to_lowercase()
                    .strip_prefix("content-length: ")?
                    .parse()
                    .ok()
            });
            if length.map_or(body.ends_with("0\r\n\r\n"), |length| body.len() >= length) {
                return (head[9..12].parse().unwrap(), body.to_owned());
            }
        }
    }
}

/// The authority whose client certificates an API server accepts.
pub struct ClientAuthority {
    pub certificate: String,
    issuer: rcgen::Issuer<'static, rcgen::KeyPair>,
}

impl Default for ClientAuthority {
    fn default() -> Self {
        let (mut params, key) = (rcgen::CertificateParams::default(), key_pair());
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        Self {
            certificate: params.self_signed(&key).unwrap().pem(),
            issuer: rcgen::Issuer::new(params, key),
        }
    }
}

impl ClientAuthority {
    /// An admin's certificate and its key, as PEM.
    pub fn issue(&self, until: jiff::Timestamp) -> (String, String) {
        let (mut params, key) = (rcgen::CertificateParams::default(), key_pair());
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, "admin");
        params
            .distinguished_name
            .push(rcgen::DnType::OrganizationName, "system:masters");
        params.not_after =
            rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(until.as_second() as u64);
        (
            params.signed_by(&key, &self.issuer).unwrap().pem(),
            key.serialize_pem(),
        )
    }
}
