//! Sockets and pipes, and waits for them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::slice;
use std::time::Duration;

use libc::{epoll_event, iovec, msghdr, nfds_t, pollfd, sigset_t, sockaddr, socklen_t, timespec};

use super::files::{self, refuse};
use super::real::{self, aside, fail, length_at, timespec_of};
use crate::boundary::mishaps::{self, Reading};
use crate::boundary::os::{self, Interest, Kind};
use crate::boundary::outside::{self, Address};
use crate::boundary::scheduler::{self, Wait};
use crate::boundary::thread::{Thread, is_dead};
use crate::boundary::{clock, remote};
use crate::supervisor::Endpoint;

/// Notes that the calling thread's process owns the socket `file`, and gives that.
fn own(file: c_int) -> c_int {
    if let Some(thread) = Thread::intercepted().filter(|_| file >= 0) {
        aside(|| outside::note_socket(file, thread.process()));
    }
    file
}

unsafe fn option<T>(socket: c_int, name: c_int) -> Option<T> {
    let (mut value, mut length): (T, _) = (std::mem::zeroed(), size_of::<T>() as socklen_t);
    (libc::getsockopt(socket, libc::SOL_SOCKET, name, (&raw mut value).cast(), &mut length) == 0).then_some(value)
}

unsafe fn address_at(address: *const sockaddr, length: socklen_t) -> Option<(Address, Endpoint)> {
    let internet = |ip: std::net::IpAddr, port| {
        let address = SocketAddr::new(ip.to_canonical(), u16::from_be(port));
        (Address::Internet(address), Endpoint::of_ip(address))
    };
    match address.as_ref()?.sa_family.into() {
        libc::AF_INET => {
            let address = address.cast::<libc::sockaddr_in>().read_unaligned();
            Some(internet(Ipv4Addr::from(u32::from_be(address.sin_addr.s_addr)).into(), address.sin_port))
        }
        libc::AF_INET6 => {
            let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
            Some(internet(Ipv6Addr::from(address.sin6_addr.s6_addr).into(), address.sin6_port))
        }
        libc::AF_UNIX => {
            let path =
                slice::from_raw_parts(address.cast::<u8>(), length as usize).get(size_of::<libc::sa_family_t>()..)?;
            let name = path.iter().copied().filter(|byte| *byte != 0).collect();
            Some((Address::Unix(name), Endpoint::of_unix(path, ".".as_ref())))
        }
        _ => None,
    }
}

pub unsafe extern "C" fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    if is_dead() { fail(libc::EIO) } else { own(real::socket(family, kind, protocol)) }
}

pub unsafe extern "C" fn listen(socket: c_int, backlog: c_int) -> c_int {
    let status = real::listen(socket, backlog);
    if let Some(thread) = Thread::intercepted().filter(|_| status == 0) {
        let mut name: libc::sockaddr_storage = std::mem::zeroed();
        let mut length = size_of_val(&name) as socklen_t;
        libc::getsockname(socket, (&raw mut name).cast(), &mut length);
        aside(|| {
            address_at((&raw const name).cast(), length)
                .map(|address| outside::note_listener(socket, address, thread.process()))
        });
    }
    status
}

/// The address at `to`, if a thread of the scenario must not reach that.
unsafe fn refused(to: *const sockaddr, length: socklen_t) -> Option<SocketAddr> {
    let is_internet = [libc::AF_INET, libc::AF_INET6].contains(&to.as_ref()?.sa_family.into());
    match Thread::intercepted().filter(|_| is_internet).and_then(|_| address_at(to, length))? {
        (Address::Internet(to), _) => remote::refuses(to).then_some(to),
        _ => None,
    }
}

