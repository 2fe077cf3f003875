//! What a connection pooler such as PgBouncer changes: how errors arrive, and whether a session is the gate's own.

use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::{
    Client, SimpleQueryMessage,
    error::{DbError, SqlState},
};

use super::{
    PostgresUrl,
    pool::{PostgresError, Result},
};
use crate::random::random_uuid;

const NEEDS_SESSIONS: &str = "it is behind a pooler that does transaction pooling or statement pooling, which loses the \
                              gate's prepared statements. Set `pool_mode = session` for this database, or connect directly";

/// PgBouncer reports every error as a protocol violation, even one that it passes on from the server. So only the
/// text tells a mistake from an outage.
const MISTAKES: [&str; 10] = [
    "authentication failed",
    "no such database",
    "no such user",
    "does not exist",
    "login rejected",
    "no pg_hba.conf entry",
    "is not permitted to log in",
    "permission denied for database",
    "SSL required",
    "unsupported startup parameter",
];

const PATIENCE: Duration = Duration::from_secs(2);

/// The cause, if a pooler is behind `error` and a retry cannot fix it.
pub fn mistake(error: &DbError) -> Option<&str> {
    let message = error.message();
    match *error.code() {
        SqlState::DUPLICATE_PSTATEMENT | SqlState::UNDEFINED_PSTATEMENT => Some(NEEDS_SESSIONS),
        SqlState::PROTOCOL_VIOLATION if message.contains("statement pooling") => Some(NEEDS_SESSIONS),
        SqlState::PROTOCOL_VIOLATION => MISTAKES.iter().any(|text| message.contains(text)).then_some(message),
        _ => None,
    }
}

/// Fails if `client` does not keep its prepared statements.
///
/// On a quiet pooler each transaction gets the same server connection, and all seems well until the load comes. So a
/// second client holds a transaction open, which takes that connection away if it can be taken.
pub async fn check_session(client: &Client, address: &PostgresUrl) -> Result<()> {
    let refusal = || PostgresError::Permanent(NEEDS_SESSIONS.into());
    // Every gate gives its statements the same names, so a tag shows if an earlier gate's statement ran instead.
    let tag = random_uuid();
    let sql = format!("SELECT '{tag}' || pg_backend_pid()");
    let statement = client.prepare(&sql).await?;
    let current_backend = async || {
        let backend: String = client.query_one(&statement, &[]).await?.try_get(0)?;
        if backend.starts_with(&tag) { Ok(backend) } else { Err(refusal()) }
    };

    let first_backend = current_backend().await?;
    let Some((rival, rival_backend)) = timeout(PATIENCE, begin_rival(address, &sql)).await.unwrap_or(Ok(None))? else {
        tracing::info!("PostgreSQL had no second connection to spare, so the gate did not test for a pooler");
        return Ok(());
    };
    let mut has_changed_backend = match timeout(PATIENCE, current_backend()).await {
        Ok(during) => during? != first_backend,
        // The pooler has only the one server connection.
        Err(_) if rival_backend == first_backend => return Err(refusal()),
        Err(_) => false,
    };
    rival.batch_execute("ROLLBACK").await?;
    // The rival may have held another server connection. A pooler hands that out next, or second in round-robin order.
    for _ in 0..2 {
        has_changed_backend |= current_backend().await? != first_backend;
    }
    if has_changed_backend {
        tracing::warn!(
            "PostgreSQL is behind a pooler that does transaction pooling, so the gate's session settings may not \
             apply; set them for its role, or use `pool_mode = session`"
        );
    }
    Ok(())
}

/// Returns a second client in an open transaction, and what `sql` gave it. Returns `None` if it cannot connect.
async fn begin_rival(address: &PostgresUrl, sql: &str) -> Result<Option<(Client, String)>> {
    let Ok((rival, connection)) = address.config.connect(address.tls.clone()).await else { return Ok(None) };
    tokio::spawn(connection);
    rival.batch_execute("BEGIN").await?;
    let backend = rival.simple_query(sql).await?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    });
    Ok(backend.map(|backend| (rival, backend)))
}
