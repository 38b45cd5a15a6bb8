//! Targets that strain the engine. The tests beside this crate say what each must come to.

mod chance;
mod children;
mod clock;
mod crashes;
mod kills;
mod leaks;
mod ledger;
mod pools;
mod real_io;
mod restarts;
mod sites;
mod spawned;
mod thread_locals;
mod unruly;
mod waits;

fn main() -> std::process::ExitCode {
    // The other end of a connection, in a process that the engine cannot see into.
    if std::env::args().nth(1).as_deref() == Some("--slow-server") {
        real_io::serve_standard_output();
    }
    if std::env::var_os("FILLS_EARLY").is_some() {
        leaks::EARLY.get_or_init(Default::default);
    }
    retrial_cli::main()
}
