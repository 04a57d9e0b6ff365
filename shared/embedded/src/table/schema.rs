//! The database's layout, and how each kind of connection is set up.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use crate::DataError;

/// "Hksp"
const APPLICATION: i32 = 0x486b_7370;
const FORMAT: u32 = 1;

/// Rows are appended by rowid and found through an index. In a table ordered by key, any row over a quarter
/// of a page would spill into a page of its own. `blob` is last, so that a range never reads past it.
const LAYOUT: &str = "
    CREATE TABLE items (
        id INTEGER PRIMARY KEY,
        key BLOB,
        format INTEGER,
        revision INTEGER,
        expires INTEGER,
        due BLOB,
        project BLOB,
        endpoint BLOB,
        body TEXT,
        blob BLOB
    );
    CREATE UNIQUE INDEX by_key ON items (key);
    CREATE INDEX by_expiry ON items (expires) WHERE expires IS NOT NULL;
    CREATE INDEX by_due ON items (due) WHERE due IS NOT NULL;
    CREATE INDEX by_project ON items (project) WHERE project IS NOT NULL;
    CREATE INDEX by_endpoint ON items (endpoint) WHERE endpoint IS NOT NULL;
    CREATE TABLE forced_syncs (count INTEGER);
    INSERT INTO forced_syncs VALUES (0);
";

/// `secure_delete` zeroes what is deleted. On macOS only `fullfsync` reaches the disk.
const WRITING: &str = "
    PRAGMA secure_delete = ON;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -4096;
    PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 134217728;
";

fn connect(path: &Path, access: OpenFlags, pragmas: &str) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.execute_batch(pragmas)?;
    Ok(connection)
}

/// Every commit empties a reader's cache, so a large one would be wasted.
pub fn reader(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, "PRAGMA cache_size = -256")
}

pub fn writer(path: &Path) -> rusqlite::Result<Connection> {
    connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, WRITING)
}

/// Lays out an empty database, and refuses one that this release cannot read.
pub fn prepare(connection: &Connection, path: &Path) -> Result<(), DataError> {
    let failed = DataError::database(path);
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let marks = connection.query_row(marks, [], |row| <(i32, u32, u32)>::try_from(row)).map_err(&failed)?;
    let layout = match marks {
        (APPLICATION, FORMAT, _) => String::new(),
        (APPLICATION, found, _) => return Err(DataError::Format { path: path.into(), found, known: FORMAT }),
        (0, 0, 0) => format!(
            "BEGIN; {LAYOUT} PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT;"
        ),
        _ => return Err(DataError::Foreign(path.into())),
    };
    connection.execute_batch(&format!("PRAGMA journal_mode = WAL; {layout}")).map_err(failed)
}

/// Copies one moment of a database into an empty file, without holding up its writer.
pub fn copy_database(source: &Path, copy: &Path) -> Result<(), DataError> {
    let connection = reader(source).map_err(DataError::database(source))?;
    let name = copy.as_os_str().as_encoded_bytes();
    connection.execute("VACUUM INTO CAST(?1 AS TEXT)", [name]).map(drop).map_err(DataError::database(copy))
}
