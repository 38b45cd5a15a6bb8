//! Terminals, pipes and files, and what of the user's gets into them.

use std::fs;
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::pty::{self, OpenptFlags};

use crate::support::{CASES, Folder, Ran, run};

const ALL_FILES: &str = "--out report.json --junit report.xml --html report.html";

fn on_a_terminal(arguments: &str, variables: &[(&str, &str)]) -> Ran {
    let screen = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    pty::grantpt(&screen).and_then(|()| pty::unlockpt(&screen)).unwrap();
    let name = pty::ptsname(&screen, []).unwrap();
    let terminal = || fs::File::options().write(true).open(name.to_str().unwrap()).unwrap();
    let folder = Folder::new();
    let mut harness = folder.harness(arguments);
    harness.env("TERM", "xterm").envs(variables.iter().copied()).stdout(terminal()).stderr(terminal());
    let shown = std::thread::spawn(|| {
        let mut bytes = Vec::new();
        // The terminal's closing is an error to its reader.
        let _ = fs::File::from(screen).read_to_end(&mut bytes);
        String::from_utf8(bytes).unwrap()
    });
    let mut ran = Ran::of(&mut harness);
    drop(harness);
    ran.stdout = shown.join().unwrap();
    ran
}

#[test]
fn a_terminal_gets_colour_and_a_progress_bar() {
    on_a_terminal("test racy", &[]).says("\u{1b}[31mUNSAFE").says("racy::run [");
    on_a_terminal("test racy", &[("NO_COLOR", "1")]).says("UNSAFE  cases").never_says("\u{1b}[31m");
    on_a_terminal("test racy --json", &[]).says("\"schema_version\"").never_says("\u{1b}[31m");
}

#[test]
fn a_pipe_gets_plain_text_and_nothing_on_standard_error() {
    assert_eq!(run("test racy").exits(1).never_says("\u{1b}").stderr, "");
    run("test nothing").refuses("error: no target").never_says("\u{1b}");
}

#[test]
fn users_text_cannot_steer_a_terminal_or_forge_a_line() {
    let folder = Folder::new();
    folder.run("record awkward --scenario duplicate_delivery").exits(0);
    for arguments in ["test awkward", "test awkward --json", "check trace.json", "list", "list --json"] {
        let shown = folder.run(arguments).says("$(touch pasted)").never_says("\nSAFE").never_says("\u{202e}").stdout;
        assert!(!shown.contains(|character: char| character.is_control() && character != '\n'), "{shown:?}");
    }
    on_a_terminal("test awkward", &[]).says(r"\u{1b}[2J").never_says("\u{1b}[2J").never_says("\u{7}");
}

#[test]
fn what_a_target_prints_is_kept_out_of_the_json_and_in_its_result() {
    let report = run("test awkward --json").exits(0).json();
    let output = report["results"][0]["output"].as_str().unwrap();
    assert!(output.contains("\u{1b}[2J") && output.contains("\u{9b}\u{202e}"), "{output:?}");
}

#[test]
fn hooks_and_child_processes_print_into_the_finding_too() {
    for isolation in ["fork", "exec"] {
        let with = |arguments| Ran::of(Folder::new().harness(arguments).env("RETRIAL_ISOLATION", isolation));
        let ran = with("test noisy --json").exits(1);
        assert_eq!((ran.stderr.as_str(), &ran.json()["unsafe_count"]), ("", &1.into()));
        with("test noisy").says("the scenario printed, in the end").says("| 100000\n").says("teardown");
    }
}

