//! Adds a declaration to `inventory`'s registry before `main`, with no warning in the user's crate.
//!
//! This is what `inventory::submit!` does, less two things that it puts in the calling crate. One is
//! a `cfg` for a system that Rust 1.95 does not know (since 0.3.26), whose warning can be allowed
//! only at the crate's root. The other is an `allow`, which clashes with a user's `forbid`.
//!
//! `Node` and `ErasedNode` are not inventory's public interface, so the manifest admits only the releases
//! that have been checked.

macro_rules! define_register {
    ($section:literal) => {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! __register {
            ($entry:expr) => {
                const _: () = {
                    static __NODE: $crate::__private::Node = $crate::__private::Node {
                        value: &{ $entry },
                        next: $crate::__private::UnsafeCell::new($crate::__private::None),
                    };

                    extern "C" fn __submit() {
                        // SAFETY: the node is submitted with its own value, and only by the loader, once.
                        unsafe { $crate::__private::ErasedNode::submit(__NODE.value, &__NODE) }
                    }

                    #[used]
                    #[unsafe(link_section = $section)]
                    static __CONSTRUCTOR: extern "C" fn() = __submit;
                };
            };
        }
        pub use __register as register;
    };
}

#[cfg(target_os = "linux")]
define_register!(".init_array");
#[cfg(target_os = "macos")]
define_register!("__DATA,__mod_init_func,mod_init_funcs");
#[cfg(windows)]
define_register!(".CRT$XCU");
#[cfg(not(any(target_os = "linux", target_os = "macos", windows)))]
pub use inventory::submit as register;
