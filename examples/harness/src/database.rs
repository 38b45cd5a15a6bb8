//! An embedded SQLite database that workers share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rusqlite::Connection;

pub struct Database(Mutex<Connection>);

impl Database {
    /// A new database in memory, so that every scenario has its own.
    pub fn with_schema(schema: &str) -> rusqlite::Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(schema)?;
        Ok(Self(Mutex::new(connection)))
    }

    pub fn connection(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
