//! What a compiled-in shim costs outside a scenario.

use std::hint::black_box;
use std::io::Result;
use std::time::Instant;

use crate::row;

const CALLS: u32 = 20_000_000;

#[retrial::write(identity = id)]
#[inline(never)]
fn shimmed(id: u32) -> Result<u32> {
    Ok(id + 1)
}

#[tracing::instrument]
#[inline(never)]
fn instrumented(id: u32) -> Result<u32> {
    Ok(id + 1)
}

#[inline(never)]
fn with_fail_point(id: u32) -> Result<u32> {
    fail::fail_point!("send");
    Ok(id + 1)
}

#[inline(never)]
fn plain(id: u32) -> Result<u32> {
    Ok(id + 1)
}

/// The best of several rounds, in nanoseconds for a call.
fn time(function: fn(u32) -> Result<u32>) -> f64 {
    let round = |_| {
        let started = Instant::now();
        (0..CALLS).for_each(|id| drop(black_box(function(black_box(id)))));
        started.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    (0..5).map(round).fold(f64::INFINITY, f64::min)
}

pub fn outside_a_scenario() -> anyhow::Result<()> {
    let ours = time(shimmed);
    let others = [
        ("plain function", plain as fn(_) -> _),
        ("tracing::instrument", instrumented),
        ("fail_point!", with_fail_point),
    ];
    for (name, function) in others {
        let theirs = time(function);
        let ratio = format!("{:.2} times its time", ours / theirs);
        row("A shim outside a scenario", &format!("{ours:.1} ns"), &format!("{name}: {theirs:.1} ns"), &ratio);
    }
    Ok(())
}
