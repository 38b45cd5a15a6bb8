//! Lists that the loader fills before `main`, with declarations from every crate of the binary.
//!
//! `inventory::submit!` does the same, but puts an `allow` in the calling crate. Under a user's `forbid` that is an error,
//! or a warning that cannot be turned off.

use std::iter;
use std::sync::{Mutex, OnceLock, PoisonError};

/// A kind of declaration, which `register!` can add to its list.
pub trait Registered: Sync + Sized + 'static {
    /// The one list of this kind.
    fn list() -> &'static List<Self>;

    /// All that this binary has, in an order that depends on the linker.
    fn all() -> impl Iterator<Item = &'static Self> {
        let first = *Self::list().first.lock().unwrap_or_else(PoisonError::into_inner);
        iter::successors(first, |node| *node.next.get()?).map(|node| node.value)
    }
}

/// It is linked through statics, because a user's allocator may not work before `main`.
pub struct List<T: 'static> {
    first: Mutex<Option<&'static Node<T>>>,
}

impl<T> List<T> {
    pub const fn empty() -> Self {
        Self { first: Mutex::new(None) }
    }
}

/// One declaration's place in its list.
pub struct Node<T: 'static> {
    value: &'static T,
    next: OnceLock<Option<&'static Self>>,
}

impl<T: Registered> Node<T> {
    pub const fn new(value: &'static T) -> Self {
        Self { value, next: OnceLock::new() }
    }

    pub fn link(&'static self) {
        let mut first = T::list().first.lock().unwrap_or_else(PoisonError::into_inner);
        self.next.get_or_init(|| first.replace(self));
    }
}

macro_rules! define_register {
    ($section:literal) => {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! __register {
            ($kind:ty, $value:expr) => {
                const _: () = {
                    static __VALUE: &$kind = $value;
                    static __NODE: $crate::__private::Node<$kind> = $crate::__private::Node::new(__VALUE);

                    extern "C" fn __link() {
                        __NODE.link();
                    }

                    #[used]
                    #[unsafe(link_section = $section)]
                    static __CONSTRUCTOR: extern "C" fn() = __link;
                };
            };
        }
        pub use __register as register;
    };
}

// The section whose functions the loader calls, in Mach-O, PE and ELF.
#[cfg(target_vendor = "apple")]
define_register!("__DATA,__mod_init_func,mod_init_funcs");
#[cfg(windows)]
define_register!(".CRT$XCU");
#[cfg(not(any(target_vendor = "apple", windows)))]
define_register!(".init_array");
