//! A throwaway Redis.

use std::io;

use crate::boundary::thread::inside;
use crate::wire::protocols::address::{Address, LOOPBACK};
use crate::wire::protocols::throwaway::{Recipe, Throwaway, installed, new_folder};

const MISSING: &str = "neither `redis-server` nor `valkey-server` is on PATH. Install one, as with `apt install \
    redis-server` or `brew install redis`";

/// Starts an empty one that saves nothing.
pub(crate) fn start() -> io::Result<Throwaway> {
    let program = installed(&["redis-server", "valkey-server"], Vec::new()).ok_or_else(|| io::Error::other(MISSING))?;
    let arguments = |port: u16| {
        ["--bind", LOOPBACK, "--port", &port.to_string(), "--save", "", "--appendonly", "no"].map(str::to_owned).into()
    };
    let address = Address { scheme: "redis".to_owned(), path: "/0".to_owned(), ..Address::local(0) };
    Throwaway::start(
        &Recipe { name: "Redis", program: &program, arguments, signal: "KILL" },
        inside(new_folder)?,
        address,
    )
}
