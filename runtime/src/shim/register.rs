//! Adds a declaration to the registry before `main`, with no warning in the user's crate.
//!
//! `inventory::submit!` picks its constructor's link section with `cfg`s that are evaluated in the
//! calling crate. Since 0.3.26 one names a system that Rust 1.95 does not know, and that compiler
//! takes `allow(unexpected_cfgs)` only from the crate's root. So the section is picked here instead.
//! `used = {..}` is put just before the static that `inventory` would use, and its last line
//! removes that static before its `cfg`s are looked at.

macro_rules! define_register {
    ($section:literal) => {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! __register {
            ($entry:expr) => {
                $crate::__private::inventory::__do_submit! {
                    used = {
                        #[used]
                        #[unsafe(link_section = $section)]
                        static __RETRIAL_CONSTRUCTOR: unsafe extern "C" fn() = __ctor;
                        #[cfg(any())]
                    }
                    $entry
                }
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
