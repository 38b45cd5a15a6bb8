//! PostgreSQL: a database for each scenario, the proxy in front of it, and its rows.

mod address;
mod cluster;
mod frame;
mod guard;
mod probe;
mod proxy;
mod roles;
mod schema;
mod scratch;
mod server;
mod session;
mod sql;
mod state;
mod store;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::schema::Schema;
use self::scratch::Scratch;
pub(crate) use self::server::{Database, Server};
use self::server::{IS_USERS, Rows, explain, literal, log_in, log_in_over, quoted};
pub(crate) use self::store::Store;
use self::template::Template;
use super::address::Address;
use super::protocol::{Needs, Opening, Peer, Pending, Protocol};

#[derive(Default)]
pub(crate) struct Postgres {
    template: OnceCell<Template>,
    /// Each job's connection to the upstream.
    servers: Mutex<BTreeMap<usize, Server>>,
}

impl Protocol for Postgres {
    fn name(&self) -> &'static str {
        "postgres"
    }

    fn keys(&self) -> &'static [&'static str] {
        &["schema", "template", "table", "columns"]
    }

    fn read_address(&self, text: &str) -> Result<Address, &'static str> {
        address::read_address(text)
    }

    fn recognises(&self, opening: Opening<'_>) -> bool {
        // After its length comes the protocol's version, or the code of a request for encryption or to cancel.
        matches!(
            opening,
            Opening::Client([0, 0, _, _, 0, 3, 0, _, ..] | [0, 0, _, _, 0x04, 0xd2, 0x16, 0x2e..=0x30, ..])
        )
    }

    fn divides_upstream(&self) -> bool {
        true
    }

    fn meet(&self, address: Option<Address>) -> Option<Arc<dyn Peer>> {
        Some(Arc::new(Store::strangers(address?)))
    }

    fn open(self: Arc<Self>, needs: Needs) -> Pending<'static, Result<Arc<dyn Peer>, String>> {
        Box::pin(async move {
            match needs.upstream.clone().filter(|_| needs.is_preparing) {
                Some(upstream) => Ok(Arc::new(Scratch::new(upstream, needs)) as _),
                None => Ok(Arc::new(self.open_store(&needs).await?) as _),
            }
        })
    }

    fn clear(&self) -> Pending<'_, Result<(), String>> {
        Box::pin(async {
            let Some(Template::Database(upstream, template)) = self.template.get() else { return Ok(()) };
            Server::connect(upstream.clone()).await?.remove_with_roles(template).await
        })
    }
}

impl Postgres {
    async fn open_store(&self, needs: &Needs) -> Result<Store, String> {
        let start = |cluster: &Cluster| cluster.start().map_err(|error| error.to_string());
        if needs.is_preparing {
            // It may have yet to write the schema, so one that fails is left out.
            let cluster = match template::build(needs, None).await {
                Ok(Template::Cluster(cluster, _)) => cluster,
                _ => Cluster::blank().map_err(|error| error.to_string())?,
            };
            return Ok(Store::on(start(&cluster)?, Arc::default(), None));
        }
        let servers = || self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(upstream) = needs.upstream.clone().filter(|_| !servers().contains_key(&needs.job)) {
            let server = Server::connect(upstream).await?;
            servers().insert(needs.job, server);
        }
        let server = servers().get(&needs.job).cloned();
        match (self.template.get_or_try_init(|| template::build(needs, server.as_ref())).await?, server) {
            (Template::Cluster(cluster, template), _) => {
                let throwaway = start(cluster)?;
                // On the other clock the supervisor sees that a backend waits.
                let server =
                    if needs.is_clock_real { Some(Server::connect(throwaway.address.clone()).await?) } else { None };
                Ok(Store::on(throwaway, template.functions.clone(), server))
            }
            (Template::Database(_, template), server) => {
                let server = server.expect("a template is at an upstream only if the wire has one");
                let copy = server.create(Some(template.name())).await?;
                Ok(Store::at(server, Database { functions: template.functions.clone(), ..copy }))
            }
        }
    }
}
