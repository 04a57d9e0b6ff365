//! The signature schemes, and what each one signs.

use std::fmt;
use std::str::FromStr;

/// How a delivery is signed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "kebab-case"))]
#[cfg_attr(feature = "utoipa", derive(utoipa::ToSchema), schema(rename_all = "kebab-case"))]
pub enum Scheme {
    /// Standard Webhooks: HMAC-SHA256 of `id.timestamp.body`.
    #[default]
    Standard,
    /// As Stripe signs: HMAC-SHA256 of `timestamp.body`.
    TimestampBody,
    /// HMAC-SHA256 of `timestamp.id.body`.
    TimestampIdBody,
    /// Standard Webhooks with a key pair: Ed25519 over `id.timestamp.body`.
    StandardEd25519,
}

impl Scheme {
    pub const ALL: [Self; 4] =
        [Self::Standard, Self::TimestampBody, Self::TimestampIdBody, Self::StandardEd25519];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::TimestampBody => "timestamp-body",
            Self::TimestampIdBody => "timestamp-id-body",
            Self::StandardEd25519 => "standard-ed25519",
        }
    }

    /// The signature's header, unless the endpoint renames it.
    pub const fn header(self) -> &'static str {
        if self.is_standard() { "webhook-signature" } else { "x-signature" }
    }

    /// Whether the headers are those of Standard Webhooks, and not `t=…,v1=…`.
    pub const fn is_standard(self) -> bool {
        matches!(self, Self::Standard | Self::StandardEd25519)
    }

    /// Whether the signature covers the delivery id.
    pub const fn signs_id(self) -> bool {
        !matches!(self, Self::TimestampBody)
    }

    /// What is signed ahead of the body.
    pub(crate) fn preamble(self, id: &str, timestamp: u64) -> String {
        match self {
            Self::Standard | Self::StandardEd25519 => format!("{id}.{timestamp}."),
            Self::TimestampBody => format!("{timestamp}."),
            Self::TimestampIdBody => format!("{timestamp}.{id}."),
        }
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown scheme; use one of {}", Scheme::ALL.map(Scheme::name).join(", "))]
pub struct UnknownScheme;

impl FromStr for Scheme {
    type Err = UnknownScheme;

    fn from_str(text: &str) -> Result<Self, UnknownScheme> {
        let name = crate::secret::trim(text).replace(['_', ' '], "-");
        Self::ALL.into_iter().find(|scheme| scheme.name().eq_ignore_ascii_case(&name)).ok_or(UnknownScheme)
    }
}

// Not derived, so that JSON is as forgiving as a flag.
#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Scheme {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
