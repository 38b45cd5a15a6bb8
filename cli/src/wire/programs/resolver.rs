//! Answers name lookups. Each name gets an address that leads nowhere, by which its connections are known again.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Mutex, PoisonError};

use simple_dns::rdata::{A, RData};
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

use crate::wire::protocols::listener::Listener;

/// The start of 198.18.0.0/15, which RFC 2544 keeps off the internet.
const FIRST: u32 = u32::from_be_bytes([198, 18, 0, 1]);
const MOST_NAMES: usize = 1 << 16;

/// All the names so far, in the order of their addresses. What `prepare` has started may remember one.
static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The name that `ip` has been given for.
pub(super) fn name_of(ip: IpAddr) -> Option<String> {
    let IpAddr::V4(ip) = ip else { return None };
    NAMES.lock().unwrap_or_else(PoisonError::into_inner).get(ip.to_bits().checked_sub(FIRST)? as usize).cloned()
}

fn address_of(name: &str) -> Option<Ipv4Addr> {
    let own = rustix::system::uname().nodename().to_string_lossy().to_ascii_lowercase();
    if name == own || name.rsplit('.').next() == Some("localhost") {
        return Some(Ipv4Addr::LOCALHOST);
    }
    let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    if names.len() < MOST_NAMES && names.iter().all(|known| known != name) {
        names.push(name.to_owned());
    }
    names.iter().position(|known| known == name).map(|position| (FIRST + position as u32).into())
}

/// Whether a resolver has made `name` of another, with a domain that it is told to search.
fn is_guess(name: &str) -> bool {
    let settings = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let lines = settings.lines().filter_map(|line| line.strip_prefix("search").or(line.strip_prefix("domain")));
    let domains = lines.flat_map(str::split_whitespace).map(|domain| domain.trim_end_matches('.').to_ascii_lowercase());
    domains
        .filter(|it| !it.is_empty())
        .any(|domain| name.strip_suffix(&format!(".{domain}")).is_some_and(|it| it.contains('.')))
}

/// None if `bytes` are no query.
fn answer(bytes: &[u8]) -> Option<Vec<u8>> {
    let query = Packet::parse(bytes).ok().filter(|packet| !packet.has_flags(PacketFlag::RESPONSE))?;
    let (question, mut reply) = (query.questions.first()?, Packet::new_reply(query.id()));
    let name = question.qname.to_string().to_ascii_lowercase();
    reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    if name.ends_with(".arpa") || is_guess(&name) {
        *reply.rcode_mut() = RCODE::NameError;
    } else if question.qtype == QTYPE::TYPE(TYPE::A) {
        let address = RData::A(A::from(address_of(&name)?));
        reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, 60, address));
    }
    reply.build_bytes_vec().ok()
}

/// Opens a UDP port that answers queries, and drops all else.
pub(super) fn listen() -> io::Result<Listener> {
    let socket = std::net::UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.set_nonblocking(true)?;
    let (port, socket) = (socket.local_addr()?.port(), UdpSocket::from_std(socket)?);
    Ok(Listener::of(port, async move {
        let mut query = [0; 1 << 10];
        loop {
            let Ok((length, from)) = socket.recv_from(&mut query).await else { continue };
            if let Some(answer) = answer(&query[..length]) {
                let _ = socket.send_to(&answer, from).await;
            }
        }
    }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use simple_dns::{Name, Question};

    use super::*;

    proptest! {
        #[test]
        fn a_name_is_known_again_by_its_address(name in "[a-zA-Z][a-z0-9]{0,9}\\.test", noise: Vec<u8>) {
            let mut query = Packet::new_query(7);
            query.questions.push(Question::new(Name::new(&name).unwrap(), TYPE::A.into(), CLASS::IN.into(), false));
            let reply = answer(&query.build_bytes_vec().unwrap()).unwrap();
            let RData::A(found) = &Packet::parse(&reply).unwrap().answers[0].rdata else { panic!("it has no address") };
            prop_assert_eq!(name_of(Ipv4Addr::from(found.address).into()), Some(name.to_ascii_lowercase()));
            prop_assert!(answer(&noise).is_none_or(|reply| reply[..2] == noise[..2]));
        }
    }
}
