//! Whether a folder's database and key file belong together.
//!
//! Both hold one random id, the installation's. Files in format 1 have none, so they are matched by the key
//! ring, whose versions have random names too, and are then given an id.

use std::path::Path;

use crate::KeyFile;
use crate::data::{DATABASE, DataError, KEY_FILE, open_private, sync_parent};
use crate::table::{Survey, set_installation, survey};

enum Verdict {
    Together,
    DatabaseEmpty,
    Mismatched,
}

/// Checks the two files, makes those that a first start needs, and gives both the same id.
/// A refusal changes neither. The caller holds the folder's lock.
pub(crate) fn open(folder: &Path) -> Result<KeyFile, DataError> {
    let (database, key_file) = (folder.join(DATABASE), folder.join(KEY_FILE));
    let exists = |path: &Path| path.try_exists().map_err(DataError::file(path));
    let has_database = exists(&database)?;
    // The key file is made first, so a database without one has lost it.
    let keys = match (exists(&key_file)?, has_database) {
        (true, _) => KeyFile::open(key_file.clone())?,
        (false, false) => KeyFile::create(key_file.clone())?,
        (false, true) => return Err(DataError::KeyFileMissing(key_file)),
    };
    let found = if has_database { survey(&database)? } else { None };
    match judge(&keys, found.as_ref()) {
        Verdict::Together => {
            pair(&keys, &database, found.and_then(|found| found.installation)).map(|()| keys)
        }
        Verdict::DatabaseEmpty if has_database => Err(DataError::DatabaseEmpty { database, key_file }),
        Verdict::DatabaseEmpty => Err(DataError::DatabaseMissing { database, key_file }),
        Verdict::Mismatched => Err(DataError::Mismatched { database, key_file }),
    }
}

/// `database` is `None` if there is none, or it has not been laid out.
fn judge(keys: &KeyFile, database: Option<&Survey>) -> Verdict {
    let (installation, ring) = (keys.installation(), keys.ring_versions());
    let keys_are_used = installation.is_some() || !ring.is_empty();
    let Some(database) = database else {
        return if keys_are_used { Verdict::DatabaseEmpty } else { Verdict::Together };
    };
    let same_id = installation.is_some() && installation == database.installation;
    // This counts even if the ids differ: two copies of a format 1 folder are each given their own.
    let same_ring = database.ring_versions.iter().any(|version| ring.contains(version));
    if same_id || same_ring {
        Verdict::Together
    } else if !database.ring_versions.is_empty() {
        Verdict::Mismatched
    } else if !keys_are_used {
        // Neither file holds a key or a secret yet, as after a crash in the first start.
        Verdict::Together
    } else if !database.has_content {
        Verdict::DatabaseEmpty
    } else if database.installation.is_some() {
        Verdict::Mismatched
    } else {
        // A format 1 database from before its first secret says nothing about its keys, and needs none.
        Verdict::Together
    }
}

/// Gives both files one id, in an order that `judge` accepts if a crash comes between the two writes.
fn pair(keys: &KeyFile, database: &Path, in_database: Option<String>) -> Result<(), DataError> {
    let id = keys.installation().or(in_database.clone());
    let id = id.unwrap_or_else(|| format!("{:032x}", rand::random::<u128>()));
    let mark_keys = || if keys.installation().is_none() { keys.set_installation(&id) } else { Ok(()) };
    // An id makes a key file count as used, so an unused one gets it only once the database is on disk.
    // One with a ring is used already. It goes first, or it would look foreign to a database with an id.
    if !keys.ring_versions().is_empty() {
        mark_keys()?;
    }
    if in_database.as_ref() != Some(&id) {
        drop(open_private(database)?);
        set_installation(database, &id)?;
        sync_parent(database).map_err(DataError::file(database))?;
    }
    mark_keys()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installations(folder: &Path) -> [Option<String>; 2] {
        let in_keys = KeyFile::open(folder.join(KEY_FILE)).unwrap().installation();
        [in_keys, survey(&folder.join(DATABASE)).unwrap().unwrap().installation]
    }

    #[test]
    fn a_first_start_that_stopped_after_any_step_is_finished_by_the_next() {
        let sql = |folder: &Path, sql| {
            rusqlite::Connection::open(folder.join(DATABASE)).unwrap().execute_batch(sql).unwrap();
        };
        let steps: [&dyn Fn(&Path); 5] = [
            &|folder| drop(KeyFile::create(folder.join(KEY_FILE)).unwrap()),
            &|folder| drop(open_private(&folder.join(DATABASE)).unwrap()),
            &|folder| sql(folder, "PRAGMA journal_mode = WAL"),
            &|folder| {
                set_installation(&folder.join(DATABASE), "undone").unwrap();
                sql(folder, "UPDATE installation SET id = NULL");
            },
            &|folder| set_installation(&folder.join(DATABASE), "first").unwrap(),
        ];
        for done in 0..=steps.len() {
            let folder = tempfile::tempdir().unwrap();
            steps[..done].iter().for_each(|step| step(folder.path()));
            open(folder.path()).unwrap();
            let [in_keys, in_database] = installations(folder.path());
            assert!(in_keys.is_some() && in_keys == in_database, "after {done} steps");
        }
    }

    #[test]
    fn a_key_file_of_a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(KEY_FILE), r#"{"format": 3, "secrets": {}}"#).unwrap();
        assert!(matches!(open(folder.path()), Err(DataError::Format { found: 3, known: 2, .. })));
    }
}
