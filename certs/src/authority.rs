//! A CA's certificate, as a `caBundle` holds it.

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Authority {
    pub expires: Timestamp,
    pub der: Vec<u8>,
}

/// A certificate's `notBefore` and `notAfter`.
pub fn validity(der: &[u8]) -> Option<[Timestamp; 2]> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let moment = |time: x509_parser::time::ASN1Time| Timestamp::from_second(time.timestamp()).ok();
    Some([
        moment(certificate.validity().not_before)?,
        moment(certificate.validity().not_after)?,
    ])
}

impl Authority {
    /// The certificates of a PEM bundle. Anything else in it is ignored.
    pub fn all_in(pem: &[u8]) -> Vec<Self> {
        let certificates = CertificateDer::pem_slice_iter(pem).map_while(Result::ok);
        certificates
            .filter_map(|der| {
                Some(Self {
                    expires: validity(&der)?[1],
                    der: der.to_vec(),
                })
            })
            .collect()
    }

    /// Identifies the CA by the last 8 bytes of its signature, which are as good as a hash.
    pub fn id(&self) -> String {
        HEXLOWER.encode(&self.der[self.der.len().saturating_sub(8)..])
    }

    pub fn bundle<'a>(authorities: impl IntoIterator<Item = &'a Self>) -> String {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        authorities
            .into_iter()
            .map(|ca| pem::encode_config(&pem::Pem::new("CERTIFICATE", ca.der.clone()), config))
            .collect()
    }
}
