//! Finds the user's statics in this binary's symbol table, and reads and writes their bytes.

use std::fs::File;

use object::read::elf::{ElfFile64, Sym};
use object::{NativeEndian, ReadCache, SectionIndex, elf};

use crate::model::Static;

/// What the offsets of statics are counted from, as the loader puts the binary somewhere else each time.
#[unsafe(no_mangle)]
#[used]
static mut RETRIAL_ANCHOR: u8 = 1;

/// The statics of these crates that can change. None if the binary has no symbols.
pub fn find_statics(crates: &[&str]) -> Option<Vec<Static>> {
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
            Ok(name) if crates.iter().any(|own| name.contains(own)) => {
                let name = own_name(&format!("{:#}", rustc_demangle::demangle(name)), crates);
                found.extend(name.map(|name| (name, address, size as usize)));
            }
            _ => {}
        }
    }
    found.sort();
    let anchor = anchor?;
    Some(
        found
            .into_iter()
            .map(|(name, address, size)| Static { name, offset: address.wrapping_sub(anchor) as isize, size })
            .collect(),
    )
}

/// The path by which the user knows a static, if it is one of `crates`' own, and not a macro's bookkeeping.
fn own_name(path: &str, crates: &[&str]) -> Option<String> {
    // `lazy_static!` keeps its value inside the `Deref` of a type that has the static's name.
    let lazy = path.strip_suffix(">::deref::__stability::LAZY").and_then(|header| header.split(" as ").next());
    let path = lazy.unwrap_or(path).trim_start_matches('<');
    let last = path.rsplit("::").next()?;
    // In a trait's method the path is `<Type as Trait>::..`, and either of the two may be the user's.
    let is_own = path.split(" as ").any(|part| part.split("::").next().is_some_and(|first| crates.contains(&first)));
    // The logging macros link their call sites into lists that other statics point into.
    let is_bookkeeping = last.starts_with("__") || last.contains("CALLSITE");
    let opening = if path.contains(" as ") { "<" } else { "" };
    (is_own && !is_bookkeeping).then(|| format!("{opening}{}", path.replace("::{{closure}}", "")))
}

/// The bytes of one static.
pub struct Memory(usize, usize);

impl Memory {
    pub fn of(found: &Static) -> Self {
        Self((&raw const RETRIAL_ANCHOR).expose_provenance().wrapping_add_signed(found.offset), found.size)
    }

    fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    pub fn holds(&self, bytes: &[u8]) -> bool {
        // SAFETY: the symbol table of this very binary says that the range is a static. C compares padding too.
        bytes.len() == self.1 && unsafe { libc::memcmp(self.start().cast(), bytes.as_ptr().cast(), self.1) } == 0
    }

    pub fn read(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.1];
        // SAFETY: as above, and the vector has room.
        unsafe { libc::memcpy(bytes.as_mut_ptr().cast(), self.start().cast(), self.1) };
        bytes
    }

    /// Puts back what [`Self::read`] gave. Only an experiment does so, whose process may die of it without harm.
    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: the range is a writable static, and the scheduler calls this while no thread is running.
        unsafe { libc::memcpy(self.start().cast(), bytes.as_ptr().cast(), self.1.min(bytes.len())) };
    }
}

#[cfg(test)]
mod tests {
    use super::own_name;

    #[test]
    fn only_what_the_user_wrote_is_the_users() {
        for (path, name) in [
            ("shop::orders::SEEN", Some("shop::orders::SEEN")),
            ("shop::run::{{closure}}::LOCK", Some("shop::run::LOCK")),
            ("<shop::SEEN as core::ops::deref::Deref>::deref::__stability::LAZY", Some("shop::SEEN")),
            ("<str as shop::Filter>::is_new::SEEN", Some("<str as shop::Filter>::is_new::SEEN")),
            ("shop::run::__CALLSITE", None),
            ("shop::_::__NODE", None),
            ("shopping::SEEN", None),
            ("tokio::runtime::NEXT_ID", None),
        ] {
            assert_eq!(own_name(path, &["shop"]).as_deref(), name, "{path}");
        }
    }
}
