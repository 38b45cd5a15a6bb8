//! The harness as a test, with a test for each target.

use retrial::agent_target;

#[agent_target(xfail = "it sends no key", shards = 2)]
fn known() -> std::io::Result<()> {
    bakery::bake("rye", None)
}

#[agent_target(prepare = || -> () { retrial::skip("there is no flour") })]
fn idle() {}

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
