//! The database of `prepare`. That command may be what starts the server, so it is made when it is first asked for.
//!
//! `prepare` often runs the scripts that a schema would, so it stands behind a [`Guard`] too.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::guard::{self, Guard};
use super::link::Frame;
use super::proxy::read_startup;
use super::{Database, Server};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::listener::Listener;

#[derive(Default)]
pub struct Scratch(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Unused,
    Made(Arc<Guard>),
    Removed,
}

impl Scratch {
    /// What its address calls it. The proxy puts the true name in its place.
    pub const NAME: &str = "retrial_prepare";

    /// Starts a proxy that calls `build` for each connection until there is a database.
    pub fn listen<F>(self: Arc<Self>, build: impl Fn() -> F + Send + 'static) -> io::Result<Listener>
    where
        F: Future<Output = Result<(Server, Database), String>> + Send + 'static,
    {
        Listener::start(move |mut client| {
            // As a task of its own it outlasts the listener, and leaves no database half made.
            let guard = tokio::spawn(self.clone().guard(build()));
            async move {
                match guard.await? {
                    Ok(guard) => guard::serve(guard, client).await,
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

    async fn guard(
        self: Arc<Self>,
        build: impl Future<Output = Result<(Server, Database), String>>,
    ) -> Result<Arc<Guard>, String> {
        let mut state = self.0.lock().await;
        let (server, database) = match &*state {
            State::Unused => build.await?,
            State::Made(guard) => return Ok(guard.clone()),
            State::Removed => return Err("`prepare` has ended".to_owned()),
        };
        let guard = Guard::new(&server, &database).await;
        match &guard {
            Ok(guard) => *state = State::Made(guard.clone()),
            Err(_) => server.remove_with_roles(&database).await?,
        }
        guard
    }

    /// Drops the database, if there is one. `upstream` is the wire's.
    pub async fn remove(&self, upstream: Address) -> Result<(), String> {
        match std::mem::replace(&mut *self.0.lock().await, State::Removed) {
            State::Made(guard) => Server::connect(upstream).await?.remove_with_roles(&guard.database).await,
            State::Unused | State::Removed => Ok(()),
        }
    }
}
