//! What a process that runs several scenarios asks of the system: their descriptors, threads and memory.

use std::ffi::c_void;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::{fs, io};

/// The descriptors that were open at some time.
pub struct Descriptors {
    highest: i32,
    /// These fill the gaps, so that every later descriptor is a higher one.
    _fillers: Vec<OwnedFd>,
}

impl Descriptors {
    pub fn now() -> Option<Self> {
        let highest = super::numbered_entries("/proc/self/fd").into_iter().max()?;
        let copies = std::iter::from_fn(|| rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 0).ok());
        Some(Self { highest, _fillers: copies.take_while(|copy| copy.as_raw_fd() <= highest).collect() })
    }

    /// Closes all that have been opened since. Call it only when nothing can use those any more. False before Linux 5.9.
    pub fn close_later_ones(&self) -> bool {
        // SAFETY: the call takes plain numbers.
        unsafe { libc::syscall(libc::SYS_close_range, self.highest + 1, u32::MAX, 0) == 0 }
    }
}

/// Starts a thread that has no stack for signals, which takes `std` three changes to the map of memory.
pub fn spawn_bare(stack_bytes: usize, main: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    extern "C" fn start(main: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box that was made below, and nothing else has it.
        (unsafe { Box::from_raw(main.cast::<Box<dyn FnOnce() + Send>>()) })();
        std::ptr::null_mut()
    }

    // SAFETY: the attributes are set up before they are used, and the thread takes the box over.
    let error = unsafe {
        let (mut handle, mut attributes) = (0, std::mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, stack_bytes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(&mut handle, &attributes, start, Box::into_raw(Box::new(main)).cast());
        libc::pthread_attr_destroy(&mut attributes);
        error
    };
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// Waits for a thread of this process that has nothing left to do but end. False if it does not.
pub fn await_end_of_thread(id: u32) -> bool {
    const TRIES: u32 = 10_000;
    let process = rustix::process::getpid().as_raw_nonzero().get();
    // SAFETY: the call takes plain numbers, and signal 0 only asks whether the thread exists.
    let is_gone = || unsafe { libc::syscall(libc::SYS_tgkill, process, id, 0) != 0 };
    (0..TRIES).any(|_| {
        is_gone() || {
            rustix::thread::sched_yield();
            false
        }
    })
}

/// Where an allocator may have put something: all memory that can be written and is no file's or stack.
pub fn allocated_memory() -> Option<Vec<Range<usize>>> {
    let range = |mapping: &str| {
        let mut fields = mapping.split_ascii_whitespace();
        let ((start, end), access, name) = (fields.next()?.split_once('-')?, fields.next()?, fields.nth(3));
        let is_own = name.is_none_or(|name| name == "[heap]" || name.starts_with("[anon"));
        let address = |text| usize::from_str_radix(text, 16).ok();
        (access.starts_with("rw") && (is_own || access.ends_with('s'))).then_some(address(start)?..address(end)?)
    };
    Some(fs::read_to_string("/proc/self/maps").ok()?.lines().filter_map(range).collect())
}

/// The most bytes that this process has had in memory.
pub fn peak_memory() -> usize {
    // SAFETY: zeros are a valid rusage, and the pointer is to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    usage.ru_maxrss as usize * 1024
}
