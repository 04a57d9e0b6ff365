//! The database's layout, and how each kind of connection is set up.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use crate::DataError;

/// "Hksp"
const APPLICATION: i32 = 0x486b_7370;
/// Step N takes a database from format N to the next. Format 0 is an empty file.
const STEPS: [&str; 2] = [LAYOUT, INSTALLATION];
const FORMAT: u32 = STEPS.len() as u32;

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

/// Its one row holds the id that the database shares with its key file.
const INSTALLATION: &str = "
    CREATE TABLE installation (id TEXT);
    INSERT INTO installation VALUES (NULL);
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

/// Refuses a database that this release cannot read.
fn format_of(connection: &Connection, path: &Path) -> Result<u32, DataError> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let marks = connection.query_row(marks, [], |row| <(i32, u32, u32)>::try_from(row));
    match marks.map_err(DataError::database(path))? {
        (APPLICATION, format @ 1..=FORMAT, _) => Ok(format),
        (APPLICATION, found, _) => Err(DataError::Format { path: path.into(), found, known: FORMAT }),
        (0, 0, 0) => Ok(0),
        _ => Err(DataError::Foreign(path.into())),
    }
}

/// Lays out an empty database, or brings an older one to this release's format, in one transaction.
pub fn prepare(connection: &Connection, path: &Path) -> Result<(), DataError> {
    let steps = STEPS[format_of(connection, path)? as usize..].concat();
    let mut script = "PRAGMA journal_mode = WAL;".to_owned();
    if !steps.is_empty() {
        script += &format!(
            "BEGIN; {steps} PRAGMA application_id = {APPLICATION}; PRAGMA user_version = {FORMAT}; COMMIT;"
        );
    }
    connection.execute_batch(&script).map_err(DataError::database(path))
}

/// What a database says about which key file it belongs with.
pub struct Survey {
    /// Format 1 has none.
    pub installation: Option<String>,
    /// The versions of the key ring that it names. There are none until a secret is stored.
    pub ring_versions: Vec<String>,
    /// Whether it holds a project or an event type. Other items are written by a start alone.
    pub has_content: bool,
}

/// Reads an existing file without changing it. `None` if it has not been laid out.
pub fn survey(path: &Path) -> Result<Option<Survey>, DataError> {
    // SQLite would delete a write-ahead log that lies beside an empty file.
    if path.metadata().map_err(DataError::file(path))?.len() == 0 {
        return Ok(None);
    }
    let failed = DataError::database(path);
    // A reader could not roll back a journal that a crash left.
    let connection = writer(path).map_err(&failed)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).map_err(&failed)?;
    match format_of(&connection, path)? {
        0 => Ok(None),
        format => read_survey(&connection, format).map(Some).map_err(failed),
    }
}

fn read_survey(connection: &Connection, format: u32) -> rusqlite::Result<Survey> {
    let installation = match format {
        1 => None,
        _ => connection.query_row("SELECT id FROM installation", [], |row| row.get(0)).optional()?.flatten(),
    };
    // An item's key is its partition, the byte 0xff, and its sort key.
    let ring = "SELECT value FROM items, json_each(body, '$.versions') WHERE items.key = ?1";
    let mut ring = connection.prepare(ring)?;
    let ring_versions = ring.query_map([b"ring\xff "], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let any_between = |from: &[u8], to: &[u8]| {
        connection.prepare("SELECT 1 FROM items WHERE key BETWEEN ?1 AND ?2")?.exists([from, to])
    };
    let has_content =
        any_between(b"project#", b"project#\xff")? || any_between(b"types\xff", b"types\xff\xff")?;
    Ok(Survey { installation, ring_versions, has_content })
}

/// Prepares the database and records its installation. Both are on disk when this returns.
pub fn set_installation(path: &Path, id: &str) -> Result<(), DataError> {
    let failed = DataError::database(path);
    let connection = writer(path).map_err(&failed)?;
    connection.pragma_update(None, "synchronous", "FULL").map_err(&failed)?;
    prepare(&connection, path)?;
    connection.execute("UPDATE installation SET id = ?1", [id]).map(drop).map_err(failed)
}

/// Copies one moment of a database into an empty file, without holding up its writer.
pub fn copy_database(source: &Path, copy: &Path) -> Result<(), DataError> {
    let connection = reader(source).map_err(DataError::database(source))?;
    let name = copy.as_os_str().as_encoded_bytes();
    connection.execute("VACUUM INTO CAST(?1 AS TEXT)", [name]).map(drop).map_err(DataError::database(copy))
}
