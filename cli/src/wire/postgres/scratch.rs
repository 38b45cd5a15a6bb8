//! The database of `prepare`. That command may be what starts the server, so it is made when it is first asked for.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::link::Frame;
use super::proxy::read_startup;
use super::{Database, Proxy, Server};
use crate::wire::address::Address;
use crate::wire::gate::Wire;
use crate::wire::listener::Listener;

#[derive(Default)]
pub struct Scratch(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Made(Box<Database>),
    Removed,
}

impl Scratch {
    /// What its address calls it. The proxy puts the true name in its place.
    pub const NAME: &str = "retrial_prepare";

    /// Starts a proxy that calls `build` for each connection until there is a database.
    pub fn listen<F>(self: Arc<Self>, wire: Wire, build: impl Fn() -> F + Send + 'static) -> io::Result<Listener>
    where
        F: Future<Output = Result<Database, String>> + Send + 'static,
    {
        Listener::start(move |mut client| {
            // As a task of its own it outlasts the listener, and leaves no database half made.
            let (database, wire) = (tokio::spawn(self.clone().database(build())), wire.clone());
            async move {
                match database.await? {
                    Ok(database) => Arc::new(Proxy { wire, database, is_counting_rows: false }).serve(client).await,
                    Err(cause) => {
                        read_startup(&mut client, Self::NAME).await?;
                        // With this code a server says that it is starting, so clients wait and try again.
                        let error = format!("SFATAL\0VFATAL\0C57P03\0M{cause}\0\0");
                        client.write_all(&Frame::new(b'E', error.as_bytes()).0).await
                    }
                }
            }
        })
    }

    async fn database(
        self: Arc<Self>,
        build: impl Future<Output = Result<Database, String>>,
    ) -> Result<Database, String> {
        let mut state = self.0.lock().await;
        let database = match &*state {
            State::Unused => build.await?,
            State::Made(database) => return Ok((**database).clone()),
            State::Removed => return Err("`prepare` has ended".to_owned()),
        };
        *state = State::Made(database.clone().into());
        Ok(database)
    }

    /// Drops the database, if there is one. `upstream` is the wire's.
    pub async fn remove(&self, upstream: Address) -> Result<(), String> {
        match std::mem::replace(&mut *self.0.lock().await, State::Removed) {
            State::Made(database) => Server::connect(upstream).await?.remove_with_roles(&database).await,
            State::Unused | State::Removed => Ok(()),
        }
    }
}
