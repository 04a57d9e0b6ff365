//! The data folder: what is in it, and the lock that gives it to one process.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;

use crate::{KeyFile, SqliteTable, pairing};

pub(crate) const DATABASE: &str = "hookspan.db";
pub(crate) const KEY_FILE: &str = "keys.json";
const LOCK: &str = "lock";

#[derive(Debug, thiserror::Error)]
pub enum DataError {
    #[error("another hookspan serve is already using {0}; stop it, or give this one other --data")]
    InUse(PathBuf),
    #[error("{0} is missing, and signing secrets cannot be read without it; restore it from a backup")]
    KeyFileMissing(PathBuf),
    #[error(
        "{database} is missing, but {key_file} has been used with a database; \
         restore the database from a backup, or give a new folder as --data to start with no data"
    )]
    DatabaseMissing { database: PathBuf, key_file: PathBuf },
    #[error(
        "{database} is empty, but {key_file} has been used with another database; \
         restore the database from a backup, or give a new folder as --data to start with no data"
    )]
    DatabaseEmpty { database: PathBuf, key_file: PathBuf },
    #[error(
        "{key_file} does not belong with {database}: it is from another installation, or too old; \
         put back this database's own key file, or restore both files from one backup"
    )]
    Mismatched { database: PathBuf, key_file: PathBuf },
    #[error("{0} is not a Hookspan key file; restore it from a backup")]
    KeyFileDamaged(PathBuf),
    #[error(
        "{path} has format {found}, and this release reads up to format {known}; use the release that wrote it"
    )]
    Format { path: PathBuf, found: u32, known: u32 },
    #[error("{0} is not a Hookspan database")]
    Foreign(PathBuf),
    #[error("{0} holds no Hookspan data; name the folder that serve uses with --data")]
    NoData(PathBuf),
    #[error("{0} already exists; give a new or empty folder")]
    Occupied(PathBuf),
    #[error("cannot use {0}: {1}")]
    File(PathBuf, io::Error),
    #[error("cannot use {0}: {1}")]
    Database(PathBuf, rusqlite::Error),
}

impl DataError {
    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        |error| Self::File(path.into(), error)
    }

    pub(crate) fn database(path: &Path) -> impl Fn(rusqlite::Error) -> Self {
        |error| Self::Database(path.into(), error)
    }
}

/// An open data folder. It stays locked until the table is closed or dropped.
pub struct Data {
    pub table: Arc<SqliteTable>,
    pub vault: Arc<KeyFile>,
}

impl Data {
    /// Makes the folder and its files if need be, for their owner's eyes alone.
    /// Refuses a database and a key file that do not belong together.
    pub fn open(folder: &Path) -> Result<Self, DataError> {
        // SQLite would take a relative path that starts with `file:` for a URI.
        let folder = &std::path::absolute(folder).map_err(DataError::file(folder))?;
        create_private_folder(folder)?;
        let lock = open_private(&folder.join(LOCK))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => DataError::InUse(folder.clone()),
            TryLockError::Error(error) => DataError::File(folder.join(LOCK), error),
        })?;
        let vault = pairing::open(folder)?;
        let table = SqliteTable::open(folder.join(DATABASE), lock)?;
        sync_parent(folder).map_err(DataError::file(folder))?;
        Ok(Self { table: Arc::new(table), vault: Arc::new(vault) })
    }
}

pub(crate) fn create_private_folder(folder: &Path) -> Result<(), DataError> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(DataError::file(folder))
}

pub(crate) fn open_private(path: &Path) -> Result<File, DataError> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).mode(0o600).open(path).map_err(DataError::file(path))
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A new name survives a power cut only once its folder is synced.
pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// After a crash the file holds its old bytes or its new ones. Its mode is 0600.
pub(crate) fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(parent(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_parent(path)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn refusal(folder: &Path) -> String {
        Data::open(folder).err().unwrap().to_string()
    }

    #[tokio::test]
    async fn a_folder_has_one_user_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let first = Data::open(folder.path()).unwrap();
        assert!(refusal(folder.path()).starts_with("another hookspan serve is already using"));
        first.table.close().await;
        Data::open(folder.path()).unwrap();
    }

    #[test]
    fn only_the_owner_can_read_anything() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("new/data");
        let _data = Data::open(&folder).unwrap();
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(&folder), 0o700);
        let files: Vec<_> = folder.read_dir().unwrap().map(|entry| mode(&entry.unwrap().path())).collect();
        assert_eq!(files, [0o600; 5]);
    }

    #[test]
    fn a_lost_or_damaged_key_file_stops_the_start() {
        let folder = tempfile::tempdir().unwrap();
        drop(Data::open(folder.path()).unwrap());
        std::fs::write(folder.path().join(KEY_FILE), "{\"format\": \"hunter2\"}").unwrap();
        let damaged = refusal(folder.path());
        assert!(damaged.contains("keys.json is not a Hookspan key file") && !damaged.contains("hunter2"));
        std::fs::remove_file(folder.path().join(KEY_FILE)).unwrap();
        assert!(refusal(folder.path()).contains("keys.json is missing"));
    }

    #[test]
    fn a_newer_or_foreign_database_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        drop(Data::open(folder.path()).unwrap());
        let alter = |sql| rusqlite::Connection::open(folder.path().join(DATABASE))?.execute_batch(sql);
        alter("PRAGMA user_version = 3").unwrap();
        assert!(refusal(folder.path()).contains("has format 3, and this release reads up to format 2"));
        alter("PRAGMA application_id = 0").unwrap();
        assert!(refusal(folder.path()).ends_with("is not a Hookspan database"));
    }
}
