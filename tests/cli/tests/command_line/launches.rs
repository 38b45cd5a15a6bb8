//! Every way to launch a harness, through real cargo, on the package in `project`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use crate::support::{Folder, Ran, in_repository};

const PACKAGE: &str = "-p retrial-user-project";

/// A line typed into a shell in `place`. Cargo builds where it built these tests, so most of the work is done.
fn typed(place: &Path, line: &str) -> Command {
    let mut shell = Folder::new().shell(line);
    shell.current_dir(place).env("PWD", place).env("CARGO_TERM_COLOR", "never");
    shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    shell
}

/// Builds one of the package's test binaries.
fn test_binary(selection: &str) -> PathBuf {
    let line = format!("cargo test {PACKAGE} {selection} --no-run --message-format json");
    let built = Ran::of(&mut typed(&in_repository(""), &line)).exits(0);
    let messages = built.stdout.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut executables = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    executables.find(|path| path.file_name().unwrap() != "bakery-harness").unwrap()
}

/// A test binary as a runner starts it, with the package's logs in `folder`.
fn started(binary: &Path, folder: &Folder, arguments: &str) -> Command {
    let mut command = folder.command(binary);
    command.args(arguments.split_whitespace()).env("BAKERY_LOGS", folder.path(""));
    command
}

/// Another process writes the copy. A file that this one had open could be inherited, and would be too busy to run.
fn copy_program(from: &Path, to: &Path) {
    Ran::of(Command::new("cp").args([from, to])).exits(0);
}

fn logged(folder: &Folder) -> BTreeSet<String> {
    folder.read("scenarios").lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "builds a package"]
fn a_rerun_line_matches_the_launch_and_works_when_pasted() {
    const SCENARIO: &str = "lost_acknowledgement@bake#1";
    let (root, package, elsewhere) = (in_repository(""), in_repository("tests/cli/project"), Folder::new());
    let manifest = format!("--manifest-path '{}'", package.join("Cargo.toml").display());
    let ours = |cargo: &str| format!("cargo {cargo} -- test bakery::take_order --scenario '{SCENARIO}'");
    let asserted =
        |target: &str, cargo: &str| format!("RETRIAL_ARGS='{target} --scenario {SCENARIO}' cargo test {cargo} --exact");
    let launches = [
        (&package, "run -- take_order".to_owned(), ours("run --bin bakery-harness")),
        (&root, format!("run {PACKAGE} -- take_order"), ours(&format!("run {PACKAGE} --bin bakery-harness"))),
        (&package, "run --example bakery_example -- take_order".to_owned(), ours("run --example bakery_example")),
        (&elsewhere.path(""), format!("run {manifest} -- take_order"), "cargo run --manifest-path ".to_owned()),
        (&root, format!("test {PACKAGE} --test all-targets take"), ours(&format!("test {PACKAGE} --test all-targets"))),
        (
            &package,
            "test --test asserted orders_are".to_owned(),
            asserted("bakery::take_order", "--test asserted -- orders_are_safe"),
        ),
        (
            &root,
            format!("test {PACKAGE} --lib private -- --test-threads=1"),
            asserted("bakery::tests::only_in_tests", &format!("{PACKAGE} --lib -- tests::private_code_is_safe")),
        ),
        (
            &package,
            "test --lib --features extra with_a".to_owned(),
            asserted("bakery::take_order", "--features extra --lib -- tests::with_a_feature"),
        ),
        (
            &package,
            "run --all-features --example bakery_example -- take_order".to_owned(),
            ours("run --features extra --example bakery_example"),
        ),
        (
            &root,
            "test -p retrial-user-notebook --features extra".to_owned(),
            format!("RETRIAL_ARGS='bakery::take_order --scenario {SCENARIO}' sh -c "),
        ),
    ];
    for (place, launch, expected) in launches {
        let with_bug = |line: &str| Ran::of(typed(place, line).env("BAKERY_BUG", "1"));
        let first = with_bug(&format!("cargo {launch}"));
        assert!(first.rerun().starts_with(&expected), "{}\nis not\n{expected}", first.rerun());
        let pasted = with_bug(first.rerun()).says("error[duplicate_write]").says("2 scenarios");
        assert_ne!(pasted.code, Some(0));
    }
}

