//! Portal sessions. A browser holds a random token, which stands for the key or link that it signed in with.
//!
//! A session has no rights of its own: that key or link is checked on every request. Sessions are never
//! cached, so ending one takes effect in every process at once.

use std::time::Duration;

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{CACHE_LEASE, Credential, Fingerprint, Kind};
use crate::access::Caller;
use crate::engine::Engine;
use crate::error::Result;
use crate::id;
use crate::ports::{Expect, Key};
use crate::store::{Record, Stored, keys};
use crate::time::Time;

const SESSION_PREFIX: &str = "hss_";

/// How long a session lasts if an API key opened it. One that a link opened lasts as long as the link.
const KEY_SESSION: Duration = Duration::from_hours(12);

/// Keeps the item small. A browser that opens more links than this ends its oldest.
const REMEMBERED_LINKS: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    token: Fingerprint,
    opened_with: Fingerprint,
    kind: Kind,
    expires_at: Time,
    /// The links of this session and of those that it replaced in the same browser, oldest first.
    /// They are all in that browser's history, so signing out ends them all.
    links: Vec<OpenedLink>,
}

#[derive(Clone, Serialize, Deserialize)]
struct OpenedLink {
    id: String,
    expires_at: Time,
}

impl Record for Session {
    fn key(&self) -> Key {
        keys::session(&self.token.id)
    }

    /// The item outlives its session while it names a link that a sign-out would have to end.
    fn expires(&self) -> Option<Time> {
        self.links.iter().map(|link| link.expires_at).chain([self.expires_at]).max()
    }
}

impl Engine {
    /// Signs a browser in with an API key or a link's token, and returns its session token.
    /// `held` is the session token that the browser already has, whose session this one replaces.
    pub async fn open_session(&self, key: &str, held: Option<&str>) -> Result<SecretString> {
        let credential = self.credential_of(key).await?;
        let earlier = match held {
            Some(token) => self.session(token).await?,
            None => None,
        };
        // Keeping the token keeps the forms in the browser's other tabs working.
        if let Some((token, earlier)) = held.zip(earlier.as_ref())
            && earlier.opened_with.matches(&credential.fingerprint)
            && earlier.expires_at > self.now()
        {
            return Ok(token.into());
        }

        let mut links = self.links_after_opening(&credential, earlier.as_deref());
        let surplus: Vec<_> = links.drain(..links.len().saturating_sub(REMEMBERED_LINKS)).collect();
        self.end_links(&surplus).await?;

        let token = format!("{SESSION_PREFIX}{}", id::encode(&self.random_bytes::<25>()));
        let session = Session {
            token: Fingerprint::of(&token),
            opened_with: credential.fingerprint.clone(),
            kind: credential.kind(),
            expires_at: credential.link.map_or(self.now() + KEY_SESSION, |link| link.expires_at),
            links,
        };
        self.synced.put(session, Expect::Absent).await?;
        if let Some(earlier) = earlier {
            // It is ended and not deleted: if this reply is lost, the browser still signs out with it.
            let ended = Session { expires_at: Time::default(), ..earlier.value.clone() };
            self.synced.put(ended, earlier.unchanged()).await?;
        }
        Ok(token.into())
    }

    /// Who holds this session token. `None` if the session has ended, or its key or link no longer works.
    pub async fn session_caller(&self, token: &str) -> Result<Option<Caller>> {
        let session = self.session(token).await?.filter(|session| session.expires_at > self.now());
        let Some(session) = session else { return Ok(None) };
        let credential = self.working_credential(&session.opened_with, session.kind).await?;
        Ok(credential.map(|credential| credential.caller()))
    }

    /// Ends the session and every link that its browser opened, even if the session has expired.
    /// It never revokes an API key.
    pub async fn sign_out(&self, token: &str) -> Result<()> {
        let Some(session) = self.session(token).await? else { return Ok(()) };
        // The session goes last, so that a sign-out which fails half way can be repeated.
        self.end_links(&session.links).await?;
        self.synced.delete(session.key(), Expect::Anything).await
    }

    async fn session(&self, token: &str) -> Result<Option<Stored<Session>>> {
        let presented = Fingerprint::of(token);
        let found = self.store.get::<Session>(&keys::session(&presented.id)).await?;
        Ok(found.filter(|session| session.token.matches(&presented)))
    }

    /// The unexpired links that a browser has opened, once it has signed in with `credential`.
    fn links_after_opening(&self, credential: &Credential, earlier: Option<&Session>) -> Vec<OpenedLink> {
        let id = &credential.fingerprint.id;
        let mut links = earlier.map(|earlier| earlier.links.clone()).unwrap_or_default();
        links.retain(|link| link.expires_at > self.now() && link.id != *id);
        links.extend(credential.link.map(|link| OpenedLink { id: id.clone(), expires_at: link.expires_at }));
        links
    }

    /// Returns once no process accepts the links, or the sessions that they opened.
    async fn end_links(&self, links: &[OpenedLink]) -> Result<()> {
        if links.is_empty() {
            return Ok(());
        }
        self.try_each(links.iter().map(|link| self.end_link(&link.id))).await?;
        self.outlast(CACHE_LEASE).await;
        Ok(())
    }

    async fn end_link(&self, id: &str) -> Result<()> {
        self.synced.delete(keys::portal_link(id), Expect::Anything).await?;
        self.keys.credentials.forget(id).await;
        Ok(())
    }
}
