//! Portal sessions. A browser holds a random token, which stands for the key or link that it signed in with.
//!
//! A session has no rights of its own: that key or link is checked on every request. Sessions are never
//! cached, so ending one takes effect in every process at once. Their times are by the wall clock.

use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::time::Time;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{AuthService, Caller};
use crate::ports::{Expect, ItemKey};
use crate::process::Process;
use crate::repos::api_keys::{Fingerprint, Kind, new_token};
use crate::store::{Expires, Record, Store, Stored, item_keys};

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
    fn key(&self) -> ItemKey {
        item_keys::session(&self.token.id)
    }

    /// The item outlives its session while it names a link that a sign-out would have to end.
    fn expires(&self) -> Expires {
        Expires::AtWallTime(self.links.iter().map(|link| link.expires_at).fold(self.expires_at, Time::max))
    }
}

pub struct SessionService {
    pub(crate) store: Store,
    pub(crate) process: Process,
    pub(crate) auth: AuthService,
}

impl SessionService {
    /// Signs a browser in with an API key or a link's token, and returns its session token.
    /// `held` is the session token that the browser already has, whose session this one replaces.
    pub async fn open(&self, key: &str, held: Option<&str>) -> Result<SecretString> {
        let (grant, now) = (self.auth.grant_of(key).await?, self.process.wall_time());
        let earlier = match held {
            Some(token) => self.find(token).await?,
            None => None,
        };
        // Keeping the token keeps the forms in the browser's other tabs working.
        if let Some((token, earlier)) = held.zip(earlier.as_ref())
            && earlier.opened_with.matches(&grant.fingerprint)
            && earlier.expires_at > now
        {
            return Ok(token.into());
        }

        let (id, mut links) = (
            &grant.fingerprint.id,
            earlier.as_ref().map(|earlier| earlier.links.clone()).unwrap_or_default(),
        );
        links.retain(|link| link.expires_at > now && link.id != *id);
        links.extend(grant.link.map(|link| OpenedLink { id: id.clone(), expires_at: link.expires_at }));
        let surplus: Vec<_> = links.drain(..links.len().saturating_sub(REMEMBERED_LINKS)).collect();
        self.end_links(&surplus).await?;

        let (token, expires_at) =
            (new_token("hss_", &self.process), grant.link.map_or(now + KEY_SESSION, |link| link.expires_at));
        let (opened_with, kind) = (grant.fingerprint.clone(), grant.kind());
        self.store
            .put(
                Session { token: Fingerprint::of(&token), opened_with, kind, expires_at, links },
                Expect::Absent,
            )
            .await?;
        if let Some(earlier) = earlier {
            // It is ended and not deleted: if this reply is lost, the browser still signs out with it.
            self.store
                .put(Session { expires_at: Time::default(), ..earlier.value.clone() }, earlier.unchanged())
                .await?;
        }
        Ok(token.into())
    }

    /// Who holds this session token. `None` if the session has ended, or its key or link no longer works.
    pub async fn caller(&self, token: &str) -> Result<Option<Caller>> {
        let session = self.find(token).await?.filter(|session| session.expires_at > self.process.wall_time());
        let Some(session) = session else { return Ok(None) };
        Ok(self.auth.keys.working(&session.opened_with, session.kind).await?.as_deref().map(Caller::of))
    }

    /// Ends the session and every link that its browser opened, even if the session has expired.
    /// It never revokes an API key.
    pub async fn sign_out(&self, token: &str) -> Result<()> {
        let Some(session) = self.find(token).await? else { return Ok(()) };
        // The session goes last, so that a sign-out which fails half way can be repeated.
        self.end_links(&session.links).await?;
        self.store.delete(&session.value, Expect::Anything).await
    }

    async fn find(&self, token: &str) -> Result<Option<Stored<Session>>> {
        let presented = Fingerprint::of(token);
        let found = self.store.get::<Session>(&item_keys::session(&presented.id)).await?;
        Ok(found.filter(|session| session.token.matches(&presented)))
    }

    async fn end_links(&self, links: &[OpenedLink]) -> Result<()> {
        self.auth.keys.end_links(links.iter().map(|link| link.id.as_str()).collect()).await
    }
}
