//! Which addresses are this machine's, and which are out on the internet.

use std::net::IpAddr;

/// From this port on the system picks them, anew in every run.
pub const FIRST_EPHEMERAL_PORT: u16 = 1 << 15;

/// Whether a connection to `ip` stays on this machine. Only an address of its own can be bound.
#[cfg(has_supervisor)]
pub fn is_of_this_machine(ip: IpAddr) -> bool {
    let is_shared = ip.is_multicast() || matches!(ip, IpAddr::V4(ip) if ip.octets()[3] == u8::MAX);
    ip.is_loopback() || ip.is_unspecified() || (!is_shared && std::net::UdpSocket::bind((ip, 0)).is_ok())
}

/// Whether `ip` is neither this machine's nor one of a private network, as a container's beside it is.
#[cfg_attr(not(any(has_supervisor, has_boundary)), allow(dead_code))]
pub fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        ip if ip.is_loopback() || ip.is_unspecified() || ip.is_multicast() => false,
        IpAddr::V4(ip) => !ip.is_private() && !ip.is_link_local() && !ip.is_broadcast(),
        IpAddr::V6(ip) => !ip.is_unique_local() && !ip.is_unicast_link_local(),
    }
}
