//! Annotated targets that use the wire's parts. Each is a test: a buggy one must be unsafe, and its twin safe.

use std::io;
use std::process::{Command, ExitCode};

use retrial::{Trace, agent_target, write};
use retrial_cli::wire::{Fake, Proxy, Service};

fn main() -> ExitCode {
    retrial_cli::main()
}

fn fake() -> io::Result<Fake> {
    Fake::start(&[("POST /charges", r#"{"id": "ch_1"}"#)])
}

fn proxy(fake: &Fake) -> io::Result<Proxy> {
    Proxy::http(&fake.url(), "")
}

fn post(url: &str, key: Option<&str>) -> io::Result<()> {
    let request = minreq::post(format!("{url}/charges")).with_headers(key.map(|key| ("Idempotency-Key", key)));
    let response = request.with_body("order-1").send().map_err(io::Error::other)?;
    if response.status_code == 200 { Ok(()) } else { Err(io::Error::other("a bad status")) }
}

#[agent_target(strict, setup = fake, boot = proxy, max_faults = 1, xfail = "it sends no key")]
fn a_request_with_no_annotation_is_a_site(_: &Fake, proxy: &Proxy) -> io::Result<()> {
    post(&proxy.url(), None)
}

#[agent_target(strict, setup = fake, boot = proxy, max_faults = 1, scenarios = ["crash@POST%20/charges#1:before"])]
fn its_key_counts(_: &Fake, proxy: &Proxy) -> io::Result<()> {
    post(&proxy.url(), Some("order-1"))
}

fn world() -> io::Result<(Fake, Proxy)> {
    let fake = fake()?;
    proxy(&fake).map(|proxy| (fake, proxy))
}

#[agent_target(strict, setup = world, max_faults = 1, scenarios = ["lost_acknowledgement@POST%20/charges#1"])]
fn a_proxy_may_belong_to_the_world(world: &(Fake, Proxy)) -> io::Result<()> {
    post(&world.1.url(), Some("order-1"))
}

/// It declares a key that the request does not show, so a second count would be a duplicate.
#[write(identity = "order-1", key = "order-1", skip(url))]
fn charge(url: &str) -> io::Result<()> {
    post(url, None)
}

fn the_fake_got_it((fake, _): &(Fake, Proxy), _: &Trace) -> bool {
    fake.requests().first().is_some_and(|request| request.path == "/charges" && request.body == b"order-1")
}

#[agent_target(strict, setup = world, max_faults = 1, invariants = [the_fake_got_it])]
fn a_request_in_an_annotated_write_is_counted_once(world: &(Fake, Proxy)) -> io::Result<()> {
    charge(&world.1.url())
}

fn service(fake: &Fake, mode: &str) -> io::Result<(Service, Proxy)> {
    let (proxy, script) = (proxy(fake)?, concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/service.py"));
    Ok((Service::start(Command::new("python3").args([script, mode]).env("API", proxy.url()))?, proxy))
}

#[agent_target(strict, setup = fake, boot = |fake: &Fake| service(fake, "memory"), faults = [crash], max_faults = 1, xfail = "a kill takes its memory")]
fn a_service_dies_in_a_crash(_: &Fake, worker: &(Service, Proxy)) -> io::Result<()> {
    post(&worker.0.url(), None)
}

#[agent_target(strict, setup = fake, boot = |fake: &Fake| service(fake, "key"), faults = [crash], max_faults = 1)]
fn a_service_with_a_key_survives_one(_: &Fake, worker: &(Service, Proxy)) -> io::Result<()> {
    post(&worker.0.url(), None)
}
