//! What a harness must know of the package that a target is written in.
//!
//! Cargo is asked while the target is compiled, because the binary may run far from its sources.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use proc_macro2::TokenStream;
use serde_json::Value;

/// Their statics are the engine's, even where they are members or path dependencies.
const OUR_PACKAGES: [&str; 3] = ["retrial", "retrial-cli", "retrial-macros"];

/// The packages of the workspace that has the package in a folder, as `cargo metadata` describes them.
type Ask<'a> = &'a dyn Fn(&Path) -> Option<Vec<Value>>;

#[derive(Debug, Default)]
struct Origin {
    package: String,
    /// All that the package declares.
    features: Vec<String>,
    /// The libraries of its workspace, and those that they reach by a `path`.
    crates: BTreeSet<String>,
    has_all_crates: bool,
}

/// An expression for the `Origin` of the crate that is being compiled.
pub fn expand(private: &TokenStream) -> TokenStream {
    // An editor expands the macros of many packages in one process.
    static KNOWN: Mutex<BTreeMap<PathBuf, Origin>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let Origin { package, features, crates, has_all_crates } = known.entry(folder).or_insert_with_key(|folder| {
        let package = env::var("CARGO_PKG_NAME").ok();
        package.and_then(|package| Origin::find(&package, folder, &ask_cargo)).unwrap_or_default()
    });
    let crates = crates.iter().map(String::as_str).collect::<Vec<_>>().join(" ");
    emit! {
        #private::Origin {
            package: #package,
            features: &[#(#[cfg(feature = #features)] #features),*],
            crates: #crates,
            has_all_crates: #has_all_crates,
        }
    }
}

impl Origin {
    fn find(name: &str, folder: &Path, ask: Ask) -> Option<Self> {
        let members = ask(folder)?;
        let features = members.iter().find(|member| member["name"] == name)?["features"].as_object()?;
        let features = features.keys().cloned().collect();
        let mut origin = Self { package: name.to_owned(), features, crates: BTreeSet::new(), has_all_crates: true };

        let mut seen: BTreeSet<PathBuf> = members.iter().filter_map(folder_of).map(Path::to_owned).collect();
        let mut waiting: Vec<_> = members.into_iter().map(|member| (member, true)).collect();
        let mut outsiders = Vec::new();
        while let Some((package, is_member)) = waiting.pop() {
            if is_ours(&package) {
                continue;
            }
            origin.crates.extend(library_of(&package));
            let is_linked = |it: &&Value| !is_ours(it) && (it["kind"].is_null() || (is_member && it["kind"] == "dev"));
            let paths = items(&package["dependencies"]).iter().filter(is_linked).filter_map(|it| it["path"].as_str());
            for path in paths.map(Path::new).filter(|path| seen.insert(path.to_path_buf())) {
                let is_there = |outsider: &Value| folder_of(outsider) == Some(path);
                if !outsiders.iter().any(is_there) {
                    outsiders.extend(ask(path).unwrap_or_default());
                }
                match outsiders.iter().position(is_there) {
                    Some(found) => waiting.push((outsiders.swap_remove(found), false)),
                    None => origin.has_all_crates = false,
                }
            }
        }
        Some(origin)
    }
}

/// With `--no-deps`, cargo only reads manifests, and takes no lock that the build could be holding.
fn ask_cargo(folder: &Path) -> Option<Vec<Value>> {
    let mut cargo = Command::new(env::var_os("CARGO")?);
    cargo.args(["metadata", "--format-version=1", "--no-deps", "--offline", "--manifest-path"]);
    let output = cargo.arg(folder.join("Cargo.toml")).output().ok()?;
    let mut metadata: Value = serde_json::from_slice(&output.stdout).ok()?;
    metadata.get_mut("packages")?.as_array_mut().map(std::mem::take)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn is_ours(package: &Value) -> bool {
    OUR_PACKAGES.iter().any(|ours| package["name"] == *ours)
}

fn folder_of(package: &Value) -> Option<&Path> {
    Path::new(package["manifest_path"].as_str()?).parent()
}

/// The name that the package's library has in symbols, which need not be that of the package.
fn library_of(package: &Value) -> Option<String> {
    let is_linkable = |kind: &Value| ["lib", "rlib", "dylib"].iter().any(|linkable| kind == linkable);
    let library = items(&package["targets"]).iter().find(|target| items(&target["kind"]).iter().any(is_linkable))?;
    Some(library["name"].as_str()?.replace('-', "_"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A package in `/NAME`, with dependencies by path. A name that ends in `?` is a dev-dependency.
    fn package(name: &str, library: &str, paths: &[&str]) -> Value {
        let dependency = |written: &&str| {
            let name = written.trim_end_matches('?');
            json!({"name": name, "path": format!("/{name}"), "kind": written.ends_with('?').then_some("dev")})
        };
        let dependencies: Vec<_> = paths.iter().map(dependency).chain([json!({"name": "tokio"})]).collect();
        json!({
            "name": name,
            "manifest_path": format!("/{name}/Cargo.toml"),
            "features": {format!("of-{name}"): []},
            "targets": [{"name": "http", "kind": ["test"]}, {"name": library, "kind": ["cdylib", "rlib"]}],
            "dependencies": dependencies,
        })
    }

    fn origin_of_shop(workspaces: &[Vec<Value>]) -> Option<Origin> {
        let ask = |folder: &Path| {
            workspaces.iter().find(|members| members.iter().any(|member| folder_of(member) == Some(folder))).cloned()
        };
        Origin::find("shop", Path::new("/shop"), &ask)
    }

    #[test]
    fn members_and_what_they_reach_by_a_path_are_the_users() {
        let origin = origin_of_shop(&[
            vec![package("shop", "shop", &["retrial", "fakes?"]), package("shop-cache", "cache", &["shared"])],
            vec![package("shared", "shared", &["deep", "unbuilt?"]), package("unused", "unused", &[])],
            vec![package("deep", "deep-down", &["shared"]), package("fakes", "fakes", &[])],
        ]);
        let origin = origin.unwrap();
        assert_eq!(Vec::from_iter(origin.crates), ["cache", "deep_down", "fakes", "shared", "shop"]);
        assert_eq!((origin.features, origin.has_all_crates), (vec!["of-shop".to_owned()], true));
    }

    #[test]
    fn what_cargo_does_not_describe_is_known_to_be_missing() {
        assert!(origin_of_shop(&[]).is_none() && !Origin::default().has_all_crates);
        assert!(!origin_of_shop(&[vec![package("shop", "shop", &["unreadable"])]]).unwrap().has_all_crates);
    }
}
