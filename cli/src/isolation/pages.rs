//! Spares forked processes half of their page faults.
//!
//! A fork leaves out the page tables of a mapped file that has never been written to, so each child
//! would fault in the same code again. One written byte, even with the value that it had, makes the
//! kernel hand them on. The mappings are private, so no file is changed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

/// Has the code that this process has run so far stay mapped in the processes that it forks.
pub(super) fn bequeath_code() -> io::Result<()> {
    let memory = File::options().read(true).write(true).open("/proc/self/mem")?;
    for start in fs::read_to_string("/proc/self/maps")?.lines().filter_map(start_of_code) {
        let mut byte = [0];
        memory.read_exact_at(&mut byte, start)?;
        memory.write_all_at(&byte, start)?;
    }
    Ok(())
}

/// The first address of a mapping, if that is a private and read-only one of a file.
fn start_of_code(mapping: &str) -> Option<u64> {
    let mut fields = mapping.split_ascii_whitespace();
    let (range, access, path) = (fields.next()?, fields.next()?, fields.nth(3)?);
    let start = u64::from_str_radix(range.split_once('-')?.0, 16).ok()?;
    (matches!(access, "r--p" | "r-xp") && path.starts_with('/')).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::start_of_code;

    #[test]
    fn only_private_read_only_files_are_touched() {
        let mapping = |access: &str, path: &str| start_of_code(&format!("7f00-7f10 {access} 0000 fe:00 12 {path}"));
        assert_eq!(mapping("r-xp", "/bin/a harness"), Some(0x7f00));
        for (access, path) in [("r--s", "/data.db"), ("rw-p", "/bin/harness"), ("r-xp", "[vdso]"), ("r--p", "")] {
            assert_eq!(mapping(access, path), None, "{access} {path}");
        }
    }
}
