//! Drivers that write down what happens to them, and a target that ends as `MISHAP` says.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use retrial::agent_target;
use retrial_cli::behave::{self, Driver, Lease, Suite};

fn note(line: &str) {
    let journal = File::options().create(true).append(true).open(std::env::var("JOURNAL").unwrap());
    journal.unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Goes wrong if `MISHAP` is `PLACE HOW`.
fn pass(place: &str) -> behave::Result {
    match std::env::var("MISHAP").unwrap_or_default().strip_prefix(place) {
        Some(" fails") => Err("it broke".into()),
        Some(" panics") => panic!("it broke"),
        Some(" aborts") => std::process::abort(),
        Some(" hangs") => loop {
            std::thread::sleep(Duration::from_millis(20));
        },
        _ => Ok(()),
    }
}

fn noting(kind: &'static str, name: &'static str) -> Driver<String> {
    let set_up = move |lease: &Lease| {
        pass(&format!("{kind} start"))?;
        assert_eq!(lease.folder().read_dir()?.count(), 0, "a lease's folder starts empty");
        File::create(lease.folder().join("litter"))?;
        let handle = format!("{name} {} {}", lease.slot(), lease.folder().display());
        note(&format!("lease {handle}"));
        Ok(handle)
    };
    Driver::new(kind, name, set_up).tear_down(move |handle| {
        // A driver may need a runtime of its own, whatever the target is.
        tokio::runtime::Builder::new_current_thread().build()?.block_on(async { note(&format!("return {handle}")) });
        pass(&format!("{kind} return"))
    })
}

behave::register!(|suite: &mut Suite| {
    if std::env::var_os("JOURNAL").is_some() {
        suite.driver(noting("store", "memory"));
        suite.driver(noting("store", "disk").capabilities(["durable"]).capacity(2));
        suite.driver(noting("ci", "inline"));
    }
});

fn setup() -> behave::Result<String> {
    pass("setup")?;
    behave::driver("store")
}

fn teardown(_store: &String) -> behave::Result {
    note("teardown");
    pass("teardown")
}

#[agent_target(setup = setup, teardown = teardown)]
fn leasing(_store: &String) -> behave::Result {
    crate::targets::refund("p1", Some("p1"))?;
    pass("delivery")
}

#[agent_target(setup = async || setup(), teardown = async |store: &String| teardown(store))]
async fn leasing_async(store: &String) -> behave::Result {
    leasing(store)
}

/// Has no `setup` or `teardown` of its own.
#[agent_target]
fn bare() -> behave::Result {
    pass("delivery")
}

/// Has no `teardown`.
#[agent_target(setup = setup)]
fn untidy(_store: &String) {}

/// Asks for its driver before any is leased.
#[agent_target(prepare = || setup().map(drop))]
fn hasty() {}
