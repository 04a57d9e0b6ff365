//! Sealing and opening an endpoint's credentials. They are under the key ring wherever signing secrets are kept.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use super::key_ring::{Purpose, Ring, Sealed, not_shown};
use super::storage::once_shown;
use crate::endpoint::{Credentials, Endpoint, Headers, masked_url};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::Incarnation;
use crate::json;
use crate::ports::Key;
use crate::time::Time;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SealedCredentials {
    version: Incarnation,
    /// Tells a key that the vault does not show yet from one that it has lost.
    pub stored_at: Time,
    sealed: Sealed,
}

/// An endpoint's next URL and headers, masked, with the real values sealed.
pub(crate) struct CredentialChange {
    /// The endpoint that this was worked out from.
    known: Endpoint,
    url: Url,
    headers: Headers,
    sealed: Option<SealedCredentials>,
    changes_query: bool,
}

impl CredentialChange {
    /// False if another change came first. This one would undo it, and must be worked out again.
    pub fn fits(&self, endpoint: &Endpoint) -> bool {
        let known = &self.known;
        (&known.url, &known.headers, &known.credentials)
            == (&endpoint.url, &endpoint.headers, &endpoint.credentials)
    }

    pub fn apply(&self, endpoint: &mut Endpoint) {
        endpoint.url = self.url.clone();
        endpoint.headers = self.headers.clone();
        endpoint.credentials = self.sealed.clone();
        endpoint.query_changes += u32::from(self.changes_query);
    }
}

impl Engine {
    /// `None` while the vault does not show the key that they are sealed under.
    pub(crate) async fn open_credentials(&self, endpoint: &Endpoint) -> Result<Option<Arc<Credentials>>> {
        let Some(stored) = &endpoint.credentials else {
            return Ok(Some(Arc::new(Credentials::of(&endpoint.url, &endpoint.headers))));
        };
        let (route, cache) = (&endpoint.route, &self.secrets.credentials);
        let cached = || cache.get(&route.endpoint).filter(|(version, _)| *version == stored.version);
        if let Some((_, credentials)) = cached() {
            return Ok(Some(credentials));
        }
        Box::pin(async {
            // The deliveries of one batch take turns, so that only the first asks the vault for the key.
            let _turn = self.store.lock(&crate::store::keys::endpoint(route)).await;
            if let Some((_, credentials)) = cached() {
                return Ok(Some(credentials));
            }
            let Some(text) = self.unseal(route, Purpose::Credentials, &stored.sealed).await? else {
                return Ok(None);
            };
            let credentials: Arc<Credentials> = serde_json::from_str(text.expose_secret()).map_err(|_| {
                Error::new(
                    Code::Internal,
                    format!("the credentials of {} are in an unknown form", endpoint.id()),
                )
            })?;
            cache.insert(route.endpoint, (stored.version, credentials.clone()));
            Ok(Some(credentials))
        })
        .await
    }

    /// For a caller who is waiting: gives a new key a few seconds to appear.
    pub(super) async fn read_credentials(&self, endpoint: &Endpoint) -> Result<Arc<Credentials>> {
        once_shown(|| self.open_credentials(endpoint)).await?.ok_or_else(not_shown)
    }

    /// Seals the endpoint's credentials under the newest key, with the URL or headers replaced if given.
    pub(crate) async fn seal_credentials(
        &self,
        known: &Endpoint,
        url: Option<&Url>,
        headers: Option<&Headers>,
    ) -> Result<CredentialChange> {
        let replaces_all = (url.is_some() || known.url.query().is_none())
            && (headers.is_some() || known.headers.0.is_empty());
        let old = match self.read_credentials(known).await {
            // Giving them all again is the mend for credentials that can no longer be opened.
            Err(error) if replaces_all && error.code == Code::Internal => Arc::default(),
            old => old?,
        };
        let url = url.cloned().unwrap_or_else(|| old.url(&known.url));
        let new = Credentials::of(&url, headers.unwrap_or(&old.headers));
        let sealed = if new.is_empty() {
            None
        } else {
            let sealed = self.seal(&known.route, Purpose::Credentials, &json::to_string(&new).into()).await?;
            Some(SealedCredentials { version: Incarnation(self.random()), stored_at: self.now(), sealed })
        };
        Ok(CredentialChange {
            known: known.clone(),
            url: masked_url(&url),
            headers: new.headers.hidden(),
            sealed,
            changes_query: new.query != old.query,
        })
    }

    /// Seals the credentials of the endpoint at `key` if they are plain text, or under an older key than `ring`'s.
    pub(super) async fn reseal_credentials(&self, key: &Key, ring: Option<&Ring>) -> Result<()> {
        while let Some(known) = self.store.get::<Endpoint>(key).await? {
            let in_place = match &known.credentials {
                Some(stored) => ring.is_none_or(|ring| ring.current() == stored.sealed.key),
                None => Credentials::of(&known.url, &known.headers).is_empty(),
            };
            let route = &known.route;
            if in_place {
                break;
            }
            let Some(project) = self.project_as(&route.project_id, route.project).await? else { break };
            let sealed = match self.seal_credentials(&known, None, None).await {
                // Trying again cannot mend a damaged endpoint, and would hold up all that follow it.
                Err(error) if error.code == Code::Internal => {
                    self.report(&format!("seal the credentials of {}", known.id()), &error);
                    break;
                }
                sealed => sealed?,
            };
            let change = self.change_endpoint(&project, route, |endpoint, _| {
                let fits = sealed.fits(endpoint);
                sealed.apply(endpoint);
                Ok(fits)
            });
            if change.await?.is_some() {
                break;
            }
        }
        Ok(())
    }
}
