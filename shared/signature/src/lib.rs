//! Signs and verifies Hookspan webhooks.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Standard,
}

impl std::str::FromStr for Scheme {
    type Err = String;
    fn from_str(_: &str) -> Result<Self, String> {
        Ok(Self::Standard)
    }
}
