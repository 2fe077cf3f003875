//! Creates and migrates the tables, and warns about database settings that can lose keys.

use deadpool_postgres::{Client, GenericClient};

use super::pool::{PostgresError, Result};
use crate::random::random;

const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];

/// Advisory locks with two numbers, of which the first spells "once".
const MIGRATION_LOCK: &str = "SELECT pg_advisory_xact_lock(1869505381, 1)";
pub const INBOX_LOCK: &str = "1869505381, 2";

pub async fn migrate(client: &mut Client) -> Result<()> {
    if version(client).await? == MIGRATIONS.len() {
        return Ok(());
    }
    let encoding: String = client.query_one("SHOW server_encoding", &[]).await?.try_get(0)?;
    if !["UTF8", "SQL_ASCII"].contains(&encoding.as_str()) {
        return Err(PostgresError::Permanent(format!(
            "its encoding is {encoding}, which cannot hold every alias; use UTF8"
        )));
    }
    let transaction = client.transaction().await?;
    transaction.batch_execute(MIGRATION_LOCK).await?;
    // Tables that were all truncated have lost their version. There has been only one so far.
    let applied = version(&transaction).await?.max(has_tables(&transaction).await?.into());
    for migration in &MIGRATIONS[applied..] {
        transaction.batch_execute(migration).await?;
    }
    let sql = "INSERT INTO oncegate_store (schema_version, caller_secret) VALUES ($1, $2)
               ON CONFLICT (is_the_row) DO UPDATE SET schema_version = excluded.schema_version";
    transaction.execute(sql, &[&(MIGRATIONS.len() as i32), &&random::<32>()[..]]).await?;
    Ok(transaction.commit().await?)
}

async fn has_tables(client: &impl GenericClient) -> Result<bool> {
    // `to_regclass` would not do: its cache can miss a table made while this transaction waited for its lock.
    let sql = "SELECT FROM pg_tables WHERE tablename = 'oncegate_store' AND schemaname = ANY (current_schemas(false))";
    Ok(client.execute(sql, &[]).await? > 0)
}

/// 0 for a database without oncegate's tables, or with nothing in them.
pub async fn version(client: &impl GenericClient) -> Result<usize> {
    if !has_tables(client).await? {
        return Ok(0);
    }
    let Some(row) = client.query_opt("SELECT schema_version FROM oncegate_store", &[]).await? else { return Ok(0) };
    let found: i32 = row.try_get(0)?;
    let known = MIGRATIONS.len();
    usize::try_from(found).ok().filter(|&found| found <= known).ok_or_else(|| {
        PostgresError::Permanent(format!(
            "its schema has version {found}, and this oncegate knows {known}; use a newer oncegate"
        ))
    })
}

pub async fn warn_about_durability(client: &Client) {
    const RISKS: [(&str, &str); 5] = [
        ("current_setting('fsync') = 'off'", "`fsync` is off: a power cut can lose keys, and so allow duplicates"),
        (
            "current_setting('full_page_writes') = 'off'",
            "`full_page_writes` is off: on most file systems a power cut can then damage keys",
        ),
        (
            "EXISTS (SELECT FROM pg_settings WHERE name = 'synchronous_commit' AND reset_val = 'off')",
            "`synchronous_commit` is off: a crash would lose keys, so oncegate turns it on for its own connections",
        ),
        (
            "EXISTS (SELECT FROM pg_class WHERE relname LIKE 'oncegate\\_%' AND relpersistence = 'u')",
            "one of oncegate's tables is unlogged: a crash empties it",
        ),
        (
            "EXISTS (SELECT FROM pg_stat_replication) AND (current_setting('synchronous_standby_names') = ''
                OR current_setting('synchronous_commit') = 'local')",
            "replication is asynchronous: a failover can lose the latest keys, and so allow duplicates",
        ),
    ];
    for (condition, risk) in RISKS {
        // Some hosted databases hide their replicas, so a query that fails is no warning.
        if client.execute(&format!("SELECT WHERE {condition}"), &[]).await.is_ok_and(|rows| rows > 0) {
            tracing::warn!("in PostgreSQL, {risk}");
        }
    }
}
