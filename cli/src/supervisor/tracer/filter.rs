//! The seccomp filter, which has a process stop only at the system calls that are about time or connections.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};

use super::os::PASSWORD;
use super::waits::{Limit, WAITS};

/// Instructions, each as its code, how many to skip if its test holds and if it does not, and its number.
type Program = Vec<(u32, u8, u8, u32)>;

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// Where the kernel's `seccomp_data` has these.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
/// musl passes this flag, which glibc defines as zero.
const O_LARGEFILE: u32 = 0o100_000;

const ALWAYS: [c_long; 11] = [
    libc::SYS_restart_syscall,
    libc::SYS_alarm,
    libc::SYS_setitimer,
    libc::SYS_timer_settime,
    libc::SYS_timerfd_settime,
    libc::SYS_listen,
    libc::SYS_connect,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_recvmsg,
    libc::SYS_clock_nanosleep,
];
const READINGS: [c_long; 3] = [libc::SYS_clock_gettime, libc::SYS_gettimeofday, libc::SYS_time];

/// The filter, as the kernel reads it.
pub fn bytes() -> Vec<u8> {
    let (allow, stop) = (|| give(libc::SECCOMP_RET_ALLOW), || give(libc::SECCOMP_RET_TRACE));
    let low = |argument: usize| load(16 + 8 * argument as u32);
    let is_given = |argument: usize| {
        let high = [load(20 + 8 * argument as u32), test(BPF_JEQ, 0, allow(), stop())].concat();
        [low(argument), test(BPF_JEQ, 0, high, stop())].concat()
    };
    let waits = WAITS.iter().map(|(number, argument, limit, _)| {
        let is_positive = test(BPF_JSET, 1 << 31, allow(), test(BPF_JEQ, 0, allow(), stop()));
        (
            *number,
            if *limit == Limit::Milliseconds { [low(*argument), is_positive].concat() } else { is_given(*argument) },
        )
    });
    let is_wait = |command, otherwise| test(BPF_JEQ, command as u32, is_given(3), otherwise);
    let command = vec![(BPF_ALU | BPF_AND | BPF_K, 0, 0, libc::FUTEX_CMD_MASK as u32)];
    // OpenSSL and Java open a list of certificates with no flag, where nearly all else is opened with `O_CLOEXEC`.
    let is_plain = |argument| [low(argument), test(BPF_JSET, !O_LARGEFILE, allow(), stop())].concat();
    let others = [
        (libc::SYS_sendto, is_given(4)),
        (libc::SYS_recvfrom, is_given(4)),
        (libc::SYS_open, is_plain(1)),
        (libc::SYS_openat, is_plain(2)),
        (
            libc::SYS_futex,
            [low(1), command, is_wait(libc::FUTEX_WAIT, is_wait(libc::FUTEX_WAIT_BITSET, allow()))].concat(),
        ),
        (libc::SYS_setsockopt, [low(2), test(BPF_JEQ, libc::SO_RCVTIMEO as u32, stop(), allow())].concat()),
        // Its waits cannot be seen, and programs do without it.
        (libc::SYS_io_uring_setup, give(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32)),
    ];
    let readings = READINGS.map(|number| (number, [low(2), test(BPF_JEQ, PASSWORD, allow(), stop())].concat()));
    let rules = ALWAYS.map(|number| (number, stop())).into_iter().chain(waits).chain(others).chain(readings);
    let by_number = rules.fold(allow(), |rest, (number, rule)| test(BPF_JEQ, number as u32, rule, rest));
    let is_native = vec![(BPF_JMP | BPF_JEQ | BPF_K, 1, 0, AUDIT_ARCH_X86_64)];
    let program = [load(ARCHITECTURE), is_native, allow(), load(NUMBER), by_number].concat();
    let encode = |(code, yes, no, number): (u32, u8, u8, u32)| {
        [&(code as u16).to_ne_bytes()[..], &[yes, no], &number.to_ne_bytes()].concat()
    };
    program.into_iter().flat_map(encode).collect()
}

fn load(offset: u32) -> Program {
    vec![(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset)]
}

fn give(action: u32) -> Program {
    vec![(BPF_RET | BPF_K, 0, 0, action)]
}

fn test(kind: u32, number: u32, yes: Program, no: Program) -> Program {
    [vec![(BPF_JMP | kind | BPF_K, 0, yes.len() as u8, number)], yes, no].concat()
}
