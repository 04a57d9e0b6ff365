//! Every setting as a flag: `HOOKSPAN_RETRY_SCHEDULE` is also `--retry-schedule`.

use clap::{Arg, ArgMatches, Command};
use hookspan_core::settings::{SETTINGS, Setting, SettingError, Settings};

/// The values stay text here, so that a bad one gets the same message as it would in a function.
pub struct SettingFlags(ArgMatches);

impl SettingFlags {
    pub fn read(&self) -> Result<Settings, SettingError> {
        Settings::read(|name| self.0.get_one(name).cloned())
    }
}

fn flag(setting: &Setting) -> Arg {
    Arg::new(setting.name)
        .long(setting.name.trim_start_matches("HOOKSPAN_").to_lowercase().replace('_', "-"))
        .env(setting.name)
        .hide_env_values(true)
        // A PEM certificate starts with dashes.
        .allow_hyphen_values(true)
        .value_name("VALUE")
        .default_value(setting.default)
        .hide_default_value(setting.default.is_empty())
        .help(setting.help)
        .help_heading("Settings")
}

impl clap::Args for SettingFlags {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for SettingFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::Args;

    use super::*;

    fn read(flags: &[&str]) -> Result<Settings, SettingError> {
        SettingFlags(
            SettingFlags::augment_args(Command::new("serve").no_binary_name(true)).get_matches_from(flags),
        )
        .read()
    }

    #[test]
    fn a_flag_sets_its_setting_and_a_bad_value_is_named() {
        assert_eq!(read(&["--max-endpoints", "7"]).unwrap().max_endpoints, 7);
        assert_eq!(read(&["--delivery-timeout=soon"]).unwrap_err().name, "HOOKSPAN_DELIVERY_TIMEOUT");
    }
}
