//! Secrets and scheme names, as people type them.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use hookspan_signature::{Scheme, SecretError, Signer, Verifier, generate_secret, sign};

use crate::{BODY, ID, NOW, signature, signer, verifier};

fn signed(scheme: Scheme, secret: &str) -> Result<String, SecretError> {
    Ok(sign([&Signer::new(scheme, secret)?], ID, NOW, BODY))
}

#[test]
fn an_encoded_secret_survives_copying() {
    for scheme in [Scheme::Standard, Scheme::StandardEd25519] {
        let secret = generate_secret(scheme, &[1; 32]);
        for copy in [&format!("\u{feff} {secret}\r\n"), secret.trim_end_matches('=')] {
            assert_eq!(signed(scheme, copy), Ok(signature(scheme, &[1])));
        }
    }
}

#[test]
fn a_standard_secret_needs_no_prefix_and_a_private_key_may_be_a_seed() {
    let key = STANDARD.encode([1; 32]);
    assert_eq!(signed(Scheme::Standard, &key), Ok(signature(Scheme::Standard, &[1])));
    let scheme = Scheme::StandardEd25519;
    assert_eq!(signed(scheme, &format!("whsk_{key}")), Ok(signature(scheme, &[1])));
}

#[test]
fn the_timestamp_schemes_take_a_secret_verbatim() {
    let signed = |secret| signed(Scheme::TimestampBody, secret).unwrap();
    assert_ne!(signed("pass phrase"), signed(" pass phrase"));
    assert_ne!(signed("whsec_é"), signed("é"));
}

#[test]
fn a_bad_secret_is_refused_with_its_cause() {
    let public = signer(Scheme::StandardEd25519, 1).public_key().unwrap();
    let mismatched_pair = format!("whsk_{}", STANDARD.encode([1; 64]));
    for (scheme, secret, error) in [
        (Scheme::Standard, " ", SecretError::Empty),
        (Scheme::Standard, "whsec_", SecretError::TooShort),
        (Scheme::Standard, "whsec_c2hvcnQ=", SecretError::TooShort),
        (Scheme::Standard, "my pass phrase!", SecretError::NotBase64),
        (Scheme::Standard, &public, SecretError::NotShared),
        (Scheme::TimestampBody, "", SecretError::Empty),
        (Scheme::TimestampBody, "secret\r\n", SecretError::ControlCharacter),
        (Scheme::TimestampIdBody, "\u{feff}secret", SecretError::ControlCharacter),
        (Scheme::TimestampIdBody, &public, SecretError::NotShared),
        (Scheme::StandardEd25519, &public, SecretError::NotPrivateKey),
        (Scheme::StandardEd25519, &mismatched_pair, SecretError::NotPrivateKey),
    ] {
        assert_eq!(signed(scheme, secret), Err(error), "{scheme} {secret:?}");
    }
}

#[test]
fn a_verifier_needs_a_sound_key() {
    assert_eq!(Verifier::new(Scheme::Standard, [""; 0]).unwrap_err(), SecretError::Empty);
    let weak = format!("whpk_{}", STANDARD.encode([0; 32]));
    for key in [weak, generate_secret(Scheme::Standard, &[1; 32])] {
        assert_eq!(Verifier::new(Scheme::StandardEd25519, [key]).unwrap_err(), SecretError::NotPublicKey);
    }
}

#[test]
fn debug_output_does_not_depend_on_the_key() {
    for scheme in Scheme::ALL {
        let shown = |seed| format!("{:?} {:?}", signer(scheme, seed), verifier(scheme, &[seed]));
        assert_eq!(shown(1), shown(2));
    }
}

#[test]
fn scheme_names_are_forgiving() {
    for scheme in Scheme::ALL {
        assert_eq!(scheme.to_string().parse(), Ok(scheme));
        assert_eq!(format!(" {}\r\n", scheme.name().to_uppercase().replace('-', "_")).parse(), Ok(scheme));
    }
    assert_eq!(
        "stripe".parse::<Scheme>().unwrap_err().to_string(),
        "unknown scheme; use one of standard, timestamp-body, timestamp-id-body, standard-ed25519"
    );
}

#[cfg(all(feature = "serde", feature = "utoipa"))]
#[test]
fn json_and_its_schema_use_the_same_names() {
    let names = serde_json::json!(Scheme::ALL.map(Scheme::name));
    assert_eq!(serde_json::json!(Scheme::ALL), names);
    assert_eq!(serde_json::json!(<Scheme as utoipa::PartialSchema>::schema())["enum"], names);
    assert_eq!(serde_json::from_value::<[Scheme; 4]>(names).unwrap(), Scheme::ALL);
}
