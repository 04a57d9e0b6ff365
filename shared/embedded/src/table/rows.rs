//! The table's operations, in SQL.

use hookspan_core::ports::{
    Expect, Index, IndexEntry, IndexKey, Item, ItemKey, Operation, Order, Range, Slice, Write, Written,
};
use hookspan_model::time::Time;
use rusqlite::{CachedStatement, Connection, OptionalExtension, Result, Row, params};

/// Parts a partition from its sort key. UTF-8 never holds this byte.
const SEPARATOR: u8 = 0xff;
const SLICE_BYTES: usize = 1 << 20;

fn join(partition: &str, sort: &str) -> Vec<u8> {
    [partition.as_bytes(), &[SEPARATOR], sort.as_bytes()].concat()
}

fn stored(key: &ItemKey) -> Vec<u8> {
    join(&key.partition, &key.sort)
}

fn key_in(row: &Row, column: usize) -> Result<ItemKey> {
    let mut parts = row.get_ref(column)?.as_blob()?.splitn(2, |byte| *byte == SEPARATOR);
    let mut next = || str::from_utf8(parts.next().unwrap_or_default());
    Ok(ItemKey::new(next()?, next()?))
}

fn item_in(row: &Row) -> Result<Item> {
    Ok(Item {
        key: key_in(row, 0)?,
        format: row.get(1)?,
        revision: row.get::<_, i64>(2)?.cast_unsigned(),
        expires: row.get::<_, Option<i64>>(3)?.map(|time| Time(time.cast_unsigned())),
        body: row.get(4)?,
        blob: row.get::<_, Option<Vec<u8>>>(5)?.map(Into::into),
    })
}

pub fn get(connection: &Connection, key: &ItemKey) -> Result<Option<Item>> {
    let sql = "SELECT key, format, revision, expires, body, blob FROM items WHERE key = ?1";
    connection.prepare_cached(sql)?.query_row([stored(key)], item_in).optional()
}

pub fn range(connection: &Connection, range: &Range) -> Result<Slice<Item>> {
    let columns = "key, format, revision, expires, body, NULL";
    slice(connection, columns, "key", range, item_in, |item| item.body.len())
}

pub fn index_range(connection: &Connection, index: Index, range: &Range) -> Result<Slice<IndexEntry>> {
    let column = match index {
        Index::Due => "due",
        Index::Project => "project",
        Index::Endpoint => "endpoint",
    };
    let entry = |row: &Row| Ok(IndexEntry { sort: key_in(row, 0)?.sort, key: key_in(row, 1)? });
    slice(connection, &format!("{column}, key"), column, range, entry, |entry| entry.sort.len())
}

fn slice<T>(
    connection: &Connection,
    columns: &str,
    by: &str,
    range: &Range,
    read: impl Fn(&Row) -> Result<T>,
    size: impl Fn(&T) -> usize,
) -> Result<Slice<T>> {
    let order = match range.order {
        Order::Ascending => "ASC",
        Order::Descending => "DESC",
    };
    let sql = format!("SELECT {columns} FROM items WHERE {by} BETWEEN ?1 AND ?2 ORDER BY {by} {order}");
    let mut statement = connection.prepare_cached(&sql)?;
    let mut rows =
        statement.query([join(&range.partition, &range.low), join(&range.partition, &range.high)])?;
    let (mut items, mut bytes) = (Vec::new(), 0);
    while let Some(row) = rows.next()? {
        if items.len() >= range.limit || bytes >= SLICE_BYTES {
            return Ok(Slice { items, more: true });
        }
        let item = read(row)?;
        bytes += size(&item);
        items.push(item);
    }
    Ok(Slice { items, more: false })
}

/// The writer's statements, prepared once.
pub struct Changes<'a> {
    connection: &'a Connection,
    insert: CachedStatement<'a>,
    update: CachedStatement<'a>,
    /// Whether something has been deleted or replaced.
    pub erased: bool,
}

impl<'a> Changes<'a> {
    pub fn new(connection: &'a Connection) -> Result<Self> {
        let insert = connection.prepare_cached(
            "INSERT OR IGNORE INTO items (key, format, revision, expires, due, project, endpoint, body, blob)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
        )?;
        let update = connection.prepare_cached(
            "UPDATE items SET (format, revision, expires, due, project, endpoint, body, blob)
             = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) WHERE key = ?1",
        )?;
        Ok(Self { connection, insert, update, erased: false })
    }

    pub fn write(&mut self, write: &Write) -> Result<Written> {
        // Most writes are of new items, which need no read first.
        if let (Operation::Put(item, index_keys), Expect::Absent | Expect::Anything) =
            (&write.operation, write.expect)
            && put(&mut self.insert, item, index_keys)?
        {
            return Ok(Written::Done);
        }
        Ok(if self.transact(std::slice::from_ref(write))? {
            Written::Done
        } else {
            Written::Conflict(get(self.connection, write.key())?)
        })
    }

    pub fn transact(&mut self, writes: &[Write]) -> Result<bool> {
        for write in writes {
            if !self.expectation_holds(write)? {
                return Ok(false);
            }
        }
        for write in writes {
            match &write.operation {
                Operation::Put(item, index_keys) => {
                    let replaces = matches!(write.expect, Expect::Revision(_));
                    if replaces || !put(&mut self.insert, item, index_keys)? {
                        self.erased |= put(&mut self.update, item, index_keys)?;
                    }
                }
                Operation::Delete(key) => {
                    let mut delete = self.connection.prepare_cached("DELETE FROM items WHERE key = ?1")?;
                    self.erased |= delete.execute([stored(key)])? > 0;
                }
            }
        }
        Ok(true)
    }

    /// Deletes up to `limit` items that expired before a time, and says how many.
    pub fn purge(&mut self, before: Time, limit: u32) -> Result<usize> {
        let sql = "DELETE FROM items WHERE id IN (SELECT id FROM items WHERE expires < ?1 LIMIT ?2)";
        let purged = self.connection.prepare_cached(sql)?.execute((before.0.cast_signed(), limit))?;
        self.erased |= purged > 0;
        Ok(purged)
    }

    fn expectation_holds(&self, write: &Write) -> Result<bool> {
        let expected = match write.expect {
            Expect::Anything => return Ok(true),
            Expect::Absent => None,
            Expect::Revision(revision) => Some(revision),
        };
        let mut select = self.connection.prepare_cached("SELECT revision FROM items WHERE key = ?1")?;
        let found =
            select.query_row([stored(write.key())], |row| row.get(0).map(i64::cast_unsigned)).optional()?;
        Ok(found == expected
            || matches!(&write.operation, Operation::Put(item, _) if found == Some(item.revision)))
    }
}

/// Runs the insert or the update, and says whether it took effect.
fn put(statement: &mut CachedStatement, item: &Item, index_keys: &[IndexKey]) -> Result<bool> {
    let place =
        |index| index_keys.iter().find(|index_key| index_key.index == index).map(|found| stored(&found.key));
    let changed = statement.execute(params![
        stored(&item.key),
        item.format,
        item.revision.cast_signed(),
        item.expires.map(|time| time.0.cast_signed()),
        place(Index::Due),
        place(Index::Project),
        place(Index::Endpoint),
        item.body,
        item.blob.as_deref(),
    ])?;
    Ok(changed > 0)
}
