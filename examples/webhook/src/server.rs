//! The HTTP endpoint that the payment provider calls.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::{fs, io};

use actix_web::error::ErrorServiceUnavailable;
use actix_web::web::{self, Bytes, Data, Path};
use actix_web::{App, HttpResponse, HttpServer};
use sqlx::PgPool;

use crate::orders;

/// What the handlers share.
pub struct State {
    pub pool: PgPool,
    /// The folder that keeps each event as it arrived.
    pub archive: PathBuf,
}

/// Starts to serve on loopback. With port 0, the system picks one.
pub fn start(state: State, port: u16) -> io::Result<SocketAddr> {
    let state = Data::new(state);
    let app = move || App::new().app_data(state.clone()).route("/orders/{id}/paid", web::post().to(order_paid));
    let server = HttpServer::new(app).workers(1).disable_signals().bind((Ipv4Addr::LOCALHOST, port))?;
    let address = server.addrs()[0];
    tokio::spawn(server.run());
    Ok(address)
}

async fn order_paid(state: Data<State>, order: Path<u64>, event: Bytes) -> actix_web::Result<HttpResponse> {
    fs::write(state.archive.join(format!("{order}.json")), event)?;
    orders::mark_paid(&state.pool, &order.to_string()).await.map_err(ErrorServiceUnavailable)?;
    Ok(HttpResponse::NoContent().finish())
}
