//! Keeps a scenario from the internet, as its writes are repeated on purpose. A private network stays within reach.

use std::net::IpAddr;
use std::sync::{Mutex, OnceLock};

use super::thread::{inside, lock};

/// Hears of each host that is refused. It is not set if the target allows them all.
static ON_REFUSAL: OnceLock<fn(String)> = OnceLock::new();
/// The hosts that a proxy is allowed to reach, and the addresses that those have turned out to have.
static ALLOWED: Mutex<(Vec<String>, Vec<IpAddr>)> = Mutex::new((Vec::new(), Vec::new()));

pub(super) fn guard(on_refusal: fn(String)) {
    ON_REFUSAL.get_or_init(|| on_refusal);
}

pub(super) fn is_guarded() -> bool {
    ON_REFUSAL.get().is_some()
}

pub(super) fn tell_refusal(host: String) {
    ON_REFUSAL.get().into_iter().for_each(|tell| tell(host.clone()));
}

/// Lets the scenario reach `host`.
#[cfg(all(feature = "wire", unix))]
pub(crate) fn allow(host: &str) {
    inside(|| {
        let (names, addresses) = &mut *lock(&ALLOWED);
        names.push(host.to_ascii_lowercase());
        addresses.extend(host.parse::<IpAddr>());
    });
}

/// Whether `name` has been allowed, so that its addresses are to be.
pub(super) fn is_allowed(name: &str) -> bool {
    inside(|| lock(&ALLOWED).0.iter().any(|allowed| allowed.eq_ignore_ascii_case(name)))
}

pub(super) fn allow_address(ip: IpAddr) {
    inside(|| lock(&ALLOWED).1.push(ip));
}

#[cfg(has_boundary)]
pub(super) fn refuses(to: std::net::SocketAddr) -> bool {
    is_guarded() && crate::model::is_public(to.ip()) && inside(|| !lock(&ALLOWED).1.contains(&to.ip()))
}

/// Whether `name` must not be looked up. One with no dot is a container's, and one in `/etc/hosts` needs no server.
pub(super) fn refuses_name(name: &str) -> bool {
    let is_listed = || {
        let hosts = inside(|| std::fs::read_to_string("/etc/hosts")).unwrap_or_default();
        hosts
            .lines()
            .flat_map(|line| line.split('#').next().unwrap_or_default().split_whitespace())
            .any(|it| it.eq_ignore_ascii_case(name))
    };
    let is_plain = !name.contains('.') || name.parse::<IpAddr>().is_ok() || name.ends_with(".localhost");
    is_guarded() && !is_plain && !is_allowed(name) && !is_listed()
}
