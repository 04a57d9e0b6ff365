//! Sends signed webhooks: the server and its command line.

mod backup;
mod connection;
mod demo;
mod doctor;
mod exit;
mod input;
mod interrupt;
mod json;
mod listen;
mod manage;
mod output;
mod publish;
mod serve;
mod signing;
mod tail;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const FIRST_STEPS: &str = "\
First steps:
  hookspan demo          Watch the whole story
  hookspan serve --dev   Run your own; it prints the next two commands

The client commands use the API at HOOKSPAN_URL, with HOOKSPAN_API_KEY.
`hookspan COMMAND --help` has examples.";

const COMPLETIONS: &str = "\
Examples:
  hookspan completions bash > ~/.local/share/bash-completion/completions/hookspan
  hookspan completions zsh > \"${fpath[1]}/_hookspan\"
  hookspan completions fish > ~/.config/fish/completions/hookspan.fish";

/// Sends signed webhooks
#[derive(Parser)]
#[command(name = "hookspan", version, max_term_width = 120)]
#[command(after_help = format!("{FIRST_STEPS}\n\n{}", exit::HELP))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the whole story play out on this machine, with the real engine
    Demo,
    /// Run the whole service on this machine, on SQLite
    Serve(serve::Args),
    /// Copy serve's data, even while it runs
    Backup(backup::Args),
    /// Publish one event, or many from JSON Lines
    Publish(publish::Args),
    /// Follow a project's deliveries as they happen
    Tail(tail::Args),
    /// Manage projects, one for each of your customers
    #[command(alias = "projects")]
    Project(manage::project::Args),
    /// Manage endpoints: their secrets, tests, pauses and replays
    #[command(alias = "endpoints")]
    Endpoint(manage::endpoint::Args),
    /// Manage the catalogue of event types
    #[command(alias = "event-types")]
    EventType(manage::event_type::Args),
    /// Find, read and erase events
    #[command(alias = "events")]
    Event(manage::event::Args),
    /// Read and replay deliveries
    #[command(alias = "deliveries")]
    Delivery(manage::delivery::Args),
    /// Manage API keys
    #[command(alias = "keys")]
    Key(manage::key::Args),
    /// Make a link to a project's portal, for your customer
    Portal(manage::portal::Args),
    /// Check a deployment with a canary, and say what is wrong
    Doctor(doctor::Args),
    /// Receive deliveries here: verify, print, and forward or fail on purpose
    Listen(listen::Args),
    /// Print the headers that sign a body
    Sign(signing::sign::Args),
    /// Check a request's signature, and explain a mismatch
    Verify(signing::verify::Args),
    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS)]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo => demo::run().await,
        Command::Serve(args) => serve::run(args).await,
        Command::Backup(args) => backup::run(args).await,
        Command::Publish(args) => publish::run(args).await,
        Command::Tail(args) => tail::run(args).await,
        Command::Project(args) => manage::project::run(args).await,
        Command::Endpoint(args) => manage::endpoint::run(args).await,
        Command::EventType(args) => manage::event_type::run(args).await,
        Command::Event(args) => manage::event::run(args).await,
        Command::Delivery(args) => manage::delivery::run(args).await,
        Command::Key(args) => manage::key::run(args).await,
        Command::Portal(args) => manage::portal::run(args).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Listen(args) => listen::run(args).await,
        Command::Sign(args) => signing::sign::run(args),
        Command::Verify(args) => signing::verify::run(args),
        Command::Completions { shell } => {
            // Through a buffer, because the generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "hookspan", &mut script);
            output::verbatim(&script);
            Ok(())
        }
    }
}

/// A name that no other run picks, and that says who made it.
fn random_name(maker: &str) -> String {
    format!("{maker}-{:016x}", rand::random::<u64>())
}

/// Under load, the system's allocator takes a sixth of `serve`'s time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    // In milliseconds. By default, freed memory is kept for a second, which under load is a fifth of it all.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10);
    exit::report(run(Cli::parse().command).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_of_every_command_agree_with_each_other() {
        Cli::command().debug_assert();
    }
}
