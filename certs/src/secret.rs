//! The layout of the Secret, format 1.
//!
//! `tls.crt`, `tls.key` and `ca.crt` are the pair to serve. `next.crt`, `next.key` and `next-ca.crt`
//! are its successor, while that is being published. Each replica writes a claim: an annotation that
//! names the CA that it serves from, and so keeps that CA in the `caBundle`.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;

use crate::pair::Encoded;

const CLAIM: &str = "serving.certs.plimsoll.dev/";

#[derive(Clone, Copy)]
pub enum Slot {
    Current,
    Next,
}

impl Slot {
    fn keys(self) -> [&'static str; 3] {
        match self {
            Self::Current => ["tls.crt", "tls.key", "ca.crt"],
            Self::Next => ["next.crt", "next.key", "next-ca.crt"],
        }
    }

    pub fn read(self, secret: &Secret) -> Encoded {
        self.keys().map(|key| {
            secret
                .data
                .as_ref()
                .and_then(|data| data.get(key))
                .map(|value| value.0.clone())
                .unwrap_or_default()
        })
    }

    pub fn write(self, secret: &mut Secret, pair: Encoded) {
        secret.data.get_or_insert_default().extend(
            self.keys()
                .map(String::from)
                .into_iter()
                .zip(pair.map(ByteString)),
        );
    }

    pub fn clear(self, secret: &mut Secret) {
        for data in secret.data.iter_mut() {
            data.retain(|key, _| !self.keys().contains(&key.as_str()));
        }
    }
}

pub fn claim_key(replica: &str) -> String {
    format!("{CLAIM}{replica}")
}

fn annotations(secret: &mut Secret) -> &mut BTreeMap<String, String> {
    secret.metadata.annotations.get_or_insert_default()
}

pub fn claim(secret: &mut Secret, replica: &str, authority: String) {
    annotations(secret).insert(claim_key(replica), authority);
}

pub fn is_claimed(secret: &Secret, authority: &str) -> bool {
    secret
        .metadata
        .annotations
        .iter()
        .flatten()
        .any(|(key, id)| key.starts_with(CLAIM) && id == authority)
}

/// Removes the claims on CAs that are no longer published. A replica that is killed leaves its claim behind.
pub fn drop_claims(secret: &mut Secret, is_gone: impl Fn(&str) -> bool) {
    for all in secret.metadata.annotations.iter_mut() {
        all.retain(|key, id| !key.starts_with(CLAIM) || !is_gone(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_stays_readable() {
        let data = serde_json::json!({"tls.crt": "YQ==", "tls.key": "Yg==", "ca.crt": "Yw==", "next.crt": "ZA==", "next.key": "ZQ==", "next-ca.crt": "Zg=="});
        let stored = serde_json::json!({"metadata": {"annotations": {"serving.certs.plimsoll.dev/r": "ab"}}, "data": data});
        let secret: Secret = serde_json::from_value(stored).unwrap();
        assert_eq!(
            [Slot::Current.read(&secret), Slot::Next.read(&secret)]
                .concat()
                .concat(),
            b"abcdef"
        );
        assert!(is_claimed(&secret, "ab"));
    }
}
