//! Certificates, good and bad.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;

use super::receiver::{OK, Receiver, answer, read_request, stay_silent};
use super::{BRIEF, Rig, answered, assert_failed, eventually};
use crate::tls_config;

const HOST: &str = "hooks.test";

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test CA");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn naming(host: &str) -> CertificateParams {
    CertificateParams::new([host.to_owned()]).unwrap()
}

/// Answers one request on each connection, and drops the connection at the second.
async fn serving(certificate: Certificate, key: &KeyPair) -> Receiver {
    let config = ServerConfig::builder_with_provider(tls_config(None).unwrap().crypto_provider().clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    Receiver::start(move |stream| {
        let accepting = acceptor.accept(stream);
        async move {
            let mut stream = accepting.await?;
            read_request(&mut stream).await?;
            stream.write_all(OK.as_bytes()).await?;
            read_request(&mut stream).await.map(drop)
        }
    })
    .await
}

async fn trusting(roots: Option<String>) -> Rig {
    let rig = Rig::with(|settings| settings.extra_roots = roots).await;
    rig.names.point(HOST, &[1]);
    rig
}

#[tokio::test]
async fn a_private_ca_is_trusted_only_when_it_is_given() {
    let (authority, key) = (authority(), KeyPair::generate().unwrap());
    let receiver = serving(naming(HOST).signed_by(&key, &authority).unwrap(), &key).await;
    let url = receiver.url_as("https", HOST);

    let rig = trusting(Some(authority.pem())).await;
    assert_eq!(rig.send(&url).await, answered(200, ""));
    assert_eq!(rig.send(&url).await, answered(200, ""), "the dead pooled connection is replaced");
    assert_eq!(receiver.opened(), 2);
    assert_failed(trusting(None).await.send(&url).await, "certificate is not trusted");
}

#[tokio::test]
async fn a_bad_certificate_is_named_with_its_fault() {
    let (authority, key) = (authority(), KeyPair::generate().unwrap());
    let rig = trusting(Some(authority.pem())).await;
    let (mut expired, mut early, mut own_ca) = (naming(HOST), naming(HOST), naming(HOST));
    expired.not_after = date_time_ymd(2001, 1, 1);
    early.not_before = date_time_ymd(4000, 1, 1);
    own_ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);

    for (certificate, words) in [
        (expired.signed_by(&key, &authority), "certificate has expired"),
        (early.signed_by(&key, &authority), "certificate is not valid yet"),
        (naming("other.test").signed_by(&key, &authority), "certificate is for another host name"),
        (naming(HOST).self_signed(&key), "self-signed"),
        (own_ca.self_signed(&key), "self-signed"),
    ] {
        let receiver = serving(certificate.unwrap(), &key).await;
        assert_failed(rig.send(&receiver.url_as("https", HOST)).await, words);
        assert_eq!(receiver.opened(), 1);
    }
}

#[tokio::test]
async fn a_port_that_does_not_speak_tls_is_named() {
    let plain = Receiver::start(|mut stream| async move {
        stream.write_all(OK.as_bytes()).await?;
        answer(stream, OK).await
    })
    .await;
    assert_failed(trusting(None).await.send(&plain.url_as("https", HOST)).await, "serves HTTPS");

    let rig = Rig::with(|settings| settings.delivery_timeout = BRIEF).await;
    let silent = Receiver::start(stay_silent).await;
    assert_failed(rig.send(&silent.url_as("https", "127.0.0.1")).await, "in the TLS handshake");
    eventually(|| silent.ended() == 1).await;
}

#[test]
fn extra_roots_survive_copying_and_a_bad_one_is_named() {
    let pem = authority().pem() + &authority().pem();
    for line_break in ["\n", "\r\n", " ", "\\n", ""] {
        let copy = format!("\u{feff}{}", pem.replace('\n', line_break));
        assert!(tls_config(Some(&copy)).is_ok(), "{line_break:?}");
    }
    let error = |pem: &str| tls_config(Some(pem)).unwrap_err().to_string();
    assert!(error("/etc/ssl/ca.pem").starts_with("HOOKSPAN_EXTRA_ROOTS: give the certificates themselves"));
    assert!(error(&pem[..pem.len() - 40]).contains("certificate 2 is damaged"));
    assert!(error(&pem.replacen("MII", "AAA", 1)).contains("certificate 1 is damaged"));
}