#[test]
#[ignore = "builds a package"]
fn a_rerun_line_needs_nothing_that_cargo_keeps_beside_a_test() {
    let (binary, folder) = (test_binary("--lib --features extra"), Folder::new());
    let copy = folder.path(binary.file_name().unwrap().to_str().unwrap());
    copy_program(&binary, &copy);
    let package = in_repository("tests/cli/project");
    let mut test = started(&copy, &folder, "with_a_feature");
    let failed = Ran::of(test.env("CARGO_MANIFEST_DIR", &package).env("PWD", &package).env("BAKERY_BUG", "1"));
    assert!(failed.rerun().ends_with(" cargo test --features extra --lib -- tests::with_a_feature --exact"));
    Ran::of(typed(&package, failed.rerun()).env("BAKERY_BUG", "1")).exits(101).says("error[duplicate_write]");
}

#[test]
#[ignore = "builds a package"]
fn a_static_in_another_package_counts_wherever_the_binary_is() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    let copy = folder.path("harness");
    copy_program(&binary, &copy);
    for (program, place) in [(&binary, in_repository("")), (&copy, folder.path(""))] {
        let mut search = started(program, &folder, "test take_order --faults concurrent_delivery");
        let ran = Ran::of(search.current_dir(place).env_remove("CARGO").env("BAKERY_MEMORY", "1"));
        ran.exits(1).says("condition[process_memory]").says("notebook::HAS_BAKED");
    }
}

#[test]
#[ignore = "builds a package"]
fn assert_safe_works_in_parallel_tests_with_a_job_index_each() {
    let (binary, folder) = (test_binary("--test asserted"), Folder::new());
    Ran::of(&mut started(&binary, &folder, "--test-threads=4")).exits(0).says("a_big_order_is_safe ... ok");
}

#[test]
#[ignore = "builds a package"]
fn assert_safe_panics_at_the_call_and_reads_its_flags_from_the_environment() {
    let (binary, folder) = (test_binary("--test asserted"), Folder::new());
    let with =
        |flags| Ran::of(started(&binary, &folder, "orders_are_safe").env("BAKERY_BUG", "1").env("RETRIAL_ARGS", flags));
    with("").exits(101).says("panicked at tests/cli/project/tests/asserted.rs:").never_says("\u{1b}");
    with("--faults timeout").exits(0);
    with("take_order --faults timeout").exits(0);
    with("big_order --faults timeout").exits(101).says("error[duplicate_write]");
    with("--json").exits(101).says("RETRIAL_ARGS cannot be read");
}

#[test]
#[ignore = "builds a package"]
fn a_test_fails_on_a_condition() {
    for (selection, test) in [("--test asserted", "orders_are_safe"), ("--test all-targets", "take_order")] {
        let (binary, folder) = (test_binary(selection), Folder::new());
        let mut test = started(&binary, &folder, test);
        let ran = Ran::of(test.env("BAKERY_MEMORY", "1").env("RETRIAL_ARGS", "--faults concurrent_delivery"));
        ran.exits(101).says("SAFE IF  bakery::take_order").says("condition[process_memory]").says("HAS_BAKED");
    }
}

#[test]
#[ignore = "builds a package"]
fn each_target_or_shard_is_listed_as_a_test() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    let list = |arguments| {
        Ran::of(&mut started(&binary, &folder, &format!("--list --format terse {arguments}"))).exits(0).stdout
    };
    let expected = "all_targets::idle: test\nall_targets::known: test\nbakery::big_order::shard_1_of_3: test\n\
        bakery::big_order::shard_2_of_3: test\nbakery::big_order::shard_3_of_3: test\n\
        bakery::one_oven::shard_1_of_2: test\nbakery::one_oven::shard_2_of_2: test\nbakery::take_order: test\n";
    assert_eq!(list(""), expected);
    assert_eq!(list("--ignored"), "");
    assert_eq!(list("--exact take_order"), "");
    assert_eq!(list("--exact bakery::take_order"), "bakery::take_order: test\n");
    assert_eq!(list("idle order --skip big"), "all_targets::idle: test\nbakery::take_order: test\n");
}

