//! Generated code and the user's names do not meet.

use std::fmt::Write as _;
use std::io;

use retrial::{agent_target, write};

use crate::Checked;

mod shadowed {
    #![no_implicit_prelude]
    #![allow(dead_code, unused_macros)]

    mod retrial {}
    mod core {}
    mod std {}

    struct Some;
    struct None;
    struct Ok;
    struct Box;
    type Result = ::std::io::Result<u8>;

    macro_rules! line {
        () => {};
    }
    macro_rules! file {
        () => {};
    }
    macro_rules! module_path {
        () => {};
    }

    #[::retrial::write(identity = number, key = number, key_ttl = "1h")]
    pub(super) async fn without_prelude(number: u8) -> Result {
        ::retrial::event!("hygiene", number);
        ::retrial::site!(read, name = "without_prelude_inline", Result::Ok(number))
    }

    #[::retrial::agent_target(setup = || 1, messages = [1], invariants = [|_| true], max_faults = 0)]
    fn target(_: &u8, _: &u8) {}
}

mod renamed {
    pub(super) use retrial as elsewhere;

    #[elsewhere::write(crate = elsewhere, identity = 2)]
    pub(super) fn through_another_path() -> std::io::Result<u8> {
        elsewhere::event!("hygiene", 2, crate = elsewhere);
        elsewhere::site!(read, crate = self::elsewhere, name = "through_another_path_inline", Ok(2))
    }

    #[elsewhere::agent_target(crate = elsewhere, max_faults = 0)]
    fn target() {}
}

#[write(identity = __ty)]
async fn takes_our_names(__ty: u8, __arriving: u8, __body: u8) -> io::Result<u8> {
    let __out = __ty + __arriving;
    Ok(__out + __body)
}

#[write]
fn uses_std_write() -> anyhow::Result<String> {
    let mut text = String::new();
    write!(text, "{}", 4)?;
    Ok(text)
}

struct Name(u8);

mod other {
    pub(super) struct Name;
}

#[write(applied = |out| out.as_ref().is_ok_and(|Name(number)| *number > 0))]
async fn glob_shadows_return_type() -> io::Result<Name> {
    #[allow(clippy::wildcard_imports)]
    use other::*;
    let Name = Name;
    Ok(self::Name(5))
}

struct Generated(u8);

macro_rules! method {
    ($(#[$attr:meta])* $name:ident($this:ident, $arg:ident: $ty:ty) -> $out:ty, $id:expr, $body:block) => {
        impl Generated {
            #[write(identity = $id, key = ($id, $arg))]
            $(#[$attr])*
            async fn $name(&$this, $arg: $ty) -> $out $body
        }
    };
}

method!(of_fragments(self, extra: u8) -> io::Result<u8>, self.0 + 1, { Ok(self.0 + extra) });

macro_rules! inline {
    ($name:literal, $call:expr) => {
        retrial::site!(write, name = $name, $call)
    };
}

#[agent_target]
pub(crate) async fn run() -> Checked {
    assert_eq!((shadowed::without_prelude(1).await?, renamed::through_another_path()?), (1, 2));
    assert_eq!((takes_our_names(1, 1, 1).await?, uses_std_write()?), (3, "4".to_owned()));
    assert_eq!((glob_shadows_return_type().await?.0, Generated(5).of_fragments(1).await?), (5, 6));
    assert_eq!(inline!("from_a_fragment", std::future::ready(io::Result::Ok(7)).await)?, 7);
    Ok(())
}
