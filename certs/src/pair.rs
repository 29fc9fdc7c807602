//! A serving certificate with its key and its CA.

use std::sync::Arc;
use std::time::Duration;

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;

use crate::authority::{Authority, validity};
use crate::error::Error;
use crate::trust::{self, provider};

/// Certificates are valid from this long ago, for machines whose clocks are behind.
const SKEW: Duration = Duration::from_secs(3600);

/// Eight random bytes, in hex.
pub fn random_name() -> String {
    let mut bytes = Timestamp::now().as_microsecond().to_be_bytes();
    let _ = provider().secure_random.fill(&mut bytes);
    HEXLOWER.encode(&bytes)
}

/// The certificate, the key and the CA, as PEM.
pub type Encoded = [Vec<u8>; 3];

#[derive(Debug)]
pub struct Pair {
    pub key: Arc<CertifiedKey>,
    pub authorities: Vec<Authority>,
    pub expires: Timestamp,
    /// The lifetime that `generate` was given, worked out from the certificate's validity.
    lifetime: Duration,
}

impl Pair {
    pub fn generate(
        names: &[String],
        lifetime: Duration,
        now: Timestamp,
    ) -> Result<Encoded, rcgen::Error> {
        let now = OffsetDateTime::UNIX_EPOCH + Duration::from_secs(now.as_second().unsigned_abs());
        let params = |names: &[String], common_name: String| {
            let mut params = CertificateParams::new(names)?;
            params
                .distinguished_name
                .push(DnType::CommonName, common_name);
            (params.not_before, params.not_after) = (now - SKEW, now + lifetime);
            Ok::<_, rcgen::Error>(params)
        };
        let (ca_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut ca = params(&[], format!("webhook CA {}", random_name()))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let mut leaf = params(names, "webhook".into())?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let ca_pem = ca.self_signed(&ca_key)?.pem();
        let leaf_pem = leaf.signed_by(&key, &Issuer::new(ca, ca_key))?.pem();
        Ok([leaf_pem, key.serialize_pem(), ca_pem].map(String::into_bytes))
    }

    /// Accepts only what a client that trusts the CA would accept now, for every one of the names.
    pub fn parse([certificate, key, ca]: &Encoded, names: &[String]) -> Result<Self, Error> {
        let chain = Authority::all_in(certificate);
        let (Some(leaf), Some(last)) = (chain.first(), chain.last()) else {
            return Err(Error("it holds no certificate".into()));
        };
        let authorities = if ca.trim_ascii().is_empty() {
            vec![last.clone()]
        } else {
            Authority::all_in(ca)
        };
        let key = PrivateKeyDer::from_pem_slice(key).map_err(Error::during("read its key"))?;
        let ders: Vec<CertificateDer<'static>> =
            chain.iter().map(|entry| entry.der.clone().into()).collect();
        trust::check_chain(&ders, &authorities, names)?;
        let key =
            CertifiedKey::from_der(ders, key, &provider()).map_err(Error::during("use its key"))?;
        let span = validity(&leaf.der)
            .and_then(|[from, to]| Duration::try_from(to.duration_since(from)).ok());
        let lifetime = span.unwrap_or_default().saturating_sub(SKEW);
        Ok(Self {
            key: Arc::new(key),
            authorities,
            expires: leaf.expires,
            lifetime,
        })
    }

    pub fn remaining(&self, now: Timestamp) -> Duration {
        self.expires
            .duration_since(now)
            .try_into()
            .unwrap_or_default()
    }

    /// The time until a replica whose configured lifetime is `wanted` should replace this pair.
    ///
    /// A longer-lived pair is replaced at once, but a shorter-lived one only when it is due. Otherwise replicas
    /// with different settings, as during an upgrade, would replace each other's pairs for ever.
    pub fn due_in(&self, wanted: Duration, now: Timestamp) -> Duration {
        match self.remaining(now) {
            left if left > wanted + wanted / 10 + Duration::from_secs(60) => Duration::ZERO,
            left => left.saturating_sub(wanted.min(self.lifetime) / 3),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn only_a_whole_current_pair_for_the_right_names_is_accepted() {
        let names = ["hook.space.svc".to_owned(), "127.0.0.1".to_owned()];
        let make = |at: Timestamp| Pair::generate(&names, HOUR, at).unwrap();
        let (good, other) = (make(Timestamp::now()), make(Timestamp::now()));
        assert_eq!(
            Pair::parse(&good, &names).unwrap().authorities,
            Authority::all_in(&good[2])
        );
        assert!(Pair::parse(&good, &["other.space.svc".to_owned()]).is_err());
        assert!(Pair::parse(&make(Timestamp::now() - 2 * HOUR), &names).is_err());
        for part in 0..3 {
            for wrong in [
                other[part].clone(),
                b"garbage".to_vec(),
                good[part][..90].to_vec(),
            ] {
                let mut damaged = good.clone();
                damaged[part] = wrong;
                assert!(Pair::parse(&damaged, &names).is_err(), "part {part}");
            }
        }
    }

    #[test]
    fn replicas_with_different_lifetimes_do_not_replace_each_others_pairs_in_turn() {
        let (names, now) = (
            ["hook.space.svc".to_owned()],
            Timestamp::now().round(jiff::Unit::Second).unwrap(),
        );
        let made_for = |lifetime| {
            Pair::parse(&Pair::generate(&names, lifetime, now).unwrap(), &names).unwrap()
        };
        let (short, long) = (3 * HOUR, 300 * HOUR);
        assert_eq!(made_for(long).due_in(long, now), 200 * HOUR);
        assert_eq!(made_for(long).due_in(short, now), Duration::ZERO);
        assert_eq!(
            [short, long].map(|wanted| made_for(short).due_in(wanted, now)),
            [2 * HOUR; 2]
        );
    }

    #[test]
    fn a_certificate_that_is_its_own_ca_is_accepted_as_the_api_server_accepts_it() {
        let names = ["hook.space.svc".to_owned()];
        let (key, mut params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new(&names[..]).unwrap(),
        );
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let own = [
            params.self_signed(&key).unwrap().pem(),
            key.serialize_pem(),
            String::new(),
        ]
        .map(String::into_bytes);
        assert_eq!(Pair::parse(&own, &names).unwrap().authorities.len(), 1);
        assert!(Pair::parse(&own, &["other".to_owned()]).is_err());
    }
}
