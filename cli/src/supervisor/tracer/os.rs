//! All of the supervisor's `unsafe`: the system calls that rustix lacks, and the code that other processes get.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

pub type Registers = libc::user_regs_struct;

fn check(result: libc::c_long) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Runs `main` in a copy of this process that has no file open but `kept`, and takes no signal. Gives its id.
pub fn fork(kept: OwnedFd, main: fn(OwnedFd)) -> io::Result<i32> {
    // SAFETY: other threads may hold locks, but `main` takes only the allocator's, which a fork leaves usable. The child
    // never returns to the owners of the files that it closes.
    unsafe {
        let child = libc::fork();
        if child != 0 {
            return check(child.into()).map(|()| child);
        }
        let mut all = MaybeUninit::uninit();
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), std::ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
        let open: Vec<c_int> = open.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
        open.into_iter().filter(|file| *file != kept.as_raw_fd()).for_each(|file| _ = libc::close(file));
        let _ = std::panic::catch_unwind(|| main(kept));
        libc::_exit(0)
    }
}

/// A file that can be read when a traced thread has stopped or ended. SIGCHLD must be blocked.
pub fn child_notices() -> io::Result<OwnedFd> {
    let mut only = MaybeUninit::uninit();
    // SAFETY: the set is filled before it is read, and the new descriptor has no other owner.
    unsafe {
        libc::sigemptyset(only.as_mut_ptr());
        libc::sigaddset(only.as_mut_ptr(), libc::SIGCHLD);
        let file = libc::signalfd(-1, only.as_ptr(), libc::SFD_NONBLOCK);
        check(file.into()).map(|()| OwnedFd::from_raw_fd(file))
    }
}

/// The next change of the traced thread `thread`, or of any if that is -1: its id and its status.
pub fn next_change(thread: i32, waits: bool) -> Option<(i32, c_int)> {
    let mut status = 0;
    // SAFETY: it writes one int.
    let changed = unsafe { libc::waitpid(thread, &mut status, libc::__WALL | if waits { 0 } else { libc::WNOHANG }) };
    (changed > 0).then_some((changed, status))
}

/// The requests of ptrace that take a number and no address.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Order {
    Seize = libc::PTRACE_SEIZE as c_uint,
    SetOptions = libc::PTRACE_SETOPTIONS as c_uint,
    Interrupt = libc::PTRACE_INTERRUPT as c_uint,
    Continue = libc::PTRACE_CONT as c_uint,
    /// Go on, and stop at the next start or end of a system call.
    Step = libc::PTRACE_SYSCALL as c_uint,
    Listen = libc::PTRACE_LISTEN as c_uint,
    Detach = libc::PTRACE_DETACH as c_uint,
}

pub fn order(thread: i32, order: Order, number: c_int) -> io::Result<()> {
    // SAFETY: these requests touch none of this process's memory.
    check(unsafe { libc::ptrace(order as _, thread, 0_usize, number as usize) })
}

/// Makes a request of ptrace that reads or writes `value`.
///
/// # Safety
/// `T` must be the type that `request` expects.
unsafe fn exchange<T>(thread: i32, request: c_uint, value: *mut T) -> io::Result<()> {
    // SAFETY: the caller's. The requests for the mask of signals take its size, and the others ignore that.
    check(unsafe { libc::ptrace(request as _, thread, size_of::<T>(), value.cast::<c_void>()) })
}

pub fn registers(thread: i32) -> io::Result<Registers> {
    let mut registers = MaybeUninit::<Registers>::zeroed();
    // SAFETY: the request fills in that type, all of whose fields are numbers.
    unsafe { exchange(thread, libc::PTRACE_GETREGS as _, registers.as_mut_ptr()).map(|()| registers.assume_init()) }
}

pub fn set_registers(thread: i32, mut registers: Registers) -> io::Result<()> {
    // SAFETY: the request reads that type.
    unsafe { exchange(thread, libc::PTRACE_SETREGS as _, &mut registers) }
}

/// The id that an event is about: that of a new child, or the one that a thread had before `exec`.
pub fn subject_of_event(thread: i32) -> io::Result<i32> {
    let mut id: libc::c_ulong = 0;
    // SAFETY: the request fills in that type.
    unsafe { exchange(thread, libc::PTRACE_GETEVENTMSG as _, &mut id) }.map(|()| id as i32)
}

/// Sets which signals a stopped thread blocks, and gives those that it did.
pub fn replace_signal_mask(thread: i32, mut mask: u64) -> io::Result<u64> {
    const GET: c_uint = 0x420a;
    const SET: c_uint = 0x420b;
    let mut earlier = 0_u64;
    // SAFETY: the kernel's mask has 64 bits.
    unsafe { exchange(thread, GET, &mut earlier).and_then(|()| exchange(thread, SET, &mut mask)) }.map(|()| earlier)
}

/// Runs `work` with this user's and this group's rights to files. Root in a container needs them in `/proc`.
pub fn as_owner<T>(user: u32, group: u32, work: impl FnOnce() -> T) -> T {
    // SAFETY: these take plain numbers, and do nothing if they are not allowed.
    let become_owner = |user, group| unsafe { (libc::setfsuid(user) as u32, libc::setfsgid(group) as u32) };
    let (own, outcome) = (become_owner(user, group), work());
    become_owner(own.0, own.1);
    outcome
}

