//! kubectl's flags that replace parts of the kubeconfig.

use std::path::PathBuf;

use anyhow::Context;
use kube::config::{AuthInfo, Config};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

#[derive(clap::Args)]
pub struct Overrides {
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL", value_parser = server)]
    pub server: Option<http::Uri>,
    /// A bearer token for the API server
    #[arg(long, global = true)]
    token: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
    /// The uid to impersonate
    #[arg(long, global = true, value_name = "UID", requires = "as_user")]
    as_uid: Option<String>,
    /// The CA certificates with which to verify the API server
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<PathBuf>,
    /// A client certificate for the API server
    #[arg(long, global = true, value_name = "FILE", requires = "client_key")]
    client_certificate: Option<String>,
    /// The key of the client certificate
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        requires = "client_certificate"
    )]
    client_key: Option<String>,
    /// The name that the API server's certificate must have
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,
}

fn server(text: &str) -> Result<http::Uri, http::uri::InvalidUri> {
    if text.contains("://") {
        text.parse()
    } else {
        format!("https://{text}").parse()
    }
}

impl Overrides {
    pub fn apply(&self, config: &mut Config) -> anyhow::Result<()> {
        if let Some(server) = &self.server {
            config.cluster_url = server.clone();
        }
        if let Some(file) = &self.certificate_authority {
            let certificates = CertificateDer::pem_file_iter(file)
                .and_then(|all| {
                    all.map(|one| Ok(one?.to_vec()))
                        .collect::<Result<Vec<_>, _>>()
                })
                .with_context(|| format!("cannot read {}", file.display()))?;
            anyhow::ensure!(
                !certificates.is_empty(),
                "{} holds no certificate",
                file.display()
            );
            (config.root_cert, config.root_cert_file) = (Some(certificates), None);
            config.accept_invalid_certs = false;
        }
        if let Some(skips) = self.insecure_skip_tls_verify {
            config.accept_invalid_certs = skips;
        }
        if self.tls_server_name.is_some() {
            config.tls_server_name.clone_from(&self.tls_server_name);
        }
        // Drop the kubeconfig's credentials, which could otherwise take precedence over the flags.
        if self.token.is_some() || self.client_certificate.is_some() {
            let old = std::mem::take(&mut config.auth_info);
            config.auth_info = AuthInfo {
                token: self.token.clone().map(Into::into),
                client_certificate: self.client_certificate.clone(),
                client_key: self.client_key.clone(),
                impersonate: old.impersonate,
                impersonate_uid: old.impersonate_uid,
                impersonate_groups: old.impersonate_groups,
                impersonate_user_extra: old.impersonate_user_extra,
                ..AuthInfo::default()
            };
        }
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_uid.clone_from(&self.as_uid);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        Ok(())
    }
}
