//! What every `Vault` does.

use std::sync::Arc;

use hookspan_core::ports::Vault;
use secrecy::ExposeSecret;

use crate::{becomes, unique};

#[macro_export]
macro_rules! vault_suite {
    ($make:expr) => {
        $crate::cases! {
            vault,
            $make,
            what_was_never_put_reads_as_nothing,
            versions_stay_and_the_newest_is_the_default,
            a_put_can_be_repeated,
            releasing_a_version_leaves_the_others,
            deleting_a_secret_takes_every_version_and_no_other_secret,
        }
    };
}

struct Secret {
    vault: Arc<dyn Vault>,
    name: String,
}

impl Secret {
    fn new(vault: &Arc<dyn Vault>) -> Self {
        Self { vault: vault.clone(), name: format!("endpoints/{}/{}", unique(), unique()) }
    }

    /// Gives the new version.
    async fn put(&self, value: &str) -> String {
        let version = unique();
        self.vault.put(&self.name, &version, &value.into()).await.unwrap();
        version
    }

    async fn reads(&self, version: Option<&str>, expected: Option<&str>) {
        let read = async || {
            self.vault.get(&self.name, version).await.unwrap().map(|value| value.expose_secret().to_owned())
        };
        becomes(expected.map(String::from), read).await;
    }
}

pub async fn what_was_never_put_reads_as_nothing(vault: Arc<dyn Vault>) {
    let secret = Secret::new(&vault);
    secret.reads(None, None).await;
    secret.reads(Some(&unique()), None).await;
    secret.put("one").await;
    secret.reads(Some(&unique()), None).await;
}

pub async fn versions_stay_and_the_newest_is_the_default(vault: Arc<dyn Vault>) {
    let (secret, values) = (Secret::new(&vault), ["one", " {\"two\": \"é\\n\"}\n", "three", "four"]);
    let mut versions = Vec::new();
    for value in values {
        versions.push(secret.put(value).await);
        secret.reads(None, Some(value)).await;
    }
    for (version, value) in versions.iter().zip(values) {
        secret.reads(Some(version), Some(value)).await;
    }
}

pub async fn a_put_can_be_repeated(vault: Arc<dyn Vault>) {
    let secret = Secret::new(&vault);
    for (version, value) in [(unique(), "one"), (unique().repeat(2), "two")] {
        for _ in 0..2 {
            vault.put(&secret.name, &version, &value.into()).await.unwrap();
        }
        secret.reads(Some(&version), Some(value)).await;
    }
}

pub async fn releasing_a_version_leaves_the_others(vault: Arc<dyn Vault>) {
    let secret = Secret::new(&vault);
    vault.release(&secret.name, &unique()).await.unwrap();
    let (first, second, third) =
        (secret.put("one").await, secret.put("two").await, secret.put("three").await);
    for version in [&second, &second, &unique()] {
        vault.release(&secret.name, version).await.unwrap();
    }
    secret.reads(Some(&first), Some("one")).await;
    secret.reads(Some(&third), Some("three")).await;
    secret.reads(None, Some("three")).await;
}

pub async fn deleting_a_secret_takes_every_version_and_no_other_secret(vault: Arc<dyn Vault>) {
    let (secret, other) = (Secret::new(&vault), Secret::new(&vault));
    let first = secret.put("one").await;
    secret.put("two").await;
    other.put("other").await;
    for name in [&secret.name, &secret.name, &Secret::new(&vault).name] {
        vault.delete(name).await.unwrap();
    }
    secret.reads(None, None).await;
    secret.reads(Some(&first), None).await;
    other.reads(None, Some("other")).await;
}
