//! Sends signed webhooks: the server and its command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Sends signed webhooks.
#[derive(Parser)]
#[command(name = "hookspan", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the shell's completion script
    Completions { shell: clap_complete::Shell },
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Completions { shell } => {
            let mut command = <Cli as clap::CommandFactory>::command();
            clap_complete::generate(shell, &mut command, "hookspan", &mut std::io::stdout());
            Ok(())
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Cli::parse().command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
