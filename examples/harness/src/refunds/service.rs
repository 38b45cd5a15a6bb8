//! The payment provider: an HTTP server on loopback, with its books in SQLite. It knows nothing of retrial.

use std::fs::OpenOptions;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::database::Database;

const SCHEMA: &str = "
    CREATE TABLE payments (id TEXT PRIMARY KEY, cents INTEGER NOT NULL);
    CREATE TABLE refunds (id INTEGER PRIMARY KEY, payment TEXT NOT NULL, cents INTEGER NOT NULL, key TEXT UNIQUE);
    INSERT INTO payments VALUES ('payment-123', 6000);
";

#[derive(Serialize, Deserialize)]
pub struct Payment {
    pub cents: u32,
    pub refunded_cents: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Refund {
    pub id: u32,
    pub cents: u32,
}

pub struct PaymentService {
    address: SocketAddr,
    books: Arc<Database>,
}

impl PaymentService {
    pub async fn start() -> anyhow::Result<Self> {
        let books = Arc::new(Database::with_schema(SCHEMA)?);
        let routes = Router::new()
            .route("/payments/{id}", get(show_payment))
            .route("/payments/{id}/refunds", post(create_refund))
            .with_state(Arc::clone(&books));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, books })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// If `REFUNDS_EXPORT` names a file, appends the amounts refunded to it, as one line of JSON.
    /// That shows what a scenario did without taking retrial's word for it.
    pub fn export_refunds(&self) -> anyhow::Result<()> {
        let Some(path) = std::env::var_os("REFUNDS_EXPORT") else { return Ok(()) };
        let amounts: String =
            self.books.connection().query_row("SELECT json_group_array(cents) FROM refunds", [], |row| row.get(0))?;
        // One write, so that parallel scenarios cannot mix their lines.
        Ok(OpenOptions::new().create(true).append(true).open(path)?.write_all(format!("{amounts}\n").as_bytes())?)
    }
}

type Reply<T> = Result<Json<T>, StatusCode>;

fn reply<T>(row: rusqlite::Result<T>) -> Reply<T> {
    row.map(Json).map_err(|error| match error {
        rusqlite::Error::QueryReturnedNoRows => StatusCode::NOT_FOUND,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    })
}

async fn show_payment(State(books): State<Arc<Database>>, Path(id): Path<String>) -> Reply<Payment> {
    let sql = "SELECT cents, (SELECT coalesce(sum(cents), 0) FROM refunds WHERE payment = ?1)
               FROM payments WHERE id = ?1";
    reply(
        books.connection().query_row(sql, [id], |row| Ok(Payment { cents: row.get(0)?, refunded_cents: row.get(1)? })),
    )
}

/// A request with a key that was seen before changes nothing, and gets the first request's refund.
async fn create_refund(
    State(books): State<Arc<Database>>,
    Path(id): Path<String>,
    headers: HeaderMap,
    Json(cents): Json<u32>,
) -> Reply<Refund> {
    let key = headers.get("Idempotency-Key").map(|key| key.to_str()).transpose().or(Err(StatusCode::BAD_REQUEST))?;
    let sql = "INSERT INTO refunds (payment, cents, key) SELECT id, ?2, ?3 FROM payments WHERE id = ?1
               ON CONFLICT (key) DO UPDATE SET key = key
               RETURNING id, cents";
    reply(books.connection().query_row(sql, (id, cents, key), |row| Ok(Refund { id: row.get(0)?, cents: row.get(1)? })))
}
