//! Signatures that other implementations computed.

use std::collections::BTreeMap;

use hookspan_signature::{Headers, Scheme, Signer, Verifier, sign};
use serde::Deserialize;

#[derive(Deserialize)]
struct File {
    vectors: Vec<Vector>,
}

#[derive(Deserialize)]
struct Vector {
    name: String,
    secrets: Vec<String>,
    public_key: Option<String>,
    id: String,
    timestamp: u64,
    body: String,
    headers: BTreeMap<String, String>,
}

#[test]
fn signs_and_verifies_every_vector() {
    let file: File = serde_json::from_str(include_str!("vectors.json")).unwrap();
    let mut checked = 0;
    for vector in &file.vectors {
        for (scheme, expected) in &vector.headers {
            let scheme: Scheme = scheme.parse().unwrap();
            let body = vector.body.as_bytes();
            let signers: Vec<_> =
                vector.secrets.iter().map(|secret| Signer::new(scheme, secret).unwrap()).collect();
            assert_eq!(&sign(&signers, &vector.id, vector.timestamp, body), expected, "{}", vector.name);
            assert_eq!(signers[0].public_key(), vector.public_key);

            let timestamp = vector.timestamp.to_string();
            let headers =
                Headers { id: Some(&vector.id), timestamp: Some(&timestamp), signature: Some(expected) };
            for secret in vector.secrets.iter().chain(&vector.public_key) {
                let verifier = Verifier::new(scheme, [secret]).unwrap();
                assert!(verifier.verify_at(headers, body, vector.timestamp).is_ok(), "{}", vector.name);
            }
            checked += 1;
        }
    }
    assert_eq!(checked, 13);
}
