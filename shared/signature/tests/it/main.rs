mod properties;
mod secrets;
mod vectors;
mod verifying;

use hookspan_signature::{Headers, Scheme, Signer, Verifier, generate_secret, sign};

const ID: &str = "dlv_1";
const NOW: u64 = 1_798_848_000;
const BODY: &[u8] = br#"{"amount":"12.50"}"#;

fn signer(scheme: Scheme, seed: u8) -> Signer {
    Signer::new(scheme, &generate_secret(scheme, &[seed; 32])).expect("a generated secret is valid")
}

/// Holds what a receiver would be given for each seed's secret.
fn verifier(scheme: Scheme, seeds: &[u8]) -> Verifier {
    let shown = |&seed| signer(scheme, seed).public_key().unwrap_or(generate_secret(scheme, &[seed; 32]));
    Verifier::new(scheme, seeds.iter().map(shown)).expect("generated secrets are valid")
}

fn signature(scheme: Scheme, seeds: &[u8]) -> String {
    let signers: Vec<_> = seeds.iter().map(|&seed| signer(scheme, seed)).collect();
    sign(&signers, ID, NOW, BODY)
}

fn headers(signature: &str) -> Headers<'_> {
    Headers { id: Some(ID), timestamp: Some("1798848000"), signature: Some(signature) }
}
