//! The guard as pure functions: nothing here opens a socket.

use std::net::{Ipv4Addr, Ipv6Addr};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::ranges::is_public;
use super::*;

fn parsed<T: std::str::FromStr<Err: std::fmt::Debug>>(words: &str) -> Vec<T> {
    words.split_whitespace().map(|word| word.parse().unwrap()).collect()
}

fn checked(allowed: &str, url: &str) -> Result<Transport, Refusal> {
    check(&parsed(allowed), &url.parse().unwrap())
}

#[test]
fn both_ends_of_every_special_range_are_refused() {
    let ranges: Vec<IpNet> = parsed(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12
         192.0.0.0/24 192.0.2.0/24 192.31.196.0/24 192.52.193.0/24 192.88.99.0/24 192.168.0.0/16
         192.175.48.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4
         ::/128 ::1/128 ::/96 ::ffff:0:0:0/96 64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001::/32
         2001:2::/48 2001:10::/28 2001:20::/28 2001:db8::/32 2620:4f:8000::/48 3ffe::/16 3fff::/20 5f00::/16
         fc00::/7 fd00:ec2::254/128 fe80::/10 fec0::/10 ff00::/8",
    );
    for range in ranges {
        assert!(!is_public(range.network()) && !is_public(range.broadcast()), "{range}");
    }
}

#[test]
fn the_neighbours_of_special_ranges_are_public() {
    let addresses: Vec<IpAddr> = parsed(
        "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 168.63.129.17
         169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 191.255.255.255 192.0.1.0 192.0.3.0
         192.31.197.0 192.52.192.255 192.88.98.255 192.167.255.255 192.169.0.0 192.175.49.0 198.17.255.255
         198.20.0.0 198.51.101.0 203.0.112.255 223.255.255.255
         2001:200:: 2001:db7:ffff::1 2001:db9:: 2003:: 2620:4f:8001:: 2a00::1",
    );
    for address in addresses {
        assert!(is_public(address), "{address}");
    }
}

#[test]
fn every_spelling_of_a_literal_is_judged_as_its_address() {
    let hosts = "127.0.0.1 127.0.0.1. 127.1 127.0.1 2130706433 0x7f000001 0X7F.1 0177.0.0.1 017700000001 0
        127.000.000.001 %31%32%37.0.0.1 １２７。０。０。１ ①②⑦.0.0.1 0xa9fea9fe 169.254.43518 [::1] [::]
        [0:0:0:0:0:0:0:1] [::ffff:127.0.0.1] [::FFFF:7F00:1] [::127.0.0.1] [64:ff9b::169.254.169.254]
        [64:ff9b:1::808:808] [2002:a00:1::1] [2001:0:808:808::80ff:fffe] [2a00::5efe:10.0.0.1]
        127.0.0.1\\@example.com 127.0.0.1#@example.com";
    for host in hosts.split_whitespace() {
        assert_eq!(checked("", &format!("https://{host}/")), Err(Refusal::NotPublic), "{host}");
    }
}

#[test]
fn a_url_is_refused_for_its_form() {
    for (url, refusal) in [
        ("ftp://example.com/", Refusal::Scheme),
        ("file:///etc/passwd", Refusal::Scheme),
        ("wss://example.com/", Refusal::Scheme),
        ("example.com:443", Refusal::Scheme),
        ("https://user@example.com/", Refusal::Credentials),
        ("https://:password@example.com/", Refusal::Credentials),
        ("https://example.com:0/", Refusal::Host),
        ("https://{host}/", Refusal::Host),
        ("https://*.example.com/", Refusal::Host),
        ("http://example.com/", Refusal::PlainHttp),
    ] {
        assert_eq!(checked("", url), Err(refusal), "{url}");
    }
    for url in ["HTTPS://Example.com.:8443/a?b=c", "https://bücher.example/", "https://my_app.example/"] {
        assert_eq!(checked("", url), Ok(Transport::Https), "{url}");
    }
}

#[test]
fn an_allowed_network_opens_itself_alone() {
    for (url, expected) in [
        ("http://10.1.2.3/", Ok(Transport::Http)),
        ("https://10.1.2.3/", Ok(Transport::Https)),
        ("http://[::ffff:10.1.2.3]/", Ok(Transport::Http)),
        ("http://[fd00::1]/", Ok(Transport::Http)),
        ("https://10.2.0.0/", Err(Refusal::NotPublic)),
        // These reach a 10.1.2.3 on the far side of a gateway, not the operator's.
        ("https://[64:ff9b::10.1.2.3]/", Err(Refusal::NotPublic)),
        ("https://[2002:a01:203::]/", Err(Refusal::NotPublic)),
        ("https://11.0.0.1/", Ok(Transport::Https)),
        ("http://11.0.0.1/", Err(Refusal::PlainHttp)),
    ] {
        assert_eq!(checked("10.1.0.0/16 fd00::/8", url), expected, "{url}");
    }
    assert_eq!(checked("::/0", "https://[::ffff:127.0.0.1]/"), Err(Refusal::NotPublic));
}

#[test]
fn a_mixed_answer_keeps_only_what_may_be_called() {
    let admitted = |transport, answer| admit(&parsed("10.1.0.0/16"), transport, parsed(answer));
    let mixed = "169.254.169.254 11.0.0.1 10.1.0.1 ::ffff:10.2.0.1 ::1";
    assert_eq!(admitted(Transport::Https, mixed), Ok(parsed("11.0.0.1 10.1.0.1")));
    assert_eq!(admitted(Transport::Http, mixed), Ok(parsed("10.1.0.1")));
    assert_eq!(admitted(Transport::Https, "10.2.0.1 ::1"), Err(Refusal::NotPublic));
    assert_eq!(admitted(Transport::Http, "11.0.0.1"), Err(Refusal::PlainHttp));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn wrapping_or_respelling_an_address_never_makes_it_public(bits: u32) {
        let address = Ipv4Addr::from(bits);
        let (public, wide) = (is_public(address.into()), u128::from(bits));
        let (mapped, nat64, six_to_four) = (0xffff << 32 | wide, 0x64_ff9b << 96 | wide, 0x2002 << 112 | wide << 80);
        for wrapped in [mapped, nat64, six_to_four] {
            prop_assert_eq!(is_public(Ipv6Addr::from(wrapped).into()), public);
        }
        let (compatible, teredo) = (wide, 0x2001 << 112 | wide << 64 | u128::from(!bits));
        for wrapped in [compatible, teredo] {
            prop_assert!(!is_public(Ipv6Addr::from(wrapped).into()));
        }
        for host in [format!("{bits}"), format!("{bits:#x}"), format!("0{bits:o}"), format!("[::ffff:{address}]")] {
            prop_assert_eq!(checked("", &format!("https://{host}/")).is_ok(), public);
        }
        // What the standard library knows to be special is an independent check on the table.
        let known = address.is_private() || address.is_loopback() || address.is_link_local() || address.is_multicast();
        prop_assert!(!(known && public));
    }
}
