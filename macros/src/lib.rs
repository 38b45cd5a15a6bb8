//! The macros of `retrial`, which re-exports and documents them.
//!
//! Each parses its options, validates them and expands. What a call does is decided by the runtime.
// The docs stand on the re-exports, where their examples can be compiled.
#![allow(missing_docs)]

/// `quote!` whose local variables cannot meet the user's. With `at span =>`, errors point at `span`.
macro_rules! emit {
    (at $span:expr => $($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site().located_at($span)=> $($tokens)*)
    };
    ($($tokens:tt)*) => {
        quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($tokens)*)
    };
}

mod duration;
mod function;
mod options;
mod site;
mod target;
mod tokens;

use proc_macro::TokenStream;
use site::Kind;

/// Whether to emit shims and registrations, rather than only what type-checks the options.
const HARNESS: bool = cfg!(feature = "harness");

#[proc_macro_attribute]
pub fn read(options: TokenStream, item: TokenStream) -> TokenStream {
    or_item(site::attribute(Kind::Read, options.into(), item.clone().into()), item)
}

#[proc_macro_attribute]
pub fn write(options: TokenStream, item: TokenStream) -> TokenStream {
    or_item(site::attribute(Kind::Write, options.into(), item.clone().into()), item)
}

#[proc_macro_attribute]
pub fn task(options: TokenStream, item: TokenStream) -> TokenStream {
    or_item(site::attribute(Kind::Task, options.into(), item.clone().into()), item)
}

#[proc_macro_attribute]
pub fn gate(options: TokenStream, item: TokenStream) -> TokenStream {
    or_item(site::attribute(Kind::Gate, options.into(), item.clone().into()), item)
}

#[proc_macro_attribute]
pub fn agent_target(options: TokenStream, item: TokenStream) -> TokenStream {
    or_item(target::attribute(options.into(), item.clone().into()), item)
}

#[proc_macro]
pub fn site(input: TokenStream) -> TokenStream {
    site::inline(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[proc_macro]
pub fn event(input: TokenStream) -> TokenStream {
    site::event(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Keeps the item beside an error, so that one mistake gives one message.
fn or_item(expansion: syn::Result<proc_macro2::TokenStream>, item: TokenStream) -> TokenStream {
    match expansion {
        Ok(tokens) => tokens.into(),
        Err(error) => [error.into_compile_error().into(), item].into_iter().collect(),
    }
}
