//! Whom to trust.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::SetupError;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Trusts Mozilla's roots and the PEM certificates in `extra_roots`. The roots are compiled in, since
/// parsing the system's store would be paid for in every cold start.
pub fn tls_config(extra_roots: Option<&str>) -> Result<ClientConfig, SetupError> {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    if let Some(pem) = extra_roots {
        add(&mut roots, pem).map_err(SetupError::ExtraRoots)?;
    }
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    Ok(ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn add(roots: &mut RootCertStore, pem: &str) -> Result<(), String> {
    if !pem.contains(BEGIN) {
        return Err(format!(
            "give the certificates themselves, each starting with {BEGIN}, not a file's name"
        ));
    }
    // On the way through a template parameter or an env file, line breaks become spaces or `\n`.
    let pem =
        pem.replace("\\n", "\n").replace(BEGIN, &format!("\n{BEGIN}\n")).replace(END, &format!("\n{END}\n"));
    for (index, certificate) in CertificateDer::pem_slice_iter(pem.as_bytes()).enumerate() {
        let added = certificate.ok().and_then(|certificate| roots.add(certificate).ok());
        added.ok_or_else(|| format!("certificate {} is damaged or cut short; copy it again", index + 1))?;
    }
    Ok(())
}
