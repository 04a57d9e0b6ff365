//! A consistent copy of a data folder, taken while `serve` runs or not.

use std::path::Path;

use crate::data::{
    DATABASE, DataError, KEY_FILE, create_private_folder, open_private, parent, replace_file, sync_parent,
};
use crate::table::{copy_database, survey};

/// Makes `destination` a data folder that `serve` can start from, and gives the database's size in bytes.
/// It appears whole or not at all.
pub fn backup(data: &Path, destination: &Path) -> Result<u64, DataError> {
    let data = std::path::absolute(data).map_err(DataError::file(data))?;
    let destination = &std::path::absolute(destination).map_err(DataError::file(destination))?;
    if !data.join(DATABASE).try_exists().map_err(DataError::file(&data))? {
        return Err(DataError::NoData(data));
    }
    if destination.exists() && !destination.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(DataError::Occupied(destination.clone()));
    }
    let failed = DataError::file(destination);
    create_private_folder(parent(destination))?;
    let scratch =
        tempfile::TempDir::with_prefix_in(".hookspan-backup-", parent(destination)).map_err(&failed)?;
    let staged = scratch.path().join("data");
    create_private_folder(&staged)?;

    let key_file = data.join(KEY_FILE);
    let read_keys = || std::fs::read(&key_file).map_err(DataError::file(&key_file));
    let database = open_private(&staged.join(DATABASE))?;
    // A rotation of the key ring during the copy could drop a key that the copy needs.
    let keys = loop {
        let before = read_keys()?;
        database.set_len(0).map_err(&failed)?;
        copy_database(&data.join(DATABASE), &staged.join(DATABASE))?;
        if read_keys()? == before {
            break before;
        }
    };
    // A copy of an emptied database would pass for a backup, and `serve` would refuse it.
    if survey(&staged.join(DATABASE))?.is_none() {
        return Err(DataError::NoData(data));
    }
    database.sync_all().map_err(&failed)?;
    replace_file(&staged.join(KEY_FILE), &keys).map_err(&failed)?;
    std::fs::rename(&staged, destination).and_then(|()| sync_parent(destination)).map_err(&failed)?;
    Ok(database.metadata().map_err(&failed)?.len())
}

#[cfg(test)]
mod tests {
    use hookspan_core::ports::{Durability, Table, Vault};
    use secrecy::ExposeSecret;

    use super::*;
    use crate::Data;
    use crate::table::tests::{everything, item, put};

    #[tokio::test(flavor = "multi_thread")]
    async fn a_copy_taken_under_writes_is_one_moment_with_its_keys() {
        let folder = tempfile::tempdir().unwrap();
        let (source, copy) = (folder.path().join("data"), folder.path().join("backups/monday"));
        let data = Data::open(&source).unwrap();
        data.vault.put("key-ring", "v1", &"the key".into()).await.unwrap();
        data.table.write(put(item(0, b"first")), Durability::Ordered).await.unwrap();
        let writing = tokio::spawn(async move {
            for pair in 1..400 {
                let writes = [2 * pair - 1, 2 * pair].map(|number| put(item(number, b"pair")));
                data.table.transact(writes.into()).await.unwrap();
            }
        });
        assert!(backup(&source, &copy).unwrap() > 0);
        writing.abort();

        let restored = Data::open(&copy).unwrap();
        assert_eq!(restored.table.range(&everything()).await.unwrap().items.len() % 2, 1);
        assert_eq!(restored.vault.get("key-ring", None).await.unwrap().unwrap().expose_secret(), "the key");
        assert_eq!(folder.path().join("backups").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn nothing_is_overwritten_and_nothing_is_made_up() {
        let folder = tempfile::tempdir().unwrap();
        let (source, copy) = (folder.path().join("data"), folder.path().join("copy"));
        assert!(matches!(backup(&source, &copy), Err(DataError::NoData(_))));
        assert!(!source.exists() && !copy.exists());
        drop(Data::open(&source).unwrap());
        std::fs::create_dir(&copy).unwrap();
        backup(&source, &copy).unwrap();
        assert!(matches!(backup(&source, &copy), Err(DataError::Occupied(_))));
    }
}