/// The kernel's `tcp_info` of a socket. The rest stays zero if it is shorter.
pub fn tcp_info(socket: BorrowedFd<'_>) -> io::Result<[u32; 40]> {
    let mut info = [0_u32; 40];
    let (socket, mut length) = (socket.as_raw_fd(), size_of_val(&info) as libc::socklen_t);
    // SAFETY: it writes at most `length` bytes.
    let result =
        unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut length) };
    check(result.into()).map(|()| info)
}

/// Has a segment of System V shared memory go with the last process that uses it, and not outlive a kill.
#[cfg(feature = "wire")]
pub fn unlink_shared_memory(id: i32) {
    // SAFETY: this command takes no buffer.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
}

/// Where the parts of [`stub`] are, and how long it is.
pub mod layout {
    pub const DIAL: u64 = 0;
    /// An `itimerspec` that disarms a timer, and one that fires it at once.
    pub const NEVER: u64 = 24;
    pub const AT_ONCE: u64 = 32;
    /// A `syscall` instruction.
    pub const SYSTEM_CALL: u64 = 64;
    pub const CLOCK_GETTIME: u64 = 192;
    pub const GETTIMEOFDAY: u64 = 272;
    pub const TIME: u64 = 336;
    pub const LENGTH: u64 = 368;
}

/// The third argument of the stub's own readings of the real clock, by which the filter knows them.
pub const PASSWORD: u32 = 0x7e72_1a10;
/// A bit for each clock that is the wall clock, and for each that is monotonic.
pub const WALL_CLOCKS: u32 = 1 << libc::CLOCK_REALTIME | 1 << libc::CLOCK_REALTIME_COARSE | 1 << libc::CLOCK_TAI;
pub const MONOTONIC_CLOCKS: u32 = 1 << libc::CLOCK_MONOTONIC
    | 1 << libc::CLOCK_MONOTONIC_RAW
    | 1 << libc::CLOCK_MONOTONIC_COARSE
    | 1 << libc::CLOCK_BOOTTIME;

/// The machine code that stands in for the vDSO's clock functions.
pub fn stub() -> &'static [u8] {
    // SAFETY: the function is this long, and code can be read.
    unsafe { std::slice::from_raw_parts(clock_functions as *const u8, layout::LENGTH as usize) }
}

/// Never called here. It computes what [`Dial`](crate::supervisor::Dial) does.
#[unsafe(naked)]
extern "C" fn clock_functions() {
    std::arch::naked_asm!(
        "2:",
        ".quad 0, 0, 0",
        ".quad 0, 0, 0, 0, 1",
        "syscall",
        "ud2",
        // Reads the wall clock if r8d is set, or else the monotonic one, into rax and rdx. It leaves r9 and r10 alone.
        "3:",
        "push qword ptr [rip + 2b]",
        "sub rsp, 16",
        "mov eax, {clock_gettime}",
        "mov edi, 1",
        "mov rsi, rsp",
        "mov edx, {password}",
        "syscall",
        "pop rdx",
        "imul rdx, rdx, 1000000000",
        "pop rax",
        "add rdx, rax",
        // The dial may have been turned meanwhile.
        "pop rcx",
        "cmp rcx, qword ptr [rip + 2b]",
        "jne 3b",
        "mov rsi, rcx",
        "and ecx, 7",
        "mov rax, rdx",
        "shr rax, cl",
        "add rax, rsi",
        "test r8d, r8d",
        "jz 4f",
        "add rax, qword ptr [rip + 2b + 8]",
        "add rdx, qword ptr [rip + 2b + 16]",
        "cmp rax, rdx",
        "cmovl rax, rdx",
        "4:",
        "xor edx, edx",
        "mov ecx, 1000000000",
        "div rcx",
        "ret",
        ".org 2b + {at_clock_gettime}",
        "cmp edi, 31",
        "ja 5f",
        "mov eax, {known_clocks}",
        "bt eax, edi",
        "jnc 5f",
        "mov r8d, {wall_clocks}",
        "bt r8d, edi",
        "sbb r8d, r8d",
        "mov r9, rsi",
        "call 3b",
        "mov qword ptr [r9], rax",
        "mov qword ptr [r9 + 8], rdx",
        "xor eax, eax",
        "ret",
        "5:",
        "mov eax, {clock_gettime}",
        "mov edx, {password}",
        "syscall",
        "ret",
        ".org 2b + {at_gettimeofday}",
        "test rsi, rsi",
        "jz 6f",
        "mov qword ptr [rsi], 0",
        "6:",
        "mov r9, rdi",
        "test r9, r9",
        "jz 7f",
        "mov r8d, 1",
        "call 3b",
        "mov qword ptr [r9], rax",
        "mov eax, edx",
        "xor edx, edx",
        "mov ecx, 1000",
        "div ecx",
        "mov qword ptr [r9 + 8], rax",
        "7:",
        "xor eax, eax",
        "ret",
        ".org 2b + {at_time}",
        "mov r9, rdi",
        "mov r8d, 1",
        "call 3b",
        "test r9, r9",
        "jz 8f",
        "mov qword ptr [r9], rax",
        "8:",
        "ret",
        ".org 2b + {length}",
        clock_gettime = const libc::SYS_clock_gettime,
        password = const PASSWORD,
        known_clocks = const WALL_CLOCKS | MONOTONIC_CLOCKS,
        wall_clocks = const WALL_CLOCKS,
        at_clock_gettime = const layout::CLOCK_GETTIME,
        at_gettimeofday = const layout::GETTIMEOFDAY,
        at_time = const layout::TIME,
        length = const layout::LENGTH,
    );
}
