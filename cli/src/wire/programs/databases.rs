//! Makes the database that a wire's `schema` or `template` describes.

use std::sync::Arc;

use super::world::{Fixtures, World, address};
use crate::wire::config::{self, PostgresWire};
use crate::wire::protocols::command_line::{CommandLine, Text, Variables};
use crate::wire::protocols::gate;
use crate::wire::protocols::postgres::{Database, Prepare, Schema, Server};
use crate::wire::protocols::process::Output;

/// What a schema's command prints goes to `log`.
pub(super) async fn build(
    fixtures: &Arc<Fixtures>,
    wire: &PostgresWire,
    server: &Server,
    log: &Output,
) -> Result<Database, String> {
    let folder = &fixtures.program.source.folder;
    let template = wire.template.as_ref().map(|name| name.expand(&Variables::new())).transpose()?;
    let prepare = |command: CommandLine| -> Prepare<'_> {
        Box::new(move |address| {
            let mut world = World::new(fixtures.clone(), 0)?;
            (world.schema_address, world.log) = (Some(address), log.clone());
            let wiring = world.wire_up(&gate::unrecorded(), None)?;
            Ok((command.build(folder, &wiring.variables)?, Box::new((wiring, world))))
        })
    };
    let schema = match &wire.schema {
        None => None,
        Some(config::Schema::Path(path)) => {
            // A file can start commands through psql, so that gets the wires' variables too.
            let psql = prepare(CommandLine(vec![Text::literal("psql")]));
            Some(Schema::read(folder, &path.expand(&Variables::new())?, psql)?)
        }
        Some(config::Schema::Run(command)) => Some(Schema::Command { prepare: prepare(command.clone()), log }),
    };
    server.fill(server.create(template.as_deref()).await?, schema).await
}

/// The same, or else an empty database, since `prepare` may have yet to write the schema or to make the template.
pub(super) async fn build_for_prepare(
    fixtures: Arc<Fixtures>,
    wire: &PostgresWire,
    log: Output,
) -> Result<(Server, Database), String> {
    let server = Server::connect(address(&wire.upstream, "postgres")?).await?;
    let database = match build(&fixtures, wire, &server, &log).await {
        Ok(database) => database,
        Err(_) => server.create(None).await?,
    };
    Ok((server, database))
}
