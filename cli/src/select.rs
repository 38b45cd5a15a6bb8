//! Finds targets and sites by the names that people type.

use crate::back_end;
use crate::error::{Error, Result};
use crate::model::{FaultKind, Scenario, Target, path_ends_with};
use crate::text::near;

/// Every target. It is an error if there is none, or if two share a name.
pub(crate) fn all() -> Result<&'static [Target]> {
    let targets = back_end::current().targets();
    if targets.is_empty() {
        return Err(Error::new(
            "no targets are registered in this binary",
            "put `#[agent_target]` on a function. If it is in another crate, add `use my_crate as _;` to the \
             harness: a crate that is never named is not linked",
        ));
    }
    match targets.windows(2).find(|pair| pair[0].path == pair[1].path) {
        Some([first, second]) => Err(Error::new(
            format!("two targets are called `{}`, at {} and {}", first.path, first.location, second.location),
            "rename one of them, or move it to another module",
        )),
        _ => Ok(targets),
    }
}

/// The targets that `patterns` name, each once. With no pattern, all of them.
pub(crate) fn targets(patterns: &[String]) -> Result<Vec<&'static Target>> {
    let mut chosen: Vec<&Target> = if patterns.is_empty() { all()?.iter().collect() } else { Vec::new() };
    for pattern in patterns {
        for target in matching(pattern)? {
            if chosen.iter().all(|known| known.path != target.path) {
                chosen.push(target);
            }
        }
    }
    Ok(chosen)
}

/// The one target that `pattern` names.
pub(crate) fn target(pattern: &str) -> Result<&'static Target> {
    match matching(pattern)?.as_slice() {
        [only] => Ok(only),
        several => Err(ambiguous(pattern, several)),
    }
}

/// The targets that `pattern` names: at least one.
pub(crate) fn matching(pattern: &str) -> Result<Vec<&'static Target>> {
    let targets = all()?;
    let name = if targets.iter().any(|it| it.path == pattern) { pattern.to_owned() } else { rust_path(pattern) };
    let (ends, in_module) = candidates(&name, targets);
    if ends.len() > 1 {
        return Err(ambiguous(pattern, &ends));
    }
    if ends.is_empty() && in_module.is_empty() {
        let names = near(&name, targets.iter().map(|target| target.path.as_str()));
        return Err(Error::new(format!("no target matches `{pattern}`"), format!("{names} (`list` shows them all)")));
    }
    // A name may be both a target and a module. Leaving out either could hide a finding.
    Ok([ends, in_module].concat())
}

/// Whether `pattern` names `target`, be it as one of several that it could mean.
pub(crate) fn fits(pattern: &str, target: &Target) -> bool {
    let (ends, in_module) = candidates(&rust_path(pattern), back_end::current().targets());
    ends.iter().chain(&in_module).any(|candidate| candidate.path == target.path)
}

/// `my-shop.refunds:run` as `my_shop::refunds::run`.
fn rust_path(pattern: &str) -> String {
    let segments: Vec<&str> = pattern.split(['.', ':']).filter(|segment| !segment.is_empty()).collect();
    segments.join("::").replace('-', "_")
}

/// The targets whose paths end in `name`, and those below a module whose path does.
/// A full path names its target alone, which a rerun line relies on.
fn candidates<'a>(name: &str, targets: &'a [Target]) -> (Vec<&'a Target>, Vec<&'a Target>) {
    if let Some(exact) = targets.iter().find(|target| target.path == name) {
        return (vec![exact], Vec::new());
    }
    let is_below = |path: &str| path.match_indices("::").any(|(end, _)| path_ends_with(&path[..end], name));
    let (ends, others): (Vec<_>, Vec<_>) = targets.iter().partition(|target| path_ends_with(&target.path, name));
    (ends, others.into_iter().filter(|target| is_below(&target.path)).collect())
}

fn ambiguous(pattern: &str, targets: &[&Target]) -> Error {
    let paths: Vec<_> = targets.iter().map(|target| format!("`{}`", target.path)).collect();
    Error::new(format!("`{pattern}` matches {} targets", paths.len()), format!("name one of {}", paths.join(", ")))
}

/// Fails if a scenario names a site that does not exist.
pub(crate) fn check_sites(scenario: &Scenario) -> Result<()> {
    if !back_end::current().is_in_process() {
        return Ok(());
    }
    let names =
        || back_end::current().sites().iter().filter(|site| site.kind.touches_world()).map(|site| site.name.as_str());
    let mut at_sites =
        scenario.steps.iter().filter(|step| !step.kind.is_about_message() && step.kind != FaultKind::Choose);
    // A name with a space is that of a proxy's site, such as `POST /mail`, which is known only once it is called.
    match at_sites.find(|step| !step.place.contains(' ') && names().all(|name| name != step.place)) {
        Some(step) => Err(Error::new(
            format!("`{step}` names no read or write: there is no site `{}`", step.place),
            near(&step.place, names()),
        )),
        None => Ok(()),
    }
}
