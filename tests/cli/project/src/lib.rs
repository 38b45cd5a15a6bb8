//! A bakery that is safe to retry, unless the variable `BAKERY_BUG` is set.

use std::fs::{self, File};
use std::io::{Result, Write};
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;

use retrial::{Trace, agent_target, write};

/// Bakes an order once for each key.
#[write(identity = order, key = key)]
pub fn bake(order: &str, key: Option<&str>) -> Result<()> {
    Ok(())
}

/// Takes one order. With the variable `BAKERY_MEMORY`, it relies on a static to bake it only once.
#[agent_target(max_faults = 1)]
pub fn take_order() -> Result<()> {
    if std::env::var_os("BAKERY_MEMORY").is_some() {
        return if notebook::HAS_BAKED.swap(true, SeqCst) { Ok(()) } else { bake("rye", None) };
    }
    bake("rye", std::env::var_os("BAKERY_BUG").is_none().then_some("rye"))
}

/// A file in the folder that `BAKERY_LOGS` names, if it names one.
fn log_file(name: &str) -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("BAKERY_LOGS")?).join(name))
}

fn log_scenario(trace: &Trace) -> Result<()> {
    let Some(file) = log_file("scenarios") else { return Ok(()) };
    let line = format!("{}\n", trace.scenario());
    File::options().append(true).create(true).open(file)?.write_all(line.as_bytes())
}

/// A file that only one scenario can have at a time.
struct Claim(Option<PathBuf>);

impl Claim {
    fn take(name: &str) -> Result<Self> {
        let file = log_file(name);
        file.as_ref().map(File::create_new).transpose().map(|_| Self(file))
    }

    fn of_job() -> Result<Self> {
        Self::take(&format!("job-{}", retrial::job_index()))
    }

    fn release(&self) -> Result<()> {
        self.0.iter().try_for_each(fs::remove_file)
    }
}

fn bake_all() -> Result<()> {
    ["rye", "spelt", "wheat"].into_iter().try_for_each(|order| bake(order, Some(order)))
}

#[agent_target(
    shards = 3,
    faults = [timeout, lost_acknowledgement],
    setup = Claim::of_job,
    teardown = Claim::release,
    invariants = [log_scenario],
)]
fn big_order(_: &Claim) -> Result<()> {
    bake_all()
}

#[agent_target(shards = 2, jobs = 1, faults = [timeout], setup = || Claim::take("oven"), teardown = Claim::release)]
fn one_oven(_: &Claim) -> Result<()> {
    bake_all()
}

#[cfg(test)]
mod tests {
    use retrial::agent_target;
    use retrial_cli::assert_safe;

    #[agent_target(max_faults = 1)]
    fn only_in_tests() -> super::Result<()> {
        super::take_order()
    }

    #[test]
    fn private_code_is_safe() {
        assert_safe("one_oven");
        assert_safe("only_in_tests");
    }

    #[test]
    #[cfg(feature = "extra")]
    fn with_a_feature() {
        assert_safe("take_order");
    }
}
