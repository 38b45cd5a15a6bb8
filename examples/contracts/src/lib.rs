//! A small program for each ready-made contract and for two of its own, with a buggy twin for each clause.
//!
//! Each module has one program. Its `Flaw` switches on one mistake at a time, so the lines that
//! mention a flaw are all that sets a twin apart from `fixed`.

/// Declares a module's `fixed` target, and an `xfail` twin for each flaw, all with the same options.
macro_rules! targets {
    (
        options($($option:tt)*)
        async fn($($argument:ident: $type:ty),*) => $run:ident;
        $($twin:ident: $flaw:ident, $reason:literal;)*
    ) => {
        targets!(@each [$($option)*] [$($argument: $type),*] $run; fixed: None; $($twin: $flaw, $reason;)*);
    };
    (@each $options:tt $arguments:tt $run:ident; $($name:ident: $flaw:ident $(, $reason:literal)?;)*) => {
        $(targets!(@one $options $arguments $run $name $flaw $($reason)?);)*
    };
    (@one [$($option:tt)*] [$($argument:ident: $type:ty),*] $run:ident $name:ident $flaw:ident $($reason:literal)?) => {
        #[retrial::agent_target($(xfail = $reason,)? $($option)*)]
        async fn $name($($argument: $type),*) -> anyhow::Result<()> {
            $run($($argument,)* Flaw::$flaw).await
        }
    };
}

mod breaker;
mod chat;
mod failover;
mod graph;
mod host;
mod jobs;
mod research;
mod tools;
mod variants;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/contracts.md")]
struct Manual;
