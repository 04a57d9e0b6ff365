//! Reading and rotating an endpoint's secret.

use serde::Deserialize;
use utoipa::ToSchema;

use super::{Older, Secrets, SigningSecrets};
use crate::access::{Access, Manage};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::limits;
use crate::store::{TRIES, contended, keys};
use crate::time::{SECOND, Time};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// How long the present secret goes on signing. 0 ends all older secrets at once.
    #[schema(maximum = 604_800, default = 86_400)]
    pub overlap_seconds: Option<u32>,
    /// To import one.
    pub secret: Option<String>,
}

impl SigningSecrets {
    fn rotated(&self, secret: String, overlap_seconds: u32, now: Time) -> Result<Self> {
        let window_end = now + SECOND * overlap_seconds;
        let kept = self.live(now).filter(|(old, _)| overlap_seconds > 0 && *old != secret);
        let older = kept.map(|(old, expires_at)| Older {
            secret: old.to_owned(),
            expires_at: if expires_at == Time::END { window_end } else { expires_at },
        });
        let older: Vec<_> = older.collect();
        if older.len() >= limits::LIVE_SECRETS {
            let most = limits::LIVE_SECRETS;
            let detail =
                format!("{most} secrets are signing; wait for a window to end, or use overlap_seconds 0");
            return Err(Error::new(Code::TooManySecrets, detail));
        }
        Ok(Self { older, ..Self::new(secret) })
    }
}

impl Engine {
    pub async fn get_secrets(&self, access: &Access<Manage>, id: &str) -> Result<Secrets> {
        let endpoint = access.project.existing_endpoint(id)?;
        let secrets = self.read_secrets(endpoint).await?.view(endpoint.scheme, &self.clock)?;
        access.audit("secret.read", id);
        Ok(secrets)
    }

    pub async fn rotate_secret(
        &self,
        access: &Access<Manage>,
        id: &str,
        rotation: Rotation,
    ) -> Result<Secrets> {
        let route = &access.project.existing_endpoint(id)?.route;
        let overlap = rotation.overlap_seconds.unwrap_or(86_400);
        if overlap > limits::OVERLAP_SECONDS {
            return Err(Error::invalid("overlap_seconds", format!("use 0 to {}", limits::OVERLAP_SECONDS)));
        }
        for tries in 0..TRIES {
            let project = self.project_anew(&route.project_id, route.project).await?;
            let found = project.as_ref().and_then(|project| Some((project, project.endpoint_at(route)?)));
            let (project, endpoint) = found.ok_or_else(|| Error::not_found("endpoint", id))?;
            let secret = self.new_secret(endpoint.scheme, rotation.secret.clone())?;
            let rotated = self.read_secrets(endpoint).await?.rotated(secret, overlap, self.now())?;
            if self.replace_secrets(project, endpoint, &rotated).await? {
                self.outlast_leases(&access.project).await;
                access.audit("secret.rotate", id);
                return rotated.view(endpoint.scheme, &self.clock);
            }
            self.store.back_off(tries).await;
        }
        Err(contended(&keys::endpoint(route)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(secrets: &SigningSecrets, now: u64) -> Vec<&str> {
        secrets.live(Time(now * 1000)).map(|(secret, _)| secret).collect()
    }

    #[test]
    fn rotating_again_does_not_shorten_an_open_window() {
        let secrets = SigningSecrets::new("a".into()).rotated("b".into(), 100, Time(0)).unwrap();
        let secrets = secrets.rotated("c".into(), 10, Time(0)).unwrap();
        assert_eq!(live(&secrets, 5), ["a", "b", "c"]);
        assert_eq!(live(&secrets, 50), ["a", "c"]);
        assert_eq!(live(&secrets, 100), ["c"]);
        assert_eq!(live(&secrets.rotated("d".into(), 0, Time(0)).unwrap(), 0), ["d"]);
    }

    #[test]
    fn importing_the_same_secret_twice_changes_nothing() {
        let once = SigningSecrets::new("a".into()).rotated("b".into(), 100, Time(0)).unwrap();
        assert_eq!(live(&once.rotated("b".into(), 100, Time(0)).unwrap(), 0), ["a", "b"]);
    }
}