pub unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const libc::addrinfo,
    found: *mut *mut libc::addrinfo,
) -> c_int {
    let host = Thread::intercepted().filter(|_| !name.is_null()).map(|_| CStr::from_ptr(name).to_string_lossy());
    if let Some(host) = host.as_deref().filter(|host| remote::refuses_name(host)) {
        remote::tell_refusal(host.to_owned());
        return libc::EAI_NONAME;
    }
    let status = real::getaddrinfo(name, service, hints, found);
    if status == 0 && host.is_some_and(|host| remote::is_allowed(&host)) {
        for entry in std::iter::successors((*found).as_ref(), |entry| entry.ai_next.as_ref()) {
            if let Some((Address::Internet(address), _)) = address_at(entry.ai_addr, entry.ai_addrlen) {
                remote::allow_address(address.ip());
            }
        }
    }
    status
}

pub unsafe extern "C" fn connect(socket: c_int, to: *const sockaddr, length: socklen_t) -> c_int {
    if let Some(to) = refused(to, length) {
        remote::tell_refusal(to.to_string());
        return fail(libc::ENETUNREACH);
    }
    if Thread::intercepted().is_some() && option(socket, libc::SO_TYPE) == Some(libc::SOCK_STREAM) {
        aside(|| address_at(to, length).map(|address| outside::note_connection(socket, address)));
    }
    real::connect(socket, to, length)
}

pub unsafe extern "C" fn accept(socket: c_int, from: *mut sockaddr, length: *mut socklen_t) -> c_int {
    accept4(socket, from, length, 0)
}

