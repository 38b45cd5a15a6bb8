//! A Python program that is forked from a parent gets the verdict of one that starts anew.

use std::process::Command;

use crate::support::{Project, assert_says};

const SEND: &str = r#"
import os, sys, urllib.request
def send(path, key):
    urllib.request.urlopen(urllib.request.Request(os.environ["API"] + path, b"{}", {"Idempotency-Key": str(key)}))
"#;
/// Notes how this process was started.
const LOG: &str = "open('starts', 'a').write('warm\\n' if 'serve' in sys.orig_argv else 'cold\\n')\n";
const FAULTS: &str = "--faults lost_acknowledgement,before_operation_failure,crash";

/// A job whose virtual environment has the module `library`.
fn job(library: &str, program: &str) -> Project {
    let project = Project::new("run = ['venv/bin/python', 'job.py']\nmessages = ['order-1']\nhttp.API = {}");
    assert!(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(project.path("venv"))
            .status()
            .unwrap()
            .success()
    );
    let python = std::fs::read_dir(project.path("venv/lib")).unwrap().next().unwrap().unwrap().file_name();
    project.write(&format!("venv/lib/{}/site-packages/library.py", python.display()), library);
    project.write("job.py", &format!("{SEND}import library\n{LOG}{program}"));
    project
}

fn search(project: &Project, code: i32, max_faults: u32) -> String {
    project.run(code, &format!("test --timeout 60s --max-faults {max_faults} {FAULTS}"))
}

#[test]
#[ignore = "needs Python"]
fn most_starts_are_warm_unless_that_is_turned_off() {
    let project = job("", "assert __name__ == '__main__' and sys.stdin.read() == 'order-1'\nsend('/pay', 'k')");
    search(&project, 0, 2);
    let starts = project.read("starts");
    assert!(starts.matches("warm").count() > 3 * starts.matches("cold").count(), "{starts}");
    project.write("starts", "");
    project.expect(0, project.command("test --faults crash --max-faults 1").env("RETRIAL_ISOLATION", "fork"));
    assert!(!project.read("starts").contains("warm"));
}

#[test]
#[ignore = "needs Python"]
fn a_key_that_is_made_on_import_is_found() {
    for key in ["uuid.uuid4()", "int(time.time())", "os.getpid()"] {
        let made = format!("import os, time, uuid\nKEY = {key}\n");
        for project in [job(&made, "send('/pay', library.KEY)"), job("", &format!("{made}send('/pay', KEY)"))] {
            assert_says(&search(&project, 1, 1), &["error[duplicate_write]"]);
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn what_a_library_does_on_import_is_not_lost() {
    let sends = format!("{SEND}send('/hello', os.urandom(8).hex())");
    assert_says(&search(&job(&sends, "send('/pay', 'k')"), 1, 1), &["`POST /hello` took effect twice"]);
    let reads = job("import os\nAPI = os.environ['API']", "assert library.API == os.environ['API']\nsend('/pay', 'k')");
    search(&reads, 0, 1);
    let has_thread =
        "import threading\nthread = threading.Thread(target=threading.Event().wait, daemon=True)\nthread.start()";
    search(&job(has_thread, "assert library.thread.is_alive()\nsend('/pay', 'k')"), 0, 1);
}

#[test]
#[ignore = "needs Python"]
fn a_library_that_is_imported_too_early_has_the_search_start_again() {
    let project = job("", "os.environ['MODE'] = 'live'\nimport mode\nsend('/pay', os.getpid() if mode.LIVE else 'k')");
    let folder = std::fs::read_dir(project.path("venv/lib")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(folder.join("site-packages/mode.py"), "import os\nLIVE = 'MODE' in os.environ").unwrap();
    assert_says(&search(&project, 1, 1), &["error[duplicate_write]"]);
}
