//! The header parsers, on generated input.

use hookspan_signature::{Headers, Scheme, VerifyError, sign};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::{BODY, NOW, headers, signature, signer, verifier};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_signed_verifies_until_a_bit_of_it_changes(
        scheme in select(&Scheme::ALL),
        seeds in vec(any::<u8>(), 1..=2),
        id in "[A-Za-z0-9_-]{1,64}",
        now: u64,
        mut body in vec(any::<u8>(), 1..200),
        place: Index,
    ) {
        let signers: Vec<_> = seeds.iter().map(|&seed| signer(scheme, seed)).collect();
        let (signature, timestamp) = (sign(&signers, &id, now, &body), now.to_string());
        let headers = Headers { id: Some(&id), timestamp: Some(&timestamp), signature: Some(&signature) };
        let verifier = verifier(scheme, &[*place.get(&seeds)]);
        prop_assert_eq!(verifier.verify_at(headers, &body, now).map(|verified| verified.timestamp), Ok(now));

        *place.get_mut(&mut body) ^= 1;
        prop_assert_eq!(verifier.verify_at(headers, &body, now), Err(VerifyError::Mismatch));
    }

    #[test]
    fn a_made_up_header_never_verifies(
        scheme in select(&Scheme::ALL),
        signature in "(t=|v1=|v1,|v1a,|,| |=|1798848000|[0-9a-f]{64}|[A-Za-z0-9+/]{42}A=|.){0,12}",
        timestamp in "1798848000|[0-9+-]{0,22}|.{0,4}",
    ) {
        let headers = Headers { timestamp: Some(&timestamp), ..headers(&signature) };
        prop_assert!(verifier(scheme, &[1]).verify_at(headers, BODY, NOW).is_err());
    }

    #[test]
    fn a_header_that_loses_a_character_or_its_end_never_verifies(scheme in select(&Scheme::ALL), place: Index) {
        let (verifier, mut signature) = (verifier(scheme, &[1]), signature(scheme, &[1]));
        let place = place.index(signature.len());
        signature.remove(place);
        prop_assert!(verifier.verify_at(headers(&signature), BODY, NOW).is_err());
        prop_assert!(verifier.verify_at(headers(&signature[..place]), BODY, NOW).is_err());
    }
}
