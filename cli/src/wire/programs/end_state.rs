//! The end state of a target that has no `state`: what its stores hold, and the files under `$RETRIAL_DIR`.

use serde_json::Value as Json;

use super::files;
use super::world::World;
use crate::model::{Caveat, Gap, Recording, SiteKind};
use crate::wire::protocols::rule::Rule;
use crate::wire::protocols::tables::Tables;

/// Gives it, unless there is nothing to it, and the gap for each store that was written to and is no part of it.
pub(super) async fn read(
    world: &World,
    recording: &Recording,
    ignored: &[&str],
) -> Result<(Option<Json>, Vec<Caveat>), String> {
    let (config, stations) = (&world.program().config, world.stations());
    let (mut state, mut gaps, mut has_store) = (Tables::new(), Vec::new(), false);
    let databases = config.wires().filter(|wire| wire.protocol().divides_upstream()).count();
    for station in stations.iter().filter(|station| station.peer.is_store()) {
        let is_opened = station.met_at.is_none();
        let is_divided = is_opened && station.protocol.as_ref().is_some_and(|it| it.divides_upstream());
        let is_throwaway = is_opened && station.wire.is_some_and(|wire| wire.config.upstream.is_none());
        let rules: Vec<&Rule> =
            station.wire.iter().flat_map(|wire| &wire.config.sites).map(|it| it.get_ref()).collect();
        // Any other server still holds what earlier scenarios have left.
        let starts_alike = is_divided || is_throwaway || config.setup.is_some();
        let tables = if starts_alike { station.peer.end_state(&rules).await? } else { None };
        has_store |= tables.is_some();
        match tables {
            Some(tables) if is_divided && databases == 1 => state.extend(tables),
            Some(tables) => state.extend((!tables.is_empty()).then(|| (station.name.clone(), tables.into()))),
            None => {
                let prefix = format!("{}::", station.name);
                let mut sites = recording.operations.iter().map(|call| &call.site);
                let is_own =
                    |path: &String| path.starts_with(&prefix) || rules.iter().any(|it| it.name.as_ref() == Some(path));
                let is_written = sites.any(|site| site.kind == SiteKind::Write && is_own(&site.path));
                gaps.extend(is_written.then(|| Gap::UnreadStore(station.name.clone()).into()));
            }
        }
    }
    let files = files::read(&world.folder.path().join("dir"), ignored);
    let files = files.map_err(|cause| format!("the files under `$RETRIAL_DIR` cannot be read: {cause}"))?;
    state.extend((!files.is_empty()).then(|| ("$RETRIAL_DIR".to_owned(), files.into())));
    Ok(((has_store || !state.is_empty()).then(|| state.into()), gaps))
}
