//! Makes the database that a wire's `schema` or `template` describes.

use std::sync::Arc;

use super::world::{Fixtures, World};
use crate::wire::config::{self, PostgresWire};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::command_line::{CommandLine, Text, Variables};
use crate::wire::protocols::gate;
use crate::wire::protocols::postgres::{Database, Prepare, Schema, Server};
use crate::wire::protocols::process::{self, Output};
use crate::wire::servers::Cluster;

/// What each scenario's database is a copy of.
pub(super) enum Template {
    /// A database at the wire's upstream.
    Database(Database),
    /// The files of a throwaway server, and the database in them.
    Cluster(Cluster, Database),
}

/// Makes a wire's template: on `server`, or else on a throwaway one. What a schema's command prints goes to `log`.
pub(super) async fn build(
    fixtures: &Arc<Fixtures>,
    wire: &PostgresWire,
    server: Option<&Server>,
    log: &Output,
) -> Result<Template, String> {
    // It outlasts this scenario, and so must not have that one's date.
    let supervisor = process::supervise(None);
    let built = async {
        let schema = schema(fixtures, wire, log)?;
        let Some(server) = server else {
            let server = Cluster::blank().and_then(|blank| blank.start()).map_err(|error| error.to_string())?;
            let database = Database::fill_throwaway(server.address.clone(), schema).await?;
            return Ok(Template::Cluster(Cluster::of(server), database));
        };
        let template = wire.template.as_ref().map(|name| name.expand(&Variables::new())).transpose()?;
        server.fill(server.create(template.as_deref()).await?, schema).await.map(Template::Database)
    };
    let built = built.await;
    process::supervise(supervisor);
    built
}

fn schema<'a>(fixtures: &'a Arc<Fixtures>, wire: &PostgresWire, log: &'a Output) -> Result<Option<Schema<'a>>, String> {
    let folder = &fixtures.program.source.folder;
    let prepare = |command: CommandLine| -> Prepare<'a> {
        Box::new(move |address| {
            let mut world = World::new(fixtures.clone(), 0)?;
            (world.schema_address, world.log) = (Some(address), log.clone());
            world.start_redis()?;
            let wiring = world.wire_up(&gate::unrecorded(), None)?;
            Ok((command.build(folder, &wiring.variables)?, Box::new((wiring, world))))
        })
    };
    Ok(match &wire.schema {
        None => None,
        Some(config::Schema::Path(path)) => {
            // A file can start commands through psql, so that gets the wires' variables too.
            let psql = prepare(CommandLine(vec![Text::literal("psql")]));
            Some(Schema::read(folder, &path.expand(&Variables::new())?, psql)?)
        }
        Some(config::Schema::Run(command)) => Some(Schema::Command { prepare: prepare(command.clone()), log }),
    })
}

/// A database at `upstream` that is like the template or else empty, since `prepare` may have yet to write the schema or to make the template.
pub(super) async fn build_for_prepare(
    fixtures: Arc<Fixtures>,
    wire: &PostgresWire,
    upstream: Address,
    log: Output,
) -> Result<(Server, Database), String> {
    let server = Server::connect(upstream).await?;
    let database = match build(&fixtures, wire, Some(&server), &log).await {
        Ok(Template::Database(database)) => database,
        _ => server.create(None).await?,
    };
    Ok((server, database))
}
