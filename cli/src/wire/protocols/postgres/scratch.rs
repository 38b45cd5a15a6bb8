//! The database of `prepare`. That command may be what starts the server, so it is made when it is first asked for.
//!
//! `prepare` often runs the scripts that a schema would, so it stands behind a [`Guard`] too.

use std::io;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::Server;
use super::frame::Frame;
use super::guard::{self, Guard};
use super::proxy::read_startup;
use super::template::{self, Template};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::gate::Wire;
use crate::wire::protocols::protocol::{Connection, Needs, Peer, Pending};

/// What its address calls it. The proxy puts the true name in its place.
const NAME: &str = "retrial_prepare";

pub struct Scratch {
    upstream: Address,
    needs: Needs,
    state: Mutex<State>,
}

enum State {
    Unused,
    Made(Arc<Guard>),
    Removed,
}

impl Scratch {
    pub fn new(upstream: Address, needs: Needs) -> Self {
        Self { upstream, needs, state: State::Unused.into() }
    }

    async fn guard(self: Arc<Self>) -> Result<Arc<Guard>, String> {
        let mut state = self.state.lock().await;
        let server = match &*state {
            State::Unused => Server::connect(self.upstream.clone()).await?,
            State::Made(guard) => return Ok(guard.clone()),
            State::Removed => return Err("`prepare` has ended".to_owned()),
        };
        // `prepare` may have yet to write the schema or to make the template, and then gets an empty database.
        let database = match template::build(&self.needs, Some(&server)).await {
            Ok(Template::Database(_, database)) => database,
            _ => server.create(None).await?,
        };
        let guard = Guard::new(&server, &database).await;
        match &guard {
            Ok(guard) => *state = State::Made(guard.clone()),
            Err(_) => server.remove_with_roles(&database).await?,
        }
        guard
    }
}

impl Peer for Scratch {
    fn address(&self) -> Address {
        Address { path: format!("/{NAME}"), ..self.upstream.clone() }
    }

    fn serve(self: Arc<Self>, _: Wire, Connection { mut client, .. }: Connection) -> Pending<'static, io::Result<()>> {
        // As a task of its own it outlasts the listener, and leaves no database half made.
        let guard = tokio::spawn(self.guard());
        Box::pin(async move {
            match guard.await? {
                Ok(guard) => guard::serve(guard, client).await,
                Err(cause) => {
                    read_startup(&mut client, None).await?;
                    // With this code a server says that it is starting, so clients wait and try again.
                    let error = format!("SFATAL\0VFATAL\0C57P03\0M{cause}\0\0");
                    client.write_all(&Frame::new(b'E', error.as_bytes()).0).await
                }
            }
        })
    }

    fn close(&self) -> Pending<'_, Result<(), String>> {
        Box::pin(async {
            match std::mem::replace(&mut *self.state.lock().await, State::Removed) {
                State::Made(guard) => {
                    Server::connect(self.upstream.clone()).await?.remove_with_roles(&guard.database).await
                }
                State::Unused | State::Removed => Ok(()),
            }
        })
    }
}