pub unsafe extern "C" fn accept4(socket: c_int, from: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int {
    // A loop that accepts tends to ignore errors, and the connections of the world's listener are not for the dead.
    Thread::intercepted().filter(|thread| thread.is_dead()).inspect(|thread| scheduler::yield_now(thread));
    own(receive(socket, &[], 0, || {
        if is_dead() { fail(libc::EIO) } else { real::accept4(socket, from, length, flags) as isize }
    }) as c_int)
}

/// Waits in the scheduler until `try_now`, which does not block, finds something or `limit` is over.
fn poll_with(
    thread: &'static Thread,
    files: &[Interest],
    limit: Option<Duration>,
    try_now: impl Fn() -> c_int,
) -> c_int {
    let deadline = limit.map(clock::poll_deadline);
    loop {
        match try_now() {
            0 if limit.is_some_and(|limit| limit.is_zero()) => scheduler::yield_now(thread),
            0 if scheduler::wait(thread, Wait::Files(files.to_vec()), deadline) => continue,
            0 => {}
            found => return found,
        }
        return try_now();
    }
}

fn milliseconds(limit: c_int) -> Option<Duration> {
    limit.try_into().ok().map(Duration::from_millis)
}

unsafe fn interests(files: *const pollfd, count: nfds_t) -> Vec<Interest> {
    (0..count as usize).map(|position| *files.add(position)).map(|file| Interest(file.fd, file.events)).collect()
}

pub unsafe extern "C" fn poll(files: *mut pollfd, count: nfds_t, limit: c_int) -> c_int {
    let Some(thread) = Thread::intercepted() else { return real::poll(files, count, limit) };
    poll_with(thread, &interests(files, count), milliseconds(limit), || real::poll(files, count, 0))
}

pub unsafe extern "C" fn ppoll(
    files: *mut pollfd,
    count: nfds_t,
    limit: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    let Some(thread) = Thread::intercepted() else { return real::ppoll(files, count, limit, mask) };
    let limit = length_at(limit).map(|limit| Duration::from_millis(limit.as_nanos().div_ceil(1_000_000) as u64));
    poll_with(thread, &interests(files, count), limit, || real::ppoll(files, count, &timespec_of(Duration::ZERO), mask))
}

pub unsafe extern "C" fn epoll_wait(epoll: c_int, events: *mut epoll_event, count: c_int, limit: c_int) -> c_int {
    let Some(thread) = Thread::intercepted() else { return real::epoll_wait(epoll, events, count, limit) };
    poll_with(thread, &[Interest::input(epoll)], milliseconds(limit), || real::epoll_wait(epoll, events, count, 0))
}

pub unsafe extern "C" fn epoll_pwait(
    epoll: c_int,
    events: *mut epoll_event,
    count: c_int,
    limit: c_int,
    mask: *const sigset_t,
) -> c_int {
    let Some(thread) = Thread::intercepted() else { return real::epoll_pwait(epoll, events, count, limit, mask) };
    poll_with(thread, &[Interest::input(epoll)], milliseconds(limit), || {
        real::epoll_pwait(epoll, events, count, 0, mask)
    })
}

/// Makes a call that takes from `file` into these parts. If that would block, the scheduler does the waiting.
unsafe fn receive(file: c_int, parts: &[iovec], flags: c_int, call: impl FnOnce() -> isize) -> isize {
    let Some(thread) = Thread::intercepted() else { return call() };
    let kind = os::describe(file);
    if matches!(kind, Kind::File(..) | Kind::Other) {
        return call();
    }
    if flags & libc::MSG_DONTWAIT == 0 && libc::fcntl(file, libc::F_GETFL) & libc::O_NONBLOCK == 0 {
        let limit = option::<libc::timeval>(file, libc::SO_RCVTIMEO)
            .map(|limit| Duration::from_secs(limit.tv_sec as u64) + Duration::from_micros(limit.tv_usec as u64));
        let deadline = limit.filter(|limit| !limit.is_zero()).map(clock::deadline);
        while os::ready(vec![Interest::input(file)], Duration::ZERO).is_empty() {
            if !scheduler::wait(thread, Wait::Files(vec![Interest::input(file)]), deadline) {
                return fail(libc::EAGAIN);
            }
        }
    }
    if let Kind::Socket(inode) = kind
        && outside::is_committing(inode)
    {
        let mut answer = [0_u8; 1 << 10];
        match real::recv(file, answer.as_mut_ptr().cast(), answer.len(), libc::MSG_PEEK | libc::MSG_DONTWAIT) {
            // What comes before `call` would not be seen.
            failure @ ..0 => return failure,
            length => outside::hear_commit(inode, &answer[..length as usize]),
        }
    }
    let room = parts.iter().find(|part| part.iov_len > 0);
    let instead = match (kind, room) {
        (Kind::Socket(inode), Some(room)) => mishaps::read(file, inode, room.iov_len, flags & libc::MSG_PEEK != 0),
        _ => None,
    };
    let received = match instead.zip(room) {
        None => call(),
        Some((Reading::WouldBlock, _)) => return fail(libc::EAGAIN),
        Some((Reading::Reset, _)) => {
            aside(|| outside::note_traffic(file, kind, false));
            return fail(libc::ECONNRESET);
        }
        Some((Reading::Bytes(bytes), room)) => {
            room.iov_base.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            bytes.len() as isize
        }
    };
    if received >= 0 {
        aside(|| outside::note_traffic(file, kind, false));
    }
    received
}

pub unsafe extern "C" fn read(file: c_int, bytes: *mut c_void, length: usize) -> isize {
    receive(file, &whole(bytes, length), if length == 0 { libc::MSG_DONTWAIT } else { 0 }, || {
        real::read(file, bytes, length)
    })
}

pub unsafe extern "C" fn readv(file: c_int, parts: *const iovec, count: c_int) -> isize {
    receive(file, parts_at(parts, count.max(0) as usize), 0, || real::readv(file, parts, count))
}

pub unsafe extern "C" fn recv(socket: c_int, bytes: *mut c_void, length: usize, flags: c_int) -> isize {
    receive(socket, &whole(bytes, length), flags, || real::recv(socket, bytes, length, flags))
}

pub unsafe extern "C" fn recvfrom(
    file: c_int,
    to: *mut c_void,
    length: usize,
    flags: c_int,
    a: usize,
    b: usize,
) -> isize {
    receive(file, &whole(to, length), flags, || real::recvfrom(file, to, length, flags, a, b))
}

pub unsafe extern "C" fn recvmsg(socket: c_int, message: *mut msghdr, flags: c_int) -> isize {
    receive(socket, parts_at((*message).msg_iov, (*message).msg_iovlen), flags, || {
        real::recvmsg(socket, message, flags)
    })
}

/// Makes a call that puts these parts into `file`, unless the dead make it.
unsafe fn transmit(file: c_int, parts: &[iovec], call: impl FnOnce() -> isize) -> isize {
    let Some(thread) = Thread::intercepted().filter(|_| file > libc::STDERR_FILENO) else { return call() };
    let (kind, length) = (os::describe(file), || parts.iter().map(|part| part.iov_len).sum::<usize>());
    match kind {
        Kind::File(..) => files::change_open(file, kind, length() as isize, call),
        Kind::Event if !thread.is_dead() => scheduler::adopting(call),
        Kind::Event | Kind::Other => call(),
        Kind::Pipe if thread.is_dead() => refuse(length() as isize),
        // A connection that the world opened stays usable, as a rollback over it stands for the one that a kill brings.
        Kind::Socket(inode) if thread.is_dead() && aside(|| outside::is_a_workers(inode)) => refuse(length() as isize),
        Kind::Pipe | Kind::Socket(_) => {
            if let Kind::Socket(inode) = kind {
                if !thread.is_dead() && !mishaps::has_ended(inode) {
                    let parts = parts.iter().filter(|part| part.iov_len > 0);
                    let parts: Vec<_> = parts.map(|it| slice::from_raw_parts(it.iov_base.cast(), it.iov_len)).collect();
                    outside::announce_send(inode, &parts).inspect(|mishap| mishaps::begin(file, inode, *mishap));
                }
                if mishaps::has_ended(inode) {
                    aside(|| outside::note_traffic(file, kind, false));
                    return length() as isize;
                }
            }
            let sent = call();
            aside(|| outside::note_traffic(file, kind, true));
            sent
        }
    }
}

fn whole(bytes: *const c_void, length: usize) -> [iovec; 1] {
    [iovec { iov_base: bytes.cast_mut(), iov_len: length }]
}

unsafe fn parts_at<'a>(parts: *const iovec, count: usize) -> &'a [iovec] {
    if count == 0 { &[] } else { slice::from_raw_parts(parts, count) }
}

pub unsafe extern "C" fn write(file: c_int, bytes: *const c_void, length: usize) -> isize {
    transmit(file, &whole(bytes, length), || real::write(file, bytes, length))
}

pub unsafe extern "C" fn writev(file: c_int, parts: *const iovec, count: c_int) -> isize {
    transmit(file, parts_at(parts, count.max(0) as usize), || real::writev(file, parts, count))
}

pub unsafe extern "C" fn send(socket: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize {
    transmit(socket, &whole(bytes, length), || real::send(socket, bytes, length, flags))
}

pub unsafe extern "C" fn sendto(
    socket: c_int,
    bytes: *const c_void,
    length: usize,
    flags: c_int,
    to: usize,
    size: socklen_t,
) -> isize {
    if refused(to as *const sockaddr, size).is_some() {
        return fail(libc::ENETUNREACH);
    }
    transmit(socket, &whole(bytes, length), || real::sendto(socket, bytes, length, flags, to, size))
}

pub unsafe extern "C" fn sendmsg(socket: c_int, message: *const msghdr, flags: c_int) -> isize {
    if refused((*message).msg_name.cast(), (*message).msg_namelen).is_some() {
        return fail(libc::ENETUNREACH);
    }
    transmit(socket, parts_at((*message).msg_iov, (*message).msg_iovlen), || real::sendmsg(socket, message, flags))
}

pub unsafe extern "C" fn sendfile64(to: c_int, from: c_int, offset: *mut i64, length: usize) -> isize {
    transmit(to, &[], || real::sendfile64(to, from, offset, length))
}

pub unsafe extern "C" fn copy_file_range(
    from: c_int,
    a: usize,
    to: c_int,
    b: usize,
    length: usize,
    flags: u32,
) -> isize {
    // Older C libraries lack the function.
    let copy = || real::syscall(libc::SYS_copy_file_range, from as usize, a, to as usize, b, length, flags as usize);
    transmit(to, &[], || copy() as isize)
}
