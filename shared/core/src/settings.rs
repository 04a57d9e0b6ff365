//! The settings, which are the same for `serve` and the functions.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use secrecy::SecretString;
use url::Url;

use hookspan_model::time::{DAY, MINUTE, SECOND};
use hookspan_model::words::SecretStorage;
use hookspan_model::{Scheme, limits};

pub struct Setting {
    pub name: &'static str,
    /// Empty if there is none.
    pub default: &'static str,
    pub help: &'static str,
}

macro_rules! settings {
    ($($name:ident = $default:literal, $help:literal;)*) => {
        $(const $name: Setting =
            Setting { name: concat!("HOOKSPAN_", stringify!($name)), default: $default, help: $help };)*
        pub const SETTINGS: &[Setting] = &[$($name),*];
    };
}

settings! {
    API_KEY = "", "The admin key, at least 16 characters. One is generated if this is not set";
    RETRY_SCHEDULE = "5s,1m,5m,30m,2h,5h,10h,14h,20h,24h", "The waits between attempts, each jittered by 20%";
    DEFAULT_SCHEME = "standard", "The signature scheme of a new endpoint that names none";
    DELIVERY_TIMEOUT = "15s", "For a whole attempt, from DNS to the last byte; at most 30s";
    ALLOW_NETWORKS = "", "CIDRs that endpoints may be in although they are not public; plain http is allowed to these alone";
    MAX_ENDPOINTS = "50", "Endpoints a project may hold, unless its max_endpoints says otherwise";
    RETENTION = "30d", "How long events, payloads and attempts are kept";
    DISABLE_AFTER = "5d", "An endpoint that fails for this long with no success is disabled";
    REPAIR_AFTER = "4m", "How long a delivery may be overdue before the sweep queues it again; at most 6m";
    EXTRA_ROOTS = "", "PEM certificates to trust beside the public roots, for receivers with a private CA";
    PUBLIC_URL = "", "The address that portal links start with, if it is not the one that requests come to";
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub api_key: Option<SecretString>,
    pub retry_schedule: Vec<Duration>,
    pub default_scheme: Scheme,
    pub delivery_timeout: Duration,
    pub allow_networks: Vec<IpNet>,
    pub max_endpoints: u32,
    pub retention: Duration,
    pub disable_after: Duration,
    pub repair_after: Duration,
    pub extra_roots: Option<String>,
    pub public_url: Option<Url>,
    /// Only the functions have a choice, so they set it themselves.
    pub secret_storage: SecretStorage,
}

#[derive(Debug, thiserror::Error)]
#[error("{name}: {problem}")]
pub struct SettingError {
    pub name: &'static str,
    pub problem: String,
}

impl Settings {
    pub fn from_env() -> Result<Self, SettingError> {
        Self::read(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
    }

    /// A blank value counts as not set, because a template cannot leave a variable out.
    pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Self, SettingError> {
        let source = Source(&lookup);
        Ok(Self {
            api_key: source.optional(&API_KEY, api_key)?,
            retry_schedule: source.parse(&RETRY_SCHEDULE, schedule)?,
            default_scheme: source
                .parse(&DEFAULT_SCHEME, |text| text.parse().map_err(|error| format!("{error}")))?,
            delivery_timeout: source.parse(&DELIVERY_TIMEOUT, |text| duration(text, 30 * SECOND))?,
            allow_networks: source.parse(&ALLOW_NETWORKS, |text| list(text).map(network).collect())?,
            max_endpoints: source.parse(&MAX_ENDPOINTS, max_endpoints)?,
            retention: source.parse(&RETENTION, |text| duration(text, 3650 * DAY))?,
            disable_after: source.parse(&DISABLE_AFTER, |text| duration(text, 3650 * DAY))?,
            repair_after: source.parse(&REPAIR_AFTER, |text| duration(text, 6 * MINUTE))?,
            extra_roots: source.optional(&EXTRA_ROOTS, |text| Ok(text.to_owned()))?,
            public_url: source.optional(&PUBLIC_URL, public_url)?,
            secret_storage: SecretStorage::Sealed,
        })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(|_| None).expect("the defaults are valid")
    }
}

struct Source<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Source<'_> {
    fn parse<T>(
        &self,
        setting: &Setting,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, SettingError> {
        let value = self.0(setting.name);
        let text = value.as_deref().map(str::trim).filter(|text| !text.is_empty()).unwrap_or(setting.default);
        parse(text).map_err(|problem| SettingError { name: setting.name, problem })
    }

    fn optional<T>(
        &self,
        setting: &Setting,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, SettingError> {
        self.parse(setting, |text| (!text.is_empty()).then(|| parse(text)).transpose())
    }
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty())
}

fn api_key(text: &str) -> Result<SecretString, String> {
    if text.len() < 16 || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err("use at least 16 printable ASCII characters, without spaces".into());
    }
    Ok(text.into())
}

fn duration(text: &str, most: Duration) -> Result<Duration, String> {
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if duration.as_millis() > 0 && duration <= most => Ok(duration),
        Ok(_) => Err(format!("{text:?} must be above 0 and at most {}", humantime::format_duration(most))),
        Err(_) => Err(format!("{text:?} is not a duration; write it like 500ms, 15s, 5m, 2h or 30d")),
    }
}

fn schedule(text: &str) -> Result<Vec<Duration>, String> {
    let waits: Vec<_> = list(text).map(|wait| duration(wait, 30 * DAY)).collect::<Result<_, _>>()?;
    if !(1..=limits::RETRIES).contains(&waits.len()) {
        return Err(format!("give 1 to {} waits, such as 5s,1m,5m", limits::RETRIES));
    }
    Ok(waits)
}

fn network(text: &str) -> Result<IpNet, String> {
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| format!("{text:?} is not a network; write it like 10.0.0.0/8 or fd00::/8"))
}

fn max_endpoints(text: &str) -> Result<u32, String> {
    let count = text.parse().ok().filter(|count| (1..=limits::ENDPOINTS).contains(count));
    count.ok_or_else(|| format!("{text:?} must be a whole number from 1 to {}", limits::ENDPOINTS))
}

fn public_url(text: &str) -> Result<Url, String> {
    let url =
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/");
    url.ok_or_else(|| format!("{text:?} must be an address with no path, such as https://hooks.example.com"))
}