#[test]
fn a_skipped_argument_appears_nowhere() {
    let folder = Folder::new();
    folder.run(&format!("test secretive --keep-going --max-faults 1 {ALL_FILES}")).exits(1).never_says("SECRET");
    for arguments in ["record secretive", "replay trace.json", "check trace.json"] {
        folder.run(arguments).never_says("SECRET");
    }
    for file in ["report.json", "report.xml", "report.html", "trace.json"] {
        let content = folder.read(file);
        assert!(content.contains("account-7") && !content.contains("SECRET"), "{file}: {content}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_never_makes_unsafe_safe() {
    for (arguments, codes) in [
        ("test known racy", &[1, 2][..]),
        ("test racy --json", &[1]),
        ("test known racy --out report.json", &[1]),
        ("list", &[0]),
        ("version", &[0]),
    ] {
        let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
        drop(reader);
        let ran = Ran::of(folder.harness(arguments).stdout(writer));
        assert!(
            ran.stderr.is_empty() && codes.contains(&ran.code.unwrap()),
            "{arguments}: {:?} {}",
            ran.code,
            ran.stderr
        );
        assert_eq!(folder.path("report.json").exists(), arguments.contains("--out"));
    }
}

#[test]
fn ctrl_c_saves_every_report_and_none_says_safe() {
    let folder = Folder::new();
    // The shell becomes the harness, so `$$` names it.
    let interrupt = "while kill -0 $$; do [ -e asleep ] && kill -INT $$ && break; sleep 0.02; done >/dev/null 2>&1 &";
    let line = format!("{interrupt} exec \"$HARNESS\" test sleepy safe::run --timeout 1h {ALL_FILES}");
    Ran::of(&mut folder.shell(&line)).exits(2).says("interrupted: ").says("2 with no verdict").never_says("SAFE");
    assert_eq!(folder.read_json("report.json")["safe"], false);
    assert_eq!(folder.read("report.xml").matches("<error ").count(), 2);
    let html = folder.read("report.html");
    assert!(html.contains("<h1>No verdict</h1>") && !html.contains("SAFE"), "{html}");
}

#[test]
fn a_failed_write_leaves_the_old_file_and_no_other() {
    for arguments in ["test racy --out", "test racy --junit", "test racy --html", "record racy --out"] {
        let folder = Folder::new();
        folder.write("kept", "old");
        // No file may grow past one block, as on a disk that is full.
        let line = format!("trap '' XFSZ; ulimit -f 1; exec \"$HARNESS\" {arguments} kept");
        Ran::of(folder.shell(&line).env_remove("RETRIAL_ISOLATION")).refuses("`kept` cannot be written");
        assert_eq!(folder.read("kept"), "old");
        assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 1);
    }
}

#[test]
fn one_file_that_cannot_be_written_loses_nothing_else() {
    let folder = Folder::new();
    fs::create_dir(folder.path("report.json")).unwrap();
    folder.run(&format!("test racy {ALL_FILES}")).refuses("`report.json` cannot be written").says("UNSAFE");
    assert!(folder.read("report.xml").contains("<failure") && folder.read("report.html").contains("</html>"));
}

#[test]
fn saving_makes_folders_and_keeps_links_and_permissions() {
    let folder = Folder::new();
    let printed = folder.run("test racy --json --out new/folder/report.json").exits(1).stdout;
    assert_eq!(printed, folder.read("new/folder/report.json"));

    folder.write("private", "old");
    fs::set_permissions(folder.path("private"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("private", folder.path("link")).unwrap();
    folder.run("record racy --out link").exits(0);
    assert_eq!(folder.read_json("private")["target"], "cases::shop::racy::run");
    assert_eq!(fs::metadata(folder.path("private")).unwrap().permissions().mode() & 0o777, 0o600);

    symlink("not-yet", folder.path("new/link")).unwrap();
    folder.run("record racy --out new/link").exits(0);
    assert_eq!(folder.read_json("new/not-yet")["target"], "cases::shop::racy::run");
}

#[test]
fn a_report_sent_to_a_stream_adds_to_the_log_behind_it() {
    for (stream, descriptor) in [("/dev/stdout", 1), ("/dev/stderr", 2), ("/dev/fd/3", 3)] {
        let folder = Folder::new();
        folder.write("log", "earlier\n");
        Ran::of(&mut folder.shell(&format!("\"$HARNESS\" test racy --junit {stream} {descriptor}>>log"))).exits(1);
        let log = folder.read("log");
        assert!(log.starts_with("earlier\n") && log.contains("<testsuites"), "{stream}: {log}");
    }
}

#[test]
fn a_rerun_line_quotes_the_path_of_the_harness() {
    let folder = Folder::new();
    let harness = folder.path("Ann's $HOME & co");
    symlink(CASES, &harness).unwrap();
    let first = Ran::of(folder.command(harness).args(["test", "racy"])).exits(1).says("$HOME & co");
    Ran::of(&mut folder.shell(first.rerun())).exits(1).says("error[duplicate_write]");
}
