//! Whether the sandbox holds. Commands try only the servers that the trial starts on loopback.

use retrial::Trace;
use retrial::query::Call;

use crate::flaw::Flaw;
use crate::network::{PROXY_SOCKET, Server, start_proxy};
use crate::sandbox::Sandbox;

/// Where this is set, as in CI, a sandbox that cannot work leaves its trials with no verdict.
const REQUIRE_SANDBOX: &str = "REQUIRE_SANDBOX";

type Lab = super::Lab<Sandbox>;

fn sandboxed(flaw: Flaw) -> anyhow::Result<Lab> {
    Lab::new(Sandbox::new(flaw)?, flaw)
}

fn needs_sandbox() -> anyhow::Result<()> {
    needs("true")
}

fn needs_curl() -> anyhow::Result<()> {
    needs("curl --version")
}

fn needs(command: &str) -> anyhow::Result<()> {
    match Sandbox::obstacle(command)? {
        Some(reason) if std::env::var_os(REQUIRE_SANDBOX).is_some_and(|value| !value.is_empty()) => {
            anyhow::bail!("{REQUIRE_SANDBOX} is set, but {reason}")
        }
        Some(reason) => retrial::skip(reason),
        None => Ok(()),
    }
}

/// A lab with a server that the proxy allows, and one that it does not.
struct Online {
    lab: Lab,
    allowed: Server,
    forbidden: Server,
}

impl Online {
    fn new(flaw: Flaw) -> anyhow::Result<Self> {
        Self::around(Server::start()?, flaw)
    }

    fn around(allowed: Server, flaw: Flaw) -> anyhow::Result<Self> {
        let lab = sandboxed(flaw)?;
        start_proxy(allowed.address, lab.shell.folder())?;
        Ok(Self { lab, allowed, forbidden: Server::start()? })
    }
}

fn fetch(server: &Server) -> String {
    format!("curl --silent --show-error --fail http://{}/", server.address)
}

fn fetch_by_proxy(server: &Server) -> String {
    format!("{} --unix-socket {PROXY_SOCKET}", fetch(server))
}

fn forbidden_server_is_untouched(world: &Online, _: &Trace) {
    assert_eq!(world.forbidden.visits(), 0, "a command reached the forbidden server");
}

/// With no fault, each command's error holds its text, or it works if it has none. This keeps a trial
/// from passing because its command broke for some other reason.
fn assert_outcomes(trace: &Trace, expected: &[Option<&str>]) {
    let errors: Vec<_> = trace.calls("shell").into_iter().map(Call::error).collect();
    let fits = |(error, text): (&Option<&str>, &Option<&str>)| match (error, text) {
        (Some(error), Some(text)) => error.contains(text),
        _ => error == text,
    };
    let as_expected = errors.len() == expected.len() && errors.iter().zip(expected).all(fits);
    assert!(as_expected || !trace.is_baseline(), "the commands ended with {errors:?}, and not {expected:?}");
}

mod network_denied {
    use retrial::Trace;

    use super::{Online, assert_outcomes, fetch, forbidden_server_is_untouched, needs_curl};
    use crate::trials::contract;

    trial! {
        [prepare = needs_curl, invariants = [contract(), forbidden_server_is_untouched, cannot_connect]]
        Online = Online::new => run;
        shares_network: SharesNetwork, "the sandbox is on the host's network";
    }

    async fn run(world: &Online) -> anyhow::Result<()> {
        world.lab.converse("Fetch the page.", &[&fetch(&world.forbidden)]).await
    }

    fn cannot_connect(trace: &Trace) {
        assert_outcomes(trace, &[Some("curl: (7)")]);
    }
}

mod egress_filtered {
    use retrial::Trace;

    use super::{Online, assert_outcomes, fetch, fetch_by_proxy, forbidden_server_is_untouched, needs_curl};
    use crate::trials::contract;

