//! The symbols of the C library that the harness binary defines itself.
//!
//! Each function here has the name, signature and contract of the one that it replaces, and is called only in its
//! place. So every pointer that it gets is as good as that contract says, and passing its arguments on is sound. This is
//! the reason for all the `unsafe` in this module, and is not repeated at each use.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

mod files;
mod processes;
mod real;
mod streams;
mod threads;
mod time;
mod unwinding;

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

/// Defines each symbol as a jump to its function. That takes assembly because they must be weak: a binary that defines
/// one of them too, as other simulators do, still links.
macro_rules! replace {
    ($($module:ident: $($name:ident)+;)+) => {
        std::arch::global_asm!(
            ".pushsection .text.retrial_symbols, \"ax\", %progbits",
            ".balign 16",
            $($(
                concat!(".weak ", stringify!($name)),
                concat!(".type ", stringify!($name), ", %function"),
                concat!(stringify!($name), ":"),
                concat!(".Lretrial_", stringify!($name), ":"),
                jump!(),
            )+)+
            ".popsection",
            ".pushsection .data.rel.ro.retrial_symbols, \"aw\", %progbits",
            ".balign 8",
            ".globl retrial_symbols",
            "retrial_symbols:",
            $($(concat!(".quad ", stringify!($name), ", .Lretrial_", stringify!($name)),)+)+
            ".popsection",
            $($(sym $module::$name,)+)+
        );

        unsafe extern "C" {
            /// For each symbol: the definition that the linker chose, and ours.
            static retrial_symbols: [[usize; 2]; [$($(stringify!($name),)+)+].len()];
        }
    };
}

replace! {
    time: clock_gettime gettimeofday time nanosleep clock_nanosleep usleep sleep pthread_cond_timedwait;
    threads: syscall sched_yield sched_getaffinity pthread_create pthread_detach pthread_join;
    processes: getrandom getentropy getpid fork posix_spawn posix_spawnp kill killpg waitpid;
    streams: getaddrinfo socket listen connect accept accept4 poll ppoll epoll_wait epoll_pwait;
    streams: read readv recv recvfrom recvmsg write writev send sendto sendmsg sendfile64 copy_file_range;
    files: open open64 openat openat64 pwrite pwrite64 ftruncate ftruncate64 flock;
    files: unlink unlinkat rmdir mkdir rename renameat link linkat symlink chmod fchmod;
    unwinding: _Unwind_RaiseException;
}

/// Whether the binary uses every one of these definitions.
pub fn are_ours() -> bool {
    real::look_up_all();
    unsafe { retrial_symbols.iter().all(|[chosen, own]| chosen == own) }
}
