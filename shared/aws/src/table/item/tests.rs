use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::distr::{Alphanumeric, SampleString};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::*;

fn event(payload: Vec<u8>) -> Item {
    Item {
        key: ItemKey::new("events#3kq9zr0v7c2dm#00", "01hq3kq9zr0v7c2dm8x5t4w6yb"),
        format: 1,
        revision: u64::MAX,
        body: r#"{"type":"payment.settled","key":"order-2027-000123","to":[["7c2dm8x5t4w6y","orders"]]}"#
            .into(),
        blob: Some(payload.into()),
        expires: Some(Time(1_800_000_000_000)),
    }
}

/// Random letters compress worse than any real JSON does.
#[test]
fn an_event_with_a_kibibyte_of_json_takes_one_write_unit() {
    let text = Alphanumeric.sample_string(&mut StdRng::seed_from_u64(1), 1013);
    let payload = format!(r#"{{"data":"{text}"}}"#);
    assert_eq!(payload.len(), 1024);
    assert!(size(&encode(&event(payload.into()), &[])) <= WRITE_UNIT);
}

#[test]
fn an_item_is_packed_only_if_that_saves_a_unit() {
    let mut noise = vec![0; 5000];
    StdRng::seed_from_u64(1).fill_bytes(&mut noise);
    let is_packed = |payload| encode(&event(payload), &[]).contains_key(PACKED);
    assert!(!is_packed(vec![b'1'; 500]));
    assert!(!is_packed(noise));
    assert!(is_packed(vec![b'1'; 5000]));
}

#[test]
fn expiry_is_in_seconds_and_never_early() {
    let item = Item { expires: Some(Time(1_800_000_000_001)), ..event(Vec::new()) };
    assert_eq!(encode(&item, &[])[EXPIRES], AttributeValue::N("1800000001".into()));
}

#[test]
fn a_range_reads_every_attribute_but_the_blob() {
    assert_eq!(
        WITHOUT_BLOB,
        [PARTITION, SORT, FORMAT, REVISION, BODY, PACKED, BLOB_START, EXPIRES].join(",")
    );
}

#[test]
fn a_damaged_item_is_an_error() {
    let whole = encode(&event(vec![b'1'; 5000]), &[]);
    for damage in [number(BLOB_START, 9999), binary(PACKED, vec![7; 9]), text(REVISION, "1")] {
        let mut damaged = whole.clone();
        damaged.extend([damage]);
        assert!(decode(damaged).is_err());
    }
}

/// These are in tables already, so they must stay readable.
#[test]
fn both_forms_of_format_1_are_read() {
    let common = [
        text("p", "partition"),
        text("s", "sort"),
        number("f", 1),
        binary("r", vec![0, 0, 0, 0, 0, 0, 1, 2]),
        number("x", 1_800_000_000),
    ];
    let plain = [text("b", "{}"), binary("d", b"[1]".to_vec())];
    let packed = [binary("z", vec![0xab, 0xae, 0x8d, 0x36, 0x8c, 0x05, 0x00]), number("n", 2)];
    for content in [plain, packed] {
        let item = decode(common.clone().into_iter().chain(content).collect()).unwrap();
        assert_eq!(item.key, ItemKey::new("partition", "sort"));
        assert_eq!((item.format, item.revision, item.expires), (1, 258, Some(Time(1_800_000_000_000))));
        assert_eq!((item.body.as_str(), item.blob.as_deref()), ("{}", Some(&b"[1]"[..])));
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 128, ..Config::default() })]

    #[test]
    fn an_item_comes_back_as_it_was(
        body in "[a-cé\u{ffff}]{0,1500}",
        blob in prop::option::of(prop::collection::vec(0..4_u8, 0..3000)),
        revision: u64,
    ) {
        let item = Item { body, blob: blob.map(Bytes::from), revision, ..event(Vec::new()) };
        prop_assert!(decode(encode(&item, &[])).unwrap() == item);
    }
}
