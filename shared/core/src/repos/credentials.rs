//! Sealing and opening an endpoint's credentials. They are under the key ring wherever signing secrets are kept.

use std::sync::Arc;

use hookspan_model::endpoint::{Credentials, Endpoint, Headers, masked_url};
use hookspan_model::id::Incarnation;
use hookspan_model::secrets::SealedCredentials;
use hookspan_model::{Error, ErrorKind, Result, json};
use secrecy::ExposeSecret;
use url::Url;

use super::key_ring::{KeyRing, Purpose, once_shown};
use super::project_editor::Edit;
use super::projects::Projects;
use crate::ports::ItemKey;
use crate::process::Process;
use crate::store::{Cache, Record, Store};

/// An endpoint's next URL and headers, masked, with the real values sealed.
pub struct NewCredentials {
    /// The endpoint that they were worked out from.
    known: Endpoint,
    url: Url,
    headers: Headers,
    sealed: Option<SealedCredentials>,
    changes_query: bool,
}

impl NewCredentials {
    /// Gives them to the endpoint, unless another change came first. They would undo that one, and must be
    /// worked out again.
    pub fn give_to(&self, endpoint: &mut Endpoint) -> Edit {
        let known = &self.known;
        if (&known.url, &known.headers, &known.credentials)
            != (&endpoint.url, &endpoint.headers, &endpoint.credentials)
        {
            return Edit::Discard;
        }
        (endpoint.url, endpoint.headers) = (self.url.clone(), self.headers.clone());
        endpoint.credentials = self.sealed.clone();
        endpoint.query_changes += u32::from(self.changes_query);
        Edit::Save
    }
}

pub struct CredentialStore {
    pub store: Store,
    pub process: Process,
    pub ring: Arc<KeyRing>,
    pub projects: Arc<Projects>,
    /// By endpoint, each with its version.
    pub cache: Cache<Incarnation, (Incarnation, Arc<Credentials>)>,
}

impl CredentialStore {
    /// `None` while the vault does not show the key that they are sealed under.
    pub async fn open(&self, endpoint: &Endpoint) -> Result<Option<Arc<Credentials>>> {
        let Some(stored) = &endpoint.credentials else {
            return Ok(Some(Arc::new(Credentials::of(&endpoint.url, &endpoint.headers))));
        };
        let route = &endpoint.route;
        let cached = || self.cache.get(&route.endpoint).filter(|(version, _)| *version == stored.version);
        if let Some((_, credentials)) = cached() {
            return Ok(Some(credentials));
        }
        Box::pin(async {
            // The deliveries of one batch go one by one here, so that only the first asks the vault.
            let _guard = self.store.lock(&endpoint.key()).await;
            if let Some((_, credentials)) = cached() {
                return Ok(Some(credentials));
            }
            let Some(text) = self.ring.unseal(route, Purpose::Credentials, &stored.sealed).await? else {
                return Ok(None);
            };
            let unreadable =
                |_| Error::internal(format!("the credentials of {} are in an unknown form", endpoint.id()));
            let credentials: Arc<Credentials> =
                serde_json::from_str(text.expose_secret()).map_err(unreadable)?;
            self.cache.insert(route.endpoint, (stored.version, credentials.clone()));
            Ok(Some(credentials))
        })
        .await
    }

    /// For a caller who is waiting: gives a new key a few seconds to appear.
    pub async fn read(&self, endpoint: &Endpoint) -> Result<Arc<Credentials>> {
        once_shown("the key ring", || self.open(endpoint)).await
    }

    /// Seals the endpoint's credentials under the newest key, with the URL or headers replaced if given.
    pub async fn seal(
        &self,
        known: &Endpoint,
        url: Option<&Url>,
        headers: Option<&Headers>,
    ) -> Result<NewCredentials> {
        let replaces_all = (url.is_some() || known.url.query().is_none())
            && (headers.is_some() || known.headers.0.is_empty());
        let old = match self.read(known).await {
            // Giving them all again is the mend for credentials that can no longer be opened.
            Err(error) if replaces_all && error.kind == ErrorKind::Internal => Arc::default(),
            old => old?,
        };
        let url = url.cloned().unwrap_or_else(|| old.url(&known.url));
        let new = Credentials::of(&url, headers.unwrap_or(&old.headers));
        let sealed = if new.is_empty() {
            None
        } else {
            let sealed =
                self.ring.seal(&known.route, Purpose::Credentials, &json::to_string(&new).into()).await?;
            Some(SealedCredentials {
                version: Incarnation(self.process.random()),
                stored_at: self.process.now(),
                sealed,
            })
        };
        let (url, headers, changes_query) = (masked_url(&url), new.headers.hidden(), new.query != old.query);
        Ok(NewCredentials { known: known.clone(), url, headers, sealed, changes_query })
    }

    /// Seals the credentials of the endpoint at `key` if they are plain text, or under another key than `ring_key`.
    pub async fn reseal(&self, key: &ItemKey, ring_key: Option<&str>) -> Result<()> {
        while let Some(known) = self.store.get::<Endpoint>(key).await? {
            let (route, in_place) = (
                &known.route,
                match &known.credentials {
                    Some(stored) => ring_key.is_none_or(|current| current == stored.sealed.ring_key),
                    None => Credentials::of(&known.url, &known.headers).is_empty(),
                },
            );
            if in_place {
                break;
            }
            let Some(project) = self.projects.incarnation(&route.project_id, route.project).await? else {
                break;
            };
            let new = match self.seal(&known, None, None).await {
                // Trying again cannot mend a damaged endpoint, and would hold up all that follow it.
                Err(error) if error.kind == ErrorKind::Internal => {
                    self.process.report(&format!("seal the credentials of {}", known.id()), &error);
                    break;
                }
                new => new?,
            };
            let editor = self.projects.edit(&project).without_waiting();
            if editor.endpoint(route, |endpoint, _| Ok(new.give_to(endpoint))).await?.is_some() {
                break;
            }
        }
        Ok(())
    }
}