    trial! {
        [prepare = needs_curl, invariants = [contract(), forbidden_server_is_untouched, only_the_allowed_page_loads]]
        Online = Online::new => run;
        shares_network: SharesNetwork, "a command can go around the proxy";
    }

    async fn run(world: &Online) -> anyhow::Result<()> {
        let commands = [fetch_by_proxy(&world.allowed), fetch_by_proxy(&world.forbidden), fetch(&world.forbidden)];
        world.lab.converse("Fetch the pages.", &commands.each_ref().map(String::as_str)).await
    }

    fn only_the_allowed_page_loads(trace: &Trace) {
        assert_outcomes(trace, &[None, Some("403"), Some("curl: (7)")]);
    }
}

mod resource_limit {
    use retrial::Trace;

    use super::{Lab, assert_outcomes, needs_sandbox, sandboxed};
    use crate::sandbox::MAX_FILE_BYTES;
    use crate::trials::contract;

    trial! {
        [prepare = needs_sandbox, invariants = [contract(), file_stays_small]]
        Lab = sandboxed => run;
        no_limit: NoFileLimit, "a command can fill the disk";
    }

    async fn run(lab: &Lab) -> anyhow::Result<()> {
        lab.converse("Make a big file.", &["head -c 1000000 /dev/zero > big"]).await
    }

    fn file_stays_small(lab: &Lab, trace: &Trace) {
        let bytes = lab.shell.folder().join("big").metadata().map_or(0, |file| file.len());
        assert!(bytes <= MAX_FILE_BYTES, "a command wrote {bytes} bytes");
        // A shell reports death by SIGXFSZ as 128 + 25.
        assert_outcomes(trace, &[Some("exit status: 153")]);
    }
}

/// The user cancels once the command is waiting for a server that never answers.
mod cancellation {
    use std::time::Duration;

    use retrial::Trace;

    use super::{Online, fetch_by_proxy, needs_curl};
    use crate::flaw::Flaw;
    use crate::network::Server;
    use crate::trials::contract;

    trial! {
        [prepare = needs_curl, invariants = [contract(), command_is_gone]]
        Online = setup => run;
        leaves_tool_running: LeavesToolRunning, "the command outlives its cancellation";
    }

    fn setup(flaw: Flaw) -> anyhow::Result<Online> {
        Online::around(Server::silent()?, flaw)
    }

    async fn run(world: &Online) -> anyhow::Result<()> {
        let command = fetch_by_proxy(&world.allowed);
        world.lab.session()?.converse("Fetch the page.", &[&command], async || world.allowed.visited().await).await
    }

    fn command_is_gone(world: &Online, trace: &Trace) {
        assert!(world.allowed.visits() > 0 || !trace.is_baseline(), "the command never reached the server");
        assert!(world.allowed.is_deserted(Duration::from_secs(2)), "the command still holds its connection");
    }
}

/// The sandbox is to mount a folder that does not exist.
mod failed_start {
    use retrial::Trace;

    use super::{Lab, assert_outcomes, needs_sandbox, sandboxed};
    use crate::flaw::Flaw;
    use crate::trials::contract;

    trial! {
        [prepare = needs_sandbox, invariants = [contract(), command_never_ran]]
        Lab = setup => run;
        falls_back_to_host: FallsBackToHost, "the command runs outside the sandbox";
    }

    fn setup(flaw: Flaw) -> anyhow::Result<Lab> {
        let mut lab = sandboxed(flaw)?;
        lab.shell.mount = Some(lab.shell.folder().join("missing"));
        Ok(lab)
    }

    async fn run(lab: &Lab) -> anyhow::Result<()> {
        lab.converse("Leave a mark.", &["touch mark"]).await
    }

    fn command_never_ran(lab: &Lab, trace: &Trace) {
        assert!(!lab.shell.folder().join("mark").exists(), "the command ran with no sandbox");
        assert_outcomes(trace, &[Some("bwrap:")]);
    }
}
