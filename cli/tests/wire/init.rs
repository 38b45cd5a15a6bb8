//! What `init` does to a workspace's `Cargo.lock`.

use std::fs;
use std::process::Command;

use crate::support::{Project, assert_says};

fn write(project: &Project, path: &str, text: &str) {
    fs::create_dir_all(project.path(path).parent().unwrap()).unwrap();
    project.write(path, text);
}

fn write_crate(project: &Project, folder: &str, name: &str, version: &str, rest: &str) {
    let manifest = format!("[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'\n{rest}\n");
    write(project, &format!("{folder}/Cargo.toml"), &manifest);
    write(project, &format!("{folder}/src/lib.rs"), "");
}

fn cargo(project: &Project, arguments: &str) {
    project.expect(0, Command::new(env!("CARGO")).args(arguments.split(' ')).current_dir(project.path("service")));
}

/// A workspace whose member `shop` accepts newer releases of these crates than the ones that it has locked.
fn lock(project: &Project, crates: &[(&str, &str)]) {
    write(project, "service/Cargo.toml", "[workspace]\nresolver = '3'\nmembers = ['shop']\n");
    for operator in ["=", "^"] {
        let lines: Vec<_> = crates.iter().map(|(name, version)| format!("{name} = '{operator}{version}'")).collect();
        write_crate(project, "service/shop", "shop", "0.1.0", &format!("[dependencies]\n{}", lines.join("\n")));
        cargo(project, "update --workspace");
    }
}

fn init(project: &Project, code: i32, flags: &str) -> String {
    project.expect(code, project.command(&format!("init {flags}")).current_dir(project.path("service/shop")))
}

/// Each entry of the lock file, as `NAME VERSION`.
fn locked(project: &Project) -> Vec<String> {
    let file: toml::Table = toml::from_str(&project.read("service/Cargo.lock")).unwrap();
    let entry = |package: &toml::Value| ["name", "version"].map(|key| package[key].as_str().unwrap()).join(" ");
    file["package"].as_array().unwrap().iter().map(entry).collect()
}

/// The workspace has locked old releases of `date` and `text` from a made-up registry. The newest `wrap` needs a newer
/// `text`, and a made-up checkout has `needs` for the dependencies of `retrial-cli`.
fn with_made_up_crates(needs: &str) -> Project {
    let project = Project::empty();
    write(
        &project,
        ".cargo/config.toml",
        "source.crates-io.replace-with = 'made-up'\nsource.made-up.directory = 'registry'",
    );
    for (name, version, needs) in [
        ("date", "1.0.0", ""),
        ("date", "1.1.0", ""),
        ("text", "1.0.0+unicode-15", ""),
        ("text", "1.1.0", ""),
        ("wrap", "1.0.0", "text = '1'"),
        ("wrap", "1.1.0", "text = '1.1'"),
    ] {
        let folder = format!("registry/{name}-{version}");
        write_crate(&project, &folder, name, version, &format!("[dependencies]\n{needs}"));
        project.write(&format!("{folder}/.cargo-checksum.json"), r#"{"files": {}}"#);
    }
    write_crate(&project, "checkout/runtime", "retrial", "0.1.0", "");
    let rest = format!("[features]\nbehave = []\n[dependencies]\n{needs}");
    write_crate(&project, "checkout/cli", "retrial-cli", "0.1.0", &rest);
    lock(&project, &[("date", "1.0.0"), ("text", "1.0.0")]);
    project
}

#[test]
fn only_what_cannot_stay_is_moved_and_it_is_named() {
    let project = with_made_up_crates("date = '1.1'\nwrap = '1'");
    assert_says(&init(&project, 0, "--path ../../checkout"), &["had to move in Cargo.lock: date 1.0.0\n"]);
    let expected =
        ["date 1.1.0", "retrial 0.1.0", "retrial-cli 0.1.0", "shop 0.1.0", "text 1.0.0+unicode-15", "wrap 1.0.0"];
    assert_eq!(locked(&project), expected);
    assert!(project.read("service/shop/Cargo.toml").ends_with("harness = false\n"));
    cargo(&project, "metadata --locked --format-version=1");
}

#[test]
fn a_failure_halfway_leaves_the_lock_file_as_it_was() {
    let project = with_made_up_crates("date = '2'");
    let before = project.read("service/Cargo.lock");
    assert_says(&init(&project, 2, "--path ../../checkout"), &["`cargo add retrial-cli` failed"]);
    assert_eq!(project.read("service/Cargo.lock"), before);
}

/// The newest releases of retrial's own dependencies would raise each of these.
#[test]
fn a_service_with_older_crates_keeps_them_all() {
    let project = Project::empty();
    lock(&project, &[("chrono", "0.4.38"), ("console", "0.16.0"), ("icu_normalizer", "2.0.0"), ("thiserror", "2.0.3")]);
    let before = locked(&project);
    let said = init(&project, 0, "");
    let after = locked(&project);
    assert_eq!(Vec::from_iter(before.iter().filter(|entry| !after.contains(entry))), [""; 0], "{said}");
    assert!(after.iter().any(|entry| entry.starts_with("retrial-cli ")) && !said.contains("had to move"), "{said}");
}
