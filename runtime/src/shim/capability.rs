//! Uses a trait where a type has it, without making it a bound.
//!
//! Each `Maybe..<Pick>` has two impls: `Pick = i32` for types that have the trait, and `Pick = u8`
//! for all types. Generated code passes a bare `0` for `Pick`. If only the second impl fits, the
//! compiler takes it. If both do, the literal stays open until it falls back to `i32`. Unlike a
//! choice by method lookup, this waits for types that only later code infers, as in
//! `let user: User = site!(read, .., response.json().await)?`.

use std::any::type_name;
use std::fmt::{Debug, Display};
use std::io;

use serde::Serialize;

use crate::contracts::Contract;
use crate::model::{Fault, Value};

macro_rules! capability {
    ($name:ident $([$($size:tt)+])?, if $bound:path { $item:ident: $signature:ty = $function:expr }) => {
        pub trait $name<Pick> {
            const $item: Option<$signature>;
        }

        impl<T: $bound $(+ $($size)+)?> $name<i32> for T {
            const $item: Option<$signature> = Some($function);
        }

        impl<T $(: $($size)+)?> $name<u8> for T {
            const $item: Option<$signature> = None;
        }
    };
}

capability!(MaybeSerialize[?Sized], if Serialize { SERIALIZE: fn(&Self) -> Value = |value| Value::of(value) });
capability!(MaybeDebug[?Sized], if Debug { DEBUG: fn(&Self) -> String = |value| format!("{value:?}") });
capability!(MaybeDisplay[?Sized], if Display { DISPLAY: fn(&Self) -> String = |value| format!("{value:#}") });
capability!(MaybeDefault, if Default { DEFAULT: fn() -> Self = T::default });
capability!(MaybeContract, if Contract { BOXED: fn(Self) -> Box<dyn Contract> = |contract| Box::new(contract) });
capability!(MaybeFromFault, if From<Fault> { FROM_FAULT: fn(Fault) -> Self = T::from });
capability!(MaybeFromIo, if From<io::Error> { FROM_IO: fn(Fault) -> Self = |fault| T::from(fault.into()) });

#[cfg(all(feature = "harness", feature = "reqwest"))]
capability!(MaybeFromReqwest, if From<reqwest::Error> {
    FROM_REQWEST: fn(Fault) -> Self = |fault| T::from(super::reqwest_error::build(fault))
});
// Generated code is the same without the feature, so the trait stands, with nothing to add.
#[cfg(not(all(feature = "harness", feature = "reqwest")))]
capability!(MaybeFromReqwest, if From<Fault> { FROM_REQWEST: fn(Fault) -> Self = T::from });
#[cfg(all(feature = "harness", feature = "reqwest-0-12"))]
capability!(MaybeFromReqwest012, if From<reqwest_0_12::Error> {
    FROM_REQWEST_0_12: fn(Fault) -> Self = |fault| T::from(super::reqwest_error::build_0_12(fault))
});
#[cfg(not(all(feature = "harness", feature = "reqwest-0-12")))]
capability!(MaybeFromReqwest012, if From<Fault> { FROM_REQWEST_0_12: fn(Fault) -> Self = T::from });

#[cfg(feature = "harness")]
pub use respond::Respond;

#[cfg(feature = "harness")]
mod respond {
    use http::{Response, StatusCode};

    /// `http::Response`, with any body that can be empty.
    pub trait Bare {
        fn bare(status: u16) -> Self;
    }

    impl<B: Default> Bare for Response<B> {
        fn bare(status: u16) -> Self {
            let mut response = Self::default();
            *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
            response
        }
    }

    capability!(MaybeBare, if Bare { BARE: fn(u16) -> Self = T::bare });
    // This covers the responses of every release of reqwest, blocking ones too.
    capability!(MaybeFromResponse, if From<Response<Vec<u8>>> {
        CONVERTED: fn(u16) -> Self = |status| T::from(Response::bare(status))
    });

    /// Builds an HTTP response from a status, if the type is one.
    pub trait Respond<Picks> {
        const RESPOND: Option<fn(u16) -> Self>;
    }

    impl<T: MaybeBare<A> + MaybeFromResponse<B>, A, B> Respond<(A, B)> for T {
        const RESPOND: Option<fn(u16) -> Self> = if T::BARE.is_some() { T::BARE } else { T::CONVERTED };
    }
}

/// Records through `Serialize`, else `Debug`, else as a type name.
pub trait Record<Picks> {
    fn record(&self) -> Value;
}

impl<T: MaybeSerialize<A> + MaybeDebug<B> + ?Sized, A, B> Record<(A, B)> for T {
    fn record(&self) -> Value {
        match (T::SERIALIZE.map(|serialize| serialize(self)), T::DEBUG) {
            (Some(value), _) if !value.is_opaque() => value,
            (_, Some(debug)) => text(debug(self)),
            (_, None) => opaque(type_name::<T>()),
        }
    }
}

/// Words an error through `Display`, else `Debug`, else as a type name.
pub trait Describe<Picks> {
    fn describe(&self) -> String;
}

impl<T: MaybeDisplay<A> + MaybeDebug<B>, A, B> Describe<(A, B)> for T {
    fn describe(&self) -> String {
        match T::DISPLAY.or(T::DEBUG) {
            Some(describe) => describe(self),
            None => format!("<{}>", type_name::<T>()),
        }
    }
}

/// Builds an error from a fault, in the first way that its type allows.
pub trait Build<Picks> {
    const BUILD: Option<fn(Fault) -> Self>;
}

impl<T: MaybeFromFault<A> + MaybeFromIo<B> + MaybeFromReqwest<C> + MaybeFromReqwest012<D>, A, B, C, D>
    Build<(A, B, C, D)> for T
{
    const BUILD: Option<fn(Fault) -> Self> = match (T::FROM_FAULT, T::FROM_IO, T::FROM_REQWEST) {
        (Some(build), ..) | (None, Some(build), _) | (None, None, Some(build)) => Some(build),
        (None, None, None) => T::FROM_REQWEST_0_12,
    };
}

pub fn text(text: String) -> Value {
    #[cfg(feature = "harness")]
    return Value::text(text);
    #[cfg(not(feature = "harness"))]
    Value::of(&text.as_str())
}

pub fn opaque(type_name: &str) -> Value {
    #[cfg(feature = "harness")]
    return Value::opaque(type_name);
    #[cfg(not(feature = "harness"))]
    Value::of(type_name)
}
