//! One traced process: its memory, the clock functions that it is given, and the system calls that are made in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectSymbol};
use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use super::clock::SECOND;
use super::os::{self, Order, Registers, layout};
use super::probe::Probe;
use super::timers::Timer;
use crate::supervisor::{Dial, Family};

/// What the kernel has in a thread's status when it stops at the start or the end of a system call.
pub const SYSTEM_CALL_STOP: i32 = libc::SIGTRAP | 0x80;
const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;

pub struct Process {
    pub id: i32,
    pub family: Family,
    memory: Option<File>,
    /// Where its stub is, once it has one. It has the filter from then on too.
    pub stub: Option<u64>,
    pub timers: Vec<Timer>,
    /// The timers that are due, and that one of its threads is to fire.
    pub due: Vec<Timer>,
    /// For each descriptor with `SO_RCVTIMEO`: which socket it is, and that limit.
    pub receive_limits: BTreeMap<i32, (PathBuf, i64)>,
    /// For each descriptor whose datagrams are diverted: the `sockaddr` that they were meant for.
    pub diverted: BTreeMap<i32, Vec<u8>>,
}

/// What is the same for every process: the changes to its vDSO, and the filter.
pub struct Equipment {
    /// The stub takes the place of the table of sections, which only a debugger reads.
    stub_at: u64,
    /// Each clock function, and the part of the stub that it jumps to.
    jumps: Vec<(u64, u64)>,
    filter: Vec<u8>,
}

impl Equipment {
    pub fn new() -> io::Result<Self> {
        let own = Process::new(super::launch::own_id(), 0, None);
        let place = own.vdso()?;
        let image = own.read(place.start, (place.end - place.start) as usize)?;
        let vdso = ElfFile64::<Endianness>::parse(&*image).map_err(io::Error::other)?;
        let stub_at = vdso.elf_header().e_shoff(vdso.endian()).next_multiple_of(8);
        let jump = |(name, to)| Some((vdso.dynamic_symbols().find(|it| it.name() == Ok(name))?.address(), to));
        let functions = [
            ("__vdso_clock_gettime", layout::CLOCK_GETTIME),
            ("__vdso_gettimeofday", layout::GETTIMEOFDAY),
            ("__vdso_time", layout::TIME),
        ];
        let jumps: Option<Vec<_>> = functions.into_iter().map(jump).collect();
        let jumps = jumps.filter(|_| stub_at + layout::LENGTH <= image.len() as u64);
        let jumps = jumps.ok_or_else(|| io::Error::other("this kernel's vDSO is of an unknown shape"))?;
        Ok(Self { stub_at, jumps, filter: super::filter::bytes() })
    }
}

/// Uses a process's folder in `/proc`, if need be with the rights of its owner.
pub fn inspect<T>(id: i32, name: &str, work: impl Fn(String) -> io::Result<T>) -> io::Result<T> {
    work(format!("/proc/{id}/{name}")).or_else(|error| {
        let owner =
            fs::metadata(format!("/proc/{id}")).ok().filter(|_| error.kind() == io::ErrorKind::PermissionDenied);
        owner.map_or(Err(error), |it| os::as_owner(it.uid(), it.gid(), || work(format!("/proc/{id}/{name}"))))
    })
}

impl Process {
    pub fn new(id: i32, family: Family, stub: Option<u64>) -> Self {
        let (timers, due, receive_limits, diverted) = Default::default();
        Self { id, family, memory: Self::open_memory(id), stub, timers, due, receive_limits, diverted }
    }

    fn open_memory(id: i32) -> Option<File> {
        inspect(id, "mem", |path| File::options().read(true).write(true).open(path)).ok()
    }

