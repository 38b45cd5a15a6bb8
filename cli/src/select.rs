//! Finds targets and sites by the names that people type.

use retrial::__engine::{FaultKind, Registry, Scenario, Target, path_ends_with};

use crate::error::{Error, Result};

/// Every target. It is an error if there is none, or if two share a name.
pub(crate) fn all() -> Result<&'static [Target]> {
    let targets = Registry::get().targets.as_slice();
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
    let name = pattern
        .split(['.', ':'])
        .filter(|segment| !segment.is_empty())
        .collect::<Vec<_>>()
        .join("::")
        .replace('-', "_");
    let those = |test: &dyn Fn(&str) -> bool| targets.iter().filter(|target| test(&target.path)).collect::<Vec<_>>();
    let in_module = |path: &str| path.match_indices("::").any(|(end, _)| path_ends_with(&path[..end], &name));
    match (those(&|path| path == name), those(&|path| path_ends_with(path, &name)), those(&in_module)) {
        (exact, ..) if !exact.is_empty() => Ok(exact),
        (_, ends, _) if ends.len() > 1 => Err(ambiguous(pattern, &ends)),
        // A name may be both a target and a module. Leaving out either could hide a finding.
        (_, ends, module) if ends.len() + module.len() > 0 => Ok(ends.into_iter().chain(module).collect()),
        _ => {
            let names = near(&name, targets.iter().map(|target| target.path.as_str()));
            Err(Error::new(format!("no target matches `{pattern}`"), format!("{names} (`list` shows them all)")))
        }
    }
}

fn ambiguous(pattern: &str, targets: &[&Target]) -> Error {
    let paths: Vec<_> = targets.iter().map(|target| format!("`{}`", target.path)).collect();
    Error::new(format!("`{pattern}` matches {} targets", paths.len()), format!("name one of {}", paths.join(", ")))
}

/// Fails if a scenario names a site that does not exist.
pub(crate) fn check_sites(scenario: &Scenario) -> Result<()> {
    let names = || Registry::get().sites.iter().filter(|site| site.kind.touches_world()).map(|site| site.name.as_str());
    let mut at_sites =
        scenario.steps.iter().filter(|step| !step.kind.is_about_message() && step.kind != FaultKind::Choose);
    match at_sites.find(|step| names().all(|name| name != step.place)) {
        Some(step) => Err(Error::new(
            format!("`{step}` names no read or write: there is no site `{}`", step.place),
            near(&step.place, names()),
        )),
        None => Ok(()),
    }
}

/// A phrase that offers the paths which are most like `name`, in whole or in their last segments.
pub(crate) fn near<'a>(name: &str, paths: impl Iterator<Item = &'a str>) -> String {
    let likeness = |path: &str| {
        let tails = path.match_indices("::").map(|(at, _)| &path[at + 2..]).chain([path]).chain(path.split("::"));
        tails.map(|tail| strsim::jaro_winkler(name, tail)).fold(0.0, f64::max)
    };
    let mut ranked: Vec<(f64, &str)> = paths.map(|path| (likeness(path), path)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    ranked.dedup();
    let Some(&(best, _)) = ranked.first() else { return "there are none".to_owned() };
    let close = ranked.iter().take_while(|(score, _)| best < 0.75 || *score >= best - 0.1).take(5);
    let names = close.map(|(_, path)| format!("`{path}`")).collect::<Vec<_>>().join(", ");
    if best < 0.75 { format!("the nearest names are {names}") } else { format!("did you mean {names}?") }
}
