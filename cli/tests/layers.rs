//! Dependencies run one way: a module uses only its own layer and those before it.

use std::fs;
use std::path::{Path, PathBuf};

/// The modules of each layer, by their paths from the crate's root.
const LAYERS: &[&[&str]] = &[
    &["model", "error", "interrupts", "processes", "scratch", "sql", "text"],
    &["secrets"],
    &["console", "files"],
    &["simulation"],
    &["check"],
    &["search"],
    &["supervisor"],
    &["boundary"],
    &["wire::protocols"],
    &["wire::config"],
    &["in_process"],
    &["isolation"],
    &["back_end"],
    &["wire::programs", "wire::parts", "wire::stores"],
    &["arguments", "behave", "launch", "policy", "report", "select"],
    &["commands", "testing"],
    &["standalone"],
];

fn layer_of(path: &str) -> Option<usize> {
    let is_in = |module: &&str| path.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
    LAYERS.iter().position(|modules| modules.iter().any(is_in))
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| !["tests", "fake"].contains(&path.file_stem().unwrap().to_str().unwrap()));
    paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

/// The paths that follow `crate::` in `source`, with each item of a group by itself.
fn used_paths(source: &str) -> Vec<String> {
    let is_part = |it: char| it.is_alphanumeric() || "_:".contains(it);
    let paths = source.split("crate::").skip(1).flat_map(|rest| {
        let (prefix, rest) = rest.split_at(rest.find(|it| !is_part(it)).unwrap());
        let group = rest.strip_prefix('{').map_or("", |group| group.split('}').next().unwrap());
        group.split(',').map(move |item| format!("{prefix}{}", item.trim()))
    });
    paths.collect()
}

#[test]
fn no_module_uses_a_later_layer() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut wrong = Vec::new();
    for file in sources(&root).into_iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let module = name.iter().map(|part| part.to_str().unwrap()).collect::<Vec<_>>().join("::");
        if ["lib", "main", "wire::mod"].contains(&&*module) {
            continue;
        }
        let own = layer_of(&module).unwrap_or_else(|| panic!("`{module}` is in no layer"));
        let source = fs::read_to_string(&file).unwrap();
        let later = used_paths(&source).into_iter().filter(|path| layer_of(path).is_some_and(|layer| layer > own));
        wrong.extend(later.map(|path| format!("`{module}` uses `{path}`")));
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn every_form_of_import_is_seen() {
    let source = "use crate::{back_end, files};\nuse crate::wire::{config::Program, parts};\ncrate::select::all()";
    assert_eq!(used_paths(source), ["back_end", "files", "wire::config::Program", "wire::parts", "select::all"]);
}
