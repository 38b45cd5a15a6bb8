//! Finds the statics in this binary's symbol table, and reads and writes their bytes.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;

use object::read::elf::{ElfFile64, Sym};
use object::{NativeEndian, ReadCache, SectionIndex, elf};

use crate::model::Static;

/// What the offsets of statics are counted from, as the loader puts the binary somewhere else each time.
#[unsafe(no_mangle)]
#[used]
static mut RETRIAL_ANCHOR: u8 = 1;

/// The statics that can change, by their whole paths. None if the binary has no symbols.
pub fn find_statics() -> Option<Vec<Static>> {
    let file = ReadCache::new(File::open("/proc/self/exe").ok()?);
    let binary = ElfFile64::<NativeEndian, _>::parse(&file).ok()?;
    let (sections, symbols) = (binary.elf_section_table(), binary.elf_symbol_table());
    let is_data = |section| matches!(sections.section_name(NativeEndian, section), Ok(b".data" | b".bss"));
    let data: Vec<SectionIndex> =
        sections.enumerate().filter(|(_, section)| is_data(section)).map(|(it, _)| it).collect();
    let (mut anchor, mut found) = (None, Vec::new());
    for symbol in symbols.symbols().iter().filter(|symbol| symbol.st_type() == elf::STT_OBJECT) {
        let (address, size) = (symbol.st_value(NativeEndian), symbol.st_size(NativeEndian));
        if !data.contains(&SectionIndex(symbol.st_shndx(NativeEndian).0.into())) || size == 0 {
            continue;
        }
        match str::from_utf8(symbols.symbol_name(NativeEndian, symbol).ok()?) {
            Ok("RETRIAL_ANCHOR") => anchor = Some(address),
            Ok(name) => found.push((format!("{:#}", rustc_demangle::demangle(name)), address, size as usize)),
            Err(_) => {}
        }
    }
    let anchor = anchor?;
    Some(
        found
            .into_iter()
            .map(|(name, address, size)| Static { name, offset: address.wrapping_sub(anchor) as isize, size })
            .collect(),
    )
}

/// What the C library and the unwinder keep to themselves.
const SYSTEM: [&str; 7] = ["libc.so", "ld-linux", "libgcc_s.so", "libm.so", "libpthread.so", "libdl.so", "librt.so"];

/// All the memory that holds statics: this binary's, and that of every library but the system's.
pub fn static_memory() -> Vec<Memory> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that is loaded, and passes on the pointer that it was given.
        let (base, name, headers, found) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            let name = CStr::from_ptr(object.dlpi_name).to_string_lossy();
            (object.dlpi_addr as usize, name, headers, &mut *found.cast::<Vec<Memory>>())
        };
        let span = |it: &libc::Elf64_Phdr| base + it.p_vaddr as usize..base + (it.p_vaddr + it.p_memsz) as usize;
        let constant = headers.iter().find(|it| it.p_type == libc::PT_GNU_RELRO).map_or(0..0, span);
        let is_system = name.rsplit('/').next().is_some_and(|file| SYSTEM.iter().any(|it| file.starts_with(it)));
        for header in
            headers.iter().filter(|it| !is_system && it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0)
        {
            let Range { start, end } = span(header);
            let start = if constant.contains(&start) { constant.end.min(end) } else { start };
            found.push(Memory(start, end - start));
        }
        0
    }

    let mut found = Vec::new();
    // SAFETY: `visit` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}

/// The bytes of one static, or of several.
pub struct Memory(usize, usize);

impl Memory {
    pub fn of(found: &Static) -> Self {
        Self((&raw const RETRIAL_ANCHOR).expose_provenance().wrapping_add_signed(found.offset), found.size)
    }

    pub fn addresses(&self) -> Range<usize> {
        self.0..self.0 + self.1
    }

    /// What is left of it between `holes`, which are in order.
    pub fn without(&self, holes: &[Range<usize>]) -> Vec<Self> {
        let (Range { mut start, end }, mut parts) = (self.addresses(), Vec::new());
        for hole in holes.iter().chain([&(end..end)]) {
            parts.extend((start < hole.start.min(end)).then(|| Self(start, hole.start.min(end) - start)));
            start = start.max(hole.end);
        }
        parts
    }

    fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn holds(&self, bytes: &[u8]) -> bool {
        // SAFETY: the symbol table of this very binary or its loader says that the range holds statics. C compares padding too.
        bytes.len() == self.1 && unsafe { libc::memcmp(self.start().cast(), bytes.as_ptr().cast(), self.1) } == 0
    }

    pub fn read(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.1];
        // SAFETY: as above, and the vector has room.
        unsafe { libc::memcpy(bytes.as_mut_ptr().cast(), self.start().cast(), self.1) };
        bytes
    }

    /// Puts back what [`Self::read`] gave. Only for retrial's own statics, or in an experiment, whose process may
    /// die of it without harm.
    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: the range is a writable static, and this is called while no other thread is running.
        unsafe { libc::memcpy(self.start().cast(), bytes.as_ptr().cast(), self.1.min(bytes.len())) };
    }
}
