//! The definitions that ours stand in front of.
#![allow(non_snake_case)]

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::Duration;

use libc::{
    clockid_t, epoll_event, iovec, mode_t, msghdr, nfds_t, pid_t, pollfd, pthread_attr_t, pthread_cond_t,
    pthread_mutex_t, pthread_t, sigset_t, sockaddr, socklen_t, timespec, timeval,
};

pub type Path = *const c_char;
pub type Start = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

fn look_up(name: &CStr, cache: &AtomicPtr<c_void>) -> *mut c_void {
    let mut address = cache.load(Relaxed);
    if address.is_null() && name == c"pthread_cond_timedwait" {
        // Asked for no version, older C libraries give the first, and that of a condition variable has another layout.
        address = unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr()) };
    }
    if address.is_null() {
        address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    }
    cache.store(address, Relaxed);
    address
}

macro_rules! real {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)+) => {
        mod addresses {
            $(pub fn $name() -> *mut super::c_void {
                static CACHE: super::AtomicPtr<super::c_void> = super::AtomicPtr::new(std::ptr::null_mut());
                let name = const {
                    match super::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                        Ok(name) => name,
                        Err(_) => unreachable!(),
                    }
                };
                super::look_up(name, &CACHE)
            })+
        }

        $(pub unsafe fn $name($($argument: $type),*) -> $output {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $output;
            std::mem::transmute::<*mut c_void, Function>(addresses::$name())($($argument),*)
        })+

        /// Finds them all now, so that no forked process has to.
        pub fn look_up_all() {
            $(addresses::$name();)+
        }
    };
}

// `syscall` and the `open`s are variadic. On these platforms such arguments are passed as fixed ones are.
real! {
    fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int;
    fn gettimeofday(time: *mut timeval, zone: *mut c_void) -> c_int;
    fn time(time: *mut i64) -> i64;
    fn nanosleep(length: *const timespec, left: *mut timespec) -> c_int;
    fn clock_nanosleep(clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int;
    fn usleep(microseconds: c_uint) -> c_int;
    fn sleep(seconds: c_uint) -> c_uint;
    fn pthread_cond_timedwait(on: *mut pthread_cond_t, lock: *mut pthread_mutex_t, until: *const timespec) -> c_int;
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long;
    fn sched_yield() -> c_int;
    fn sched_getaffinity(process: libc::pid_t, size: usize, cores: *mut libc::cpu_set_t) -> c_int;
    fn pthread_create(handle: *mut pthread_t, how: *const pthread_attr_t, start: Start, with: *mut c_void) -> c_int;
    fn pthread_detach(handle: pthread_t) -> c_int;
    fn pthread_join(handle: pthread_t, result: *mut *mut c_void) -> c_int;
    fn getrandom(bytes: *mut u8, length: usize, flags: c_uint) -> isize;
    fn getentropy(bytes: *mut u8, length: usize) -> c_int;
    fn getpid() -> pid_t;
    fn fork() -> pid_t;
    fn posix_spawn(id: *mut pid_t, path: Path, files: usize, how: usize, words: usize, variables: usize) -> c_int;
    fn posix_spawnp(id: *mut pid_t, path: Path, files: usize, how: usize, words: usize, variables: usize) -> c_int;
    fn kill(id: pid_t, signal: c_int) -> c_int;
    fn killpg(group: pid_t, signal: c_int) -> c_int;
    fn waitpid(id: pid_t, status: *mut c_int, options: c_int) -> pid_t;
    fn getaddrinfo(name: Path, service: Path, hints: *const libc::addrinfo, found: *mut *mut libc::addrinfo) -> c_int;
    fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn listen(socket: c_int, backlog: c_int) -> c_int;
    fn connect(socket: c_int, to: *const sockaddr, length: socklen_t) -> c_int;
    fn accept4(socket: c_int, from: *mut sockaddr, length: *mut socklen_t, flags: c_int) -> c_int;
    fn poll(files: *mut pollfd, count: nfds_t, milliseconds: c_int) -> c_int;
    fn ppoll(files: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t) -> c_int;
    fn epoll_wait(epoll: c_int, events: *mut epoll_event, count: c_int, milliseconds: c_int) -> c_int;
    fn epoll_pwait(epoll: c_int, events: *mut epoll_event, count: c_int, limit: c_int, mask: *const sigset_t) -> c_int;
    fn read(file: c_int, bytes: *mut c_void, length: usize) -> isize;
    fn readv(file: c_int, parts: *const iovec, count: c_int) -> isize;
    fn recv(socket: c_int, bytes: *mut c_void, length: usize, flags: c_int) -> isize;
    fn recvfrom(socket: c_int, bytes: *mut c_void, length: usize, flags: c_int, from: usize, size: usize) -> isize;
    fn recvmsg(socket: c_int, message: *mut msghdr, flags: c_int) -> isize;
    fn write(file: c_int, bytes: *const c_void, length: usize) -> isize;
    fn writev(file: c_int, parts: *const iovec, count: c_int) -> isize;
    fn send(socket: c_int, bytes: *const c_void, length: usize, flags: c_int) -> isize;
    fn sendto(socket: c_int, bytes: *const c_void, length: usize, flags: c_int, to: usize, size: socklen_t) -> isize;
    fn sendmsg(socket: c_int, message: *const msghdr, flags: c_int) -> isize;
    fn openat(folder: c_int, path: Path, flags: c_int, mode: mode_t) -> c_int;
    fn pwrite(file: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize;
    fn ftruncate(file: c_int, length: i64) -> c_int;
    fn sendfile64(to: c_int, from: c_int, offset: *mut i64, length: usize) -> isize;
    fn flock(file: c_int, operation: c_int) -> c_int;
    fn unlinkat(folder: c_int, path: Path, flags: c_int) -> c_int;
    fn mkdir(path: Path, mode: mode_t) -> c_int;
    fn renameat(folder: c_int, path: Path, new_folder: c_int, new_path: Path) -> c_int;
    fn linkat(folder: c_int, path: Path, new_folder: c_int, new_path: Path, flags: c_int) -> c_int;
    fn symlink(target: Path, path: Path) -> c_int;
    fn chmod(path: Path, mode: mode_t) -> c_int;
    fn fchmod(file: c_int, mode: mode_t) -> c_int;
    fn _Unwind_RaiseException(exception: *mut c_void) -> c_int;
}

/// Sets `errno`, and gives what a call returns when it has failed.
pub fn fail<T: From<i8>>(error: c_int) -> T {
    unsafe { *libc::__errno_location() = error };
    T::from(-1)
}

/// Does the boundary's own bookkeeping, and leaves `errno` as the real call set it.
pub fn aside<T>(work: impl FnOnce() -> T) -> T {
    let error = unsafe { *libc::__errno_location() };
    let outcome = crate::boundary::thread::inside(work);
    fail::<c_int>(error);
    outcome
}

/// The length in a `timespec`. None for a null pointer, and for a value that the kernel would refuse.
pub unsafe fn length_at(time: *const timespec) -> Option<Duration> {
    let time = time.as_ref().filter(|time| time.tv_nsec < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}

pub fn timespec_of(length: Duration) -> timespec {
    timespec { tv_sec: length.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: length.subsec_nanos().into() }
}