#[test]
#[ignore = "builds a package"]
fn a_runners_arguments_run_tests_and_ours_run_commands() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    let run = |arguments| Ran::of(&mut started(&binary, &folder, arguments));
    run("").exits(0).says("ignored (there is no flour)").says("7 passed; 0 failed; 1 ignored");
    Ran::of(started(&binary, &folder, "take_order").env("BAKERY_BUG", "1")).exits(101).says("1 failed");
    run("check").exits(0).says("8 filtered out");
    run("check missing.json").refuses("does not exist");
    run("test --shard 0/3").refuses("from `1/4` to `4/4`");
    run("record take_order too").refuses("unexpected argument");
    run("list").exits(0).says("Sites");
    run("test idle").exits(2).says("SKIPPED");
    assert_eq!(run("take_order --json").exits(0).json()["safe"], true);
}

#[test]
#[ignore = "builds a package"]
fn libtests_other_flags_are_accepted_and_hide_no_failure() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    for flag in
        "--report-time --ensure-time --exclude-should-panic --force-run-in-process --shuffle --fail-fast".split(' ')
    {
        let arguments = format!("take_order -Z unstable-options {flag}");
        Ran::of(started(&binary, &folder, &arguments).env("BAKERY_BUG", "1")).exits(101).says("1 failed");
        Ran::of(&mut started(&binary, &folder, &arguments)).exits(0).says("1 passed");
    }
}

#[test]
#[ignore = "builds a package"]
fn fail_fast_starts_no_search_after_a_failure() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    // With this fault alone, the target that is expected to be unsafe is safe, and so fails.
    let run = |arguments| Ran::of(started(&binary, &folder, arguments).env("RETRIAL_ARGS", "--faults timeout"));
    run("known take_order").exits(101).says("1 passed; 1 failed; 0 ignored");
    run("known take_order --fail-fast").exits(101).says("0 passed; 1 failed; 1 ignored").says("an earlier test failed");
}

#[test]
#[ignore = "builds a package"]
fn a_shuffle_can_be_repeated_from_its_seed() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    // No test is marked as a benchmark, so each is named and none runs.
    let run = |flags: &str| Ran::of(&mut started(&binary, &folder, &format!("--bench {flags}"))).exits(0);
    let order = |ran: Ran| ran.stdout.lines().filter(|line| line.contains("::")).map(str::to_owned).collect::<Vec<_>>();
    let shuffled = run("--shuffle");
    let seed = shuffled.stderr.trim().strip_prefix("shuffle seed: ").unwrap().to_owned();
    assert_eq!(order(shuffled), order(run(&format!("--shuffle-seed {seed}"))));

    let (plain, mut seeded) = (order(run("")), order(run("--shuffle-seed 1")));
    assert_ne!(seeded, plain);
    seeded.sort();
    assert_eq!(seeded, plain);
}

#[test]
#[ignore = "builds a package"]
fn shards_together_run_exactly_the_unsharded_scenarios() {
    let binary = test_binary("--test all-targets");
    for flags in ["", "--max-scenarios 20 --seed 3"] {
        let scenarios = |arguments: &str| {
            let folder = Folder::new();
            Ran::of(started(&binary, &folder, arguments).env("RETRIAL_ARGS", flags)).exits(0);
            logged(&folder)
        };
        let whole = scenarios(&format!("test big_order {flags}"));
        let shards = [1, 2, 3].map(|shard| scenarios(&format!("--exact bakery::big_order::shard_{shard}_of_3")));
        assert_eq!(shards.iter().flatten().cloned().collect::<BTreeSet<_>>(), whole);
        // Those that lead to others are shared. The rest runs once.
        let leaves =
            |scenarios: &BTreeSet<String>| scenarios.iter().filter(|line| line.matches('@').count() == 2).count();
        assert_eq!(shards.iter().map(leaves).sum::<usize>(), leaves(&whole));
        assert!(shards.iter().all(|shard| shard.len() < whole.len()));
        assert_eq!(scenarios(&format!("test big_order {flags} --shard 2/3")), shards[1]);
    }
}

/// Each scenario creates a file that must not exist: one for its job, or the one for the oven.
#[test]
#[ignore = "builds a package"]
fn processes_that_run_at_once_share_neither_a_job_index_nor_a_single_seat() {
    let (binary, folder) = (test_binary("--test all-targets"), Folder::new());
    thread::scope(|scope| {
        for test in ["big_order::shard_1", "big_order::shard_2", "one_oven::shard_1", "one_oven::shard_2"] {
            let mut command = started(&binary, &folder, test);
            scope.spawn(move || Ran::of(&mut command).exits(0).says("1 passed"));
        }
    });
}
