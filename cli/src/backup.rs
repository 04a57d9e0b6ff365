//! `hookspan backup`: a consistent copy of `serve`'s data.

use std::path::PathBuf;

use indicatif::HumanBytes;

use crate::output::{dim, good, say};
use crate::serve::DataFolder;

const EXAMPLES: &str = "\
Examples:
  hookspan backup backups/monday
  hookspan serve --data backups/monday    Restores it: the copy is a data folder";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    folder: DataFolder,
    /// A new or empty folder for the copy
    destination: PathBuf,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let shown = args.destination.display().to_string();
    let copy = move || hookspan_embedded::backup(&args.folder.data, &args.destination);
    let bytes = tokio::task::spawn_blocking(copy).await??;
    say!(good("backed up "), format!("{} to {shown}", HumanBytes(bytes)));
    say!(dim("The copy holds the key to every signing secret. Keep it as safe as the original."));
    Ok(())
}
