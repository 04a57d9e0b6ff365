//! What a receiver accepts, and what it is told otherwise.

use std::time::{Duration, SystemTime};

use hookspan_signature::{Headers, Scheme, Verified, VerifyError, sign};
use http::HeaderMap;

use crate::{BODY, ID, NOW, headers, signature, signer, verifier};

#[test]
fn the_tolerance_is_five_minutes_both_ways() {
    for scheme in Scheme::ALL {
        let (verifier, signature) = (verifier(scheme, &[1]), signature(scheme, &[1]));
        let at = |now| verifier.verify_at(headers(&signature), BODY, now).map(drop);
        assert_eq!((at(NOW + 300), at(NOW - 300)), (Ok(()), Ok(())));
        assert_eq!(at(NOW + 301), Err(VerifyError::TooOld { seconds: 301, tolerance: 300 }));
        assert_eq!(at(NOW - 301), Err(VerifyError::TooNew { seconds: 301, tolerance: 300 }));
        assert!(verifier.with_tolerance(Duration::MAX).verify_at(headers(&signature), BODY, 0).is_ok());
    }
}

#[test]
fn either_side_of_a_rotation_verifies() {
    for scheme in Scheme::ALL {
        let matched = |sent, held| {
            let signature = signature(scheme, sent);
            verifier(scheme, held).verify_at(headers(&signature), BODY, NOW).map(|verified| verified.secret)
        };
        assert_eq!(matched(&[1, 2], &[1]), Ok(0));
        assert_eq!(matched(&[1, 2], &[2]), Ok(0));
        assert_eq!(matched(&[2], &[1, 2]), Ok(1));
        assert_eq!(matched(&[2], &[1]), Err(VerifyError::Mismatch));
    }
}

#[test]
fn only_a_signed_id_is_vouched_for() {
    for scheme in Scheme::ALL {
        let signature = signature(scheme, &[1]);
        let headers = Headers { id: Some("dlv_2"), ..headers(&signature) };
        let expected = match scheme {
            Scheme::TimestampBody => Ok(Verified { id: None, timestamp: NOW, secret: 0 }),
            _ => Err(VerifyError::Mismatch),
        };
        assert_eq!(verifier(scheme, &[1]).verify_at(headers, BODY, NOW), expected);
    }
}

#[test]
fn a_signed_body_cannot_be_cut_at_a_dot() {
    let scheme = Scheme::TimestampIdBody;
    let signature = signature(scheme, &[1]);
    let headers = Headers { id: Some(r#"dlv_1.{"amount":"12"#), ..headers(&signature) };
    let error = verifier(scheme, &[1]).verify_at(headers, br#"50"}"#, NOW).unwrap_err();
    assert_eq!(error.to_string(), "the webhook-id header must be 1 to 255 bytes, with no dot");
}

#[test]
fn a_renamed_header_is_read_from_a_header_map() {
    let (scheme, now) = (Scheme::TimestampIdBody, SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs());
    let mut headers = HeaderMap::new();
    headers.insert("webhook-id", ID.parse().unwrap());
    headers.insert("acme-signature", sign([&signer(scheme, 1)], ID, now, BODY).parse().unwrap());

    let verifier = verifier(scheme, &[1]);
    assert_eq!(verifier.verify(&headers, BODY).unwrap_err().to_string(), "the x-signature header is missing");
    assert_eq!(verifier.with_header("Acme-Signature").verify(&headers, BODY).unwrap().id, Some(ID));
}

#[test]
fn unknown_versions_and_spaces_are_passed_over() {
    let standard = format!(" v2,abc  v1,damaged {} ", signature(Scheme::Standard, &[1]));
    assert!(verifier(Scheme::Standard, &[1]).verify_at(headers(&standard), BODY, NOW).is_ok());
    let stripe = signature(Scheme::TimestampBody, &[1]).replace(',', " , v0=abc, ");
    assert!(verifier(Scheme::TimestampBody, &[1]).verify_at(headers(&stripe), BODY, NOW).is_ok());
}

#[test]
fn a_bad_header_is_named_with_its_fault() {
    let (standard, stripe) = (signature(Scheme::Standard, &[1]), signature(Scheme::TimestampBody, &[1]));
    let at = |timestamp| Headers { timestamp, ..headers(&standard) };
    let (many, long) = (signature(Scheme::Standard, &[1; 11]), format!("{standard} {}", "x".repeat(4096)));
    let twice = format!("t=1,{stripe}");
    for (scheme, headers, expected) in [
        (Scheme::Standard, Headers::default(), "webhook-signature header is missing"),
        (Scheme::Standard, Headers { id: None, ..headers(&standard) }, "webhook-id header is missing"),
        (Scheme::Standard, at(None), "webhook-timestamp header is missing"),
        (Scheme::Standard, at(Some("+1798848000")), "Unix seconds"),
        (Scheme::Standard, at(Some("01798848000")), "Unix seconds"),
        (Scheme::Standard, at(Some("99999999999999999999")), "Unix seconds"),
        (Scheme::Standard, headers(&stripe), "v1,BASE64; check the scheme"),
        (Scheme::Standard, headers("v1,"), "holds no signature"),
        (Scheme::Standard, headers(&many), "more than 10 signatures"),
        (Scheme::Standard, headers(&long), "longer than 4096 bytes"),
        (Scheme::StandardEd25519, headers(&standard), "v1a,BASE64; check the scheme"),
        (Scheme::TimestampBody, headers(&standard), "v1=HEX; check the scheme"),
        (Scheme::TimestampBody, headers(&stripe[13..]), "must hold one t="),
        (Scheme::TimestampBody, headers(&twice), "must hold one t="),
    ] {
        let error = verifier(scheme, &[1]).verify_at(headers, BODY, NOW).unwrap_err().to_string();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}