    fn memory(&self) -> io::Result<&File> {
        self.memory.as_ref().ok_or_else(|| io::Error::other("its memory cannot be read"))
    }

    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory()?.read_exact_at(&mut bytes, address).map(|()| bytes)
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory()?.write_all_at(bytes, address)
    }

    /// Reads text that ends in a zero, and is no longer than a path can be.
    pub fn read_text(&self, address: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let length = self.memory().ok()?.read_at(&mut bytes, address).ok()?;
        bytes.truncate(bytes[..length].iter().position(|byte| *byte == 0)?);
        Some(bytes)
    }

    /// Reads seconds and parts of `unit` nanoseconds. None for what the kernel would refuse.
    pub fn read_time(&self, address: u64, unit: i64) -> Option<i64> {
        let bytes = self.read(address, 16).ok()?;
        let [seconds, parts] = [0, 1].map(|position| i64::from_ne_bytes(bytes.as_chunks().0[position]));
        let nanoseconds = parts.checked_mul(unit).filter(|it| (0..SECOND).contains(it) && seconds >= 0)?;
        Some(seconds.saturating_mul(SECOND).saturating_add(nanoseconds))
    }

    /// Writes them, unless `address` is null.
    pub fn write_time(&self, address: u64, time: i64, unit: i64) {
        if address != 0 {
            let _ = self.write(address, &[time / SECOND, time % SECOND / unit].map(i64::to_ne_bytes).concat());
        }
    }

    /// What its descriptor `file` is, as in `socket:[123]`.
    pub fn describe(&self, file: i32) -> Option<PathBuf> {
        inspect(self.id, &format!("fd/{file}"), fs::read_link).ok()
    }

    pub fn name(&self) -> String {
        fs::read_to_string(format!("/proc/{}/comm", self.id)).unwrap_or_default().trim_end().to_owned()
    }

    fn vdso(&self) -> io::Result<Range<u64>> {
        let maps = inspect(self.id, "maps", fs::read)?;
        let range = |line: &str| {
            let (start, end) = line.strip_suffix("[vdso]")?.split(' ').next()?.split_once('-')?;
            Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
        };
        String::from_utf8_lossy(&maps).lines().find_map(range).ok_or_else(|| io::Error::other("it has no vDSO"))
    }

    /// Gives the clock to the program that it has begun to run. Its only thread must be stopped.
    pub fn equip(&mut self, equipment: &Equipment, dial: Dial) -> io::Result<()> {
        let (has_filter, registers) = (self.stub.take().is_some(), os::registers(self.id)?);
        if registers.cs != CODE_SEGMENT_OF_64_BITS {
            return Err(io::Error::other("it is a 32-bit program"));
        }
        self.memory = Self::open_memory(self.id);
        let vdso = self.vdso()?.start;
        self.write(vdso + equipment.stub_at, os::stub())?;
        for (function, part) in &equipment.jumps {
            let distance = (equipment.stub_at + part).wrapping_sub(function + 5) as u32;
            self.write(vdso + function, &[&[0xe9][..], &distance.to_ne_bytes()].concat())?;
        }
        self.stub = Some(vdso + equipment.stub_at);
        self.set_dial(dial)?;
        if has_filter { Ok(()) } else { self.install(&equipment.filter, registers.rsp - 4096) }
    }

    fn install(&self, filter: &[u8], room: u64) -> io::Result<()> {
        let program = [filter.len() as u64 / 8, room + 16].map(u64::to_ne_bytes).concat();
        self.write(room, &[&program, filter].concat())?;
        self.call(self.id, libc::SYS_prctl, &[libc::PR_SET_NO_NEW_PRIVS as u64, 1])?;
        let how = [libc::SECCOMP_SET_MODE_FILTER.into(), libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW, room];
        self.call(self.id, libc::SYS_seccomp, &how)
            .map(drop)
            .map_err(|error| io::Error::other(format!("seccomp is refused: {error}")))
    }

    pub fn set_dial(&self, Dial { monotonic, wall, floor }: Dial) -> io::Result<()> {
        let words = [monotonic, wall, floor].map(i64::to_ne_bytes).concat();
        self.stub.map_or(Ok(()), |stub| self.write(stub + layout::DIAL, &words))
    }

    /// Has its stopped `thread` make a system call, and puts it back as it was. Gives the result.
    pub fn call(&self, thread: i32, number: libc::c_long, arguments: &[u64]) -> io::Result<i64> {
        let instruction = self.stub.ok_or(io::ErrorKind::Unsupported)? + layout::SYSTEM_CALL;
        let (saved, mask) = (os::registers(thread)?, os::replace_signal_mask(thread, u64::MAX)?);
        let mut call = Registers { rip: instruction, rax: number as u64, orig_rax: u64::MAX, ..saved };
        (0..6).for_each(|position| *argument(&mut call, position) = arguments.get(position).copied().unwrap_or(0));
        // The thread may first have to leave the call that it is in.
        while os::set_registers(thread, call).and_then(|()| step(thread))?.rip == instruction {}
        let result = step(thread)?.rax as i64;
        os::set_registers(thread, saved).and_then(|()| os::replace_signal_mask(thread, mask))?;
        if result < 0 { Err(io::Error::from_raw_os_error(-result as i32)) } else { Ok(result) }
    }

    /// Lends `work` an address in the stack of its stopped `thread` that holds `bytes`.
    ///
    /// What lies below the stack pointer may be another goroutine's, so this borrows from above it.
    pub fn lend<T>(&self, thread: i32, bytes: &[u8], work: impl FnOnce(u64) -> io::Result<T>) -> io::Result<T> {
        let address = os::registers(thread)?.rsp;
        let own = self.read(address, bytes.len())?;
        let result = self.write(address, bytes).and_then(|()| work(address));
        self.write(address, &own).and(result)
    }
}

/// Lets a thread come to the next start or end of a system call. If it is killed meanwhile, that stays to be waited for.
fn step(thread: i32) -> io::Result<Registers> {
    let peek = WaitIdOptions::STOPPED | WaitIdOptions::NOWAIT | WaitIdOptions::NOHANG;
    let (peek, gone) = (peek | WaitIdOptions::from_bits_retain(libc::__WALL as u32), Errno::SRCH);
    os::order(thread, Order::Step, 0)?;
    // A wait that blocks could last for ever, as a first thread's end is not told before those of the others.
    loop {
        match waitid(WaitId::Pid(Pid::from_raw(thread).ok_or(gone)?), peek)?.and_then(|it| it.trapping_signal()) {
            Some(SYSTEM_CALL_STOP) => return os::registers(thread),
            Some(_) => os::order(thread, Order::Step, 0)?,
            None if Probe::of(thread, thread).has_ended() => return Err(gone.into()),
            None => std::thread::yield_now(),
        }
    }
}

/// The register that holds a system call's argument at this position.
pub fn argument(registers: &mut Registers, position: usize) -> &mut u64 {
    let Registers { rdi, rsi, rdx, r10, r8, r9, .. } = registers;
    [rdi, rsi, rdx, r10, r8, r9].into_iter().nth(position).expect("a system call has six arguments")
}
