//! The fixed words of the API, such as a delivery's statuses.

use serde::{Deserialize, Deserializer, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray, VariantNames};

/// Declares enums that are written in snake case, and read in any letter case and with stray spaces.
macro_rules! words {
    ($($(#[$meta:meta])* pub enum $name:ident $variants:tt)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, EnumString, IntoStaticStr, VariantArray, VariantNames)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", ascii_case_insensitive)]
        pub enum $name $variants

        impl $name {
            pub const ALL: &[Self] = <Self as VariantArray>::VARIANTS;

            pub fn name(self) -> &'static str {
                self.into()
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let unknown = |_| serde::de::Error::unknown_variant("", <Self as VariantNames>::VARIANTS);
                String::deserialize(deserializer)?.trim().parse().map_err(unknown)
            }
        }
    )*};
}

words! {
    pub enum Scope { Admin, Publish, Read, Project }

    pub enum Status { Pending, Retrying, Held, Succeeded, Dead, Cancelled }

    pub enum DeadReason {
        /// The last attempt of the retry schedule failed.
        Exhausted,
        /// The receiver answered 410.
        Gone,
        /// The receiver answered 4xx, and the endpoint has `on_client_error: dead_letter`.
        ClientError,
        /// The endpoint's circuit stayed open until the retry schedule's time was up.
        CircuitOpen,
        EndpointDisabled,
        /// The table deleted its event during a stop of over 30 days, so it cannot be replayed.
        Expired,
    }

    pub enum EndpointState { Active, Paused, Disabled }

    pub enum Health { Healthy, Slow, Failing }

    pub enum BodyForm { Envelope, Raw }

    pub enum OnClientError { Retry, DeadLetter }

    /// Why an endpoint got no delivery of an event.
    pub enum SkipReason { NotSubscribed, FilteredOut, Disabled, CreatedLater }

    pub enum Include {
        Dead,
        /// Events that match the endpoint and got no delivery.
        Missed,
        All,
    }

    pub enum JobStatus { Running, Done, Cancelled }
}

/// Where endpoints' signing secrets are written. Both forms are always read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "kebab-case")]
pub enum SecretStorage {
    /// One secret in the vault for each endpoint.
    SecretsManager,
    /// In the table, encrypted under a key ring that is in the vault.
    Sealed,
}
