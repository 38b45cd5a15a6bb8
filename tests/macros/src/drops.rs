//! Arguments are dropped when, and in the order in which, a plain function would drop them.

use std::cell::RefCell;

use retrial::{agent_target, write};

use crate::Checked;

struct Noisy<'a>(&'static str, &'a RefCell<Vec<&'static str>>);

impl Noisy<'_> {
    fn say(&self, text: &'static str) {
        self.1.borrow_mut().push(text);
    }
}

impl Drop for Noisy<'_> {
    fn drop(&mut self) {
        self.say(self.0);
    }
}

/// Defines a method twice, as a site and plain.
macro_rules! twins {
    ($site:ident, $plain:ident $(, $async:tt)?) => {
        twins!(@one #[write] $site $($async)?);
        twins!(@one $plain $($async)?);
    };
    (@one $(#[$attr:meta])? $name:ident $($async:tt)?) => {
        impl Noisy<'_> {
            $(#[$attr])?
            $($async)? fn $name(self, _: Self, used: Self, _unused: Self, moved: Self, last: Self) {
                let _local = Noisy("local", self.1);
                last.say("body");
                drop(moved);
                if self.0.is_empty() {
                    return drop(used);
                }
                used.say("end");
            }
        }
    };
}

twins!(site, plain);
twins!(site_async, plain_async, async);

macro_rules! order {
    ($method:ident $(. $await:tt)?) => {{
        let log = RefCell::default();
        let [this, wild, used, unused, moved, last] =
            ["self", "_", "used", "unused", "moved", "last"].map(|name| Noisy(name, &log));
        this.$method(wild, used, unused, moved, last)$(.$await)?;
        log.take()
    }};
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    assert_eq!(order!(plain), ["body", "moved", "end", "local", "last", "unused", "used", "_", "self"]);
    assert_eq!(order!(site), order!(plain));
    assert_eq!(order!(site_async.await), order!(plain_async.await));
    Ok(())
}
