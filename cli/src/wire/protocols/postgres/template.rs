//! Makes the database that a wire's `schema` or `template` describes.

use super::schema::Prepare;
use super::{Cluster, Database, Schema, Server};
use crate::wire::protocols::address::Address;
use crate::wire::protocols::command_line::{CommandLine, Text, Variables};
use crate::wire::protocols::protocol::Needs;
use crate::wire::protocols::{options, process};

/// What each scenario's database is a copy of.
pub enum Template {
    /// A database at this upstream.
    Database(Address, Database),
    /// The files of a throwaway server, and the database in them.
    Cluster(Cluster, Database),
}

/// Makes it on `server`, or else on a throwaway one.
pub async fn build(needs: &Needs, server: Option<&Server>) -> Result<Template, String> {
    // It outlasts this scenario, and so must not have that one's date.
    let supervisor = process::supervise(None);
    let built = async {
        let schema = schema(needs)?;
        let Some((server, upstream)) = server.zip(needs.upstream.clone()) else {
            let server = Cluster::blank().and_then(|blank| blank.start()).map_err(|error| error.to_string())?;
            let database = Database::fill_throwaway(server.address.clone(), schema).await?;
            return Ok(Template::Cluster(Cluster::of(server), database));
        };
        let template = needs.config.template.as_ref().map(|name| name.expand(&Variables::new())).transpose()?;
        Ok(Template::Database(upstream, server.fill(server.create(template.as_deref()).await?, schema).await?))
    };
    let built = built.await;
    process::supervise(supervisor);
    built
}

fn schema(needs: &Needs) -> Result<Option<Schema<'_>>, String> {
    let prepare = |command: CommandLine| -> Prepare<'_> { Box::new(move |address| (needs.launch)(command, address)) };
    Ok(match &needs.config.schema {
        None => None,
        Some(options::Schema::Path(path)) => {
            // A file can start commands through psql, so that gets the wires' variables too.
            let psql = prepare(CommandLine(vec![Text::literal("psql")]));
            Some(Schema::read(needs.folder, &path.expand(&Variables::new())?, psql)?)
        }
        Some(options::Schema::Run(command)) => {
            Some(Schema::Command { prepare: prepare(command.clone()), log: &needs.log })
        }
    })
}
