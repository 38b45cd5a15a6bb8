//! Wraps each of a target's functions so that the harness can call it without knowing its type.
//!
//! Each is called by an expression, and not passed as a value, so that its arguments are coerced.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident};
use syn::spanned::Spanned;
use syn::{Expr, ExprClosure, FnArg, Pat, Path, ReturnType, Signature, Type};

use super::names::path_text;
use super::options::{Input, Options};
use crate::tokens;

/// Statements that declare `__code` and add every function to it.
pub fn expand(target: &Signature, options: &Options) -> TokenStream {
    let private = &options.krate.private();
    let discard = emit!(#private::discard);
    let world: &[Input] = if options.setup.is_some() { &[Input::World] } else { &[] };
    let mut code = emit!(let mut __code = #private::Code::NONE;);
    for slot in options.inputs().into_iter().map(slot) {
        code.extend(emit!(let #slot = #private::Type::<_>::NEW;));
    }

    // `setup` and `boot` come first, because the others need the types that they settle.
    let keep_world: fn(Span) -> TokenStream = |span| emit!(at span => __world.keep_world());
    let keep_worker: fn(Span) -> TokenStream = |span| emit!(at span => __worker.keep_worker());
    let keep_state: fn(Span) -> TokenStream = |span| emit!(at span => __result.hook_shape().keep_state());
    let functions = [
        ("setup", &options.setup, &[][..], Some(keep_world)),
        ("boot", &options.boot, world, Some(keep_worker)),
        ("prepare", &options.prepare, &[], None),
        ("settle", &options.settle, world, None),
        ("state", &options.state, world, Some(keep_state)),
        ("shutdown", &options.shutdown, &[Input::Worker], None),
        ("teardown", &options.teardown, world, None),
    ];
    for (name, function, inputs, keep) in functions {
        let Some(function) = function else { continue };
        let keep = keep.map_or_else(|| discard.clone(), |keep| keep(function.span()));
        code.extend(add(name, &reply(&call(function, inputs, private), &keep, function.span(), private)));
    }
    if let Some(messages) = &options.messages {
        let call = emit!(at messages.span() => __message.keep_messages(#messages));
        code.extend(add("messages", &reply(&call, &emit!(#private::Ok), messages.span(), private)));
    }
    code.extend(add("deliver", &reply(&call_target(target, options), &discard, target.ident.span(), private)));
    code.extend(options.boot.as_ref().map(|_| emit!(__code.can_share_memory = __worker.can_be_shared();)));
    code.extend(options.invariants.iter().map(|entry| invariant(entry, options.setup.is_some(), private)));
    code
}

fn add(name: &str, reply: &TokenStream) -> TokenStream {
    let method = Ident::new(name, Span::mixed_site());
    emit!(__code.#method(move |__request| #reply);)
}

/// The variable that stands for the type of `input`.
fn slot(input: Input) -> TokenStream {
    match input {
        Input::World => emit!(__world),
        Input::Worker => emit!(__worker),
        Input::Message => emit!(__message),
    }
}

fn lend(input: Input, span: Span) -> TokenStream {
    match input {
        Input::World => emit!(at span => __world.world(__request)),
        Input::Worker => emit!(at span => __worker.worker(__request)),
        Input::Message => emit!(at span => __message.message(__request)),
    }
}

/// A block that answers `__request` by `call`, whose value goes through `keep`. That may use `__result`.
fn reply(call: &TokenStream, keep: &TokenStream, span: Span, private: &TokenStream) -> TokenStream {
    emit!(at span => {
        let __ty = #private::Type::<_>::NEW;
        let __call = __ty.function(|| #call);
        let (__timing, __result) = __ty.hook_timing();
        __request.reply(__call, __timing, __result.hook_shape(), #keep, (0, 0))
    })
}

fn call_target(target: &Signature, options: &Options) -> TokenStream {
    let name = &target.ident;
    let arguments = options.inputs().into_iter().zip(&target.inputs).map(|(input, parameter)| match parameter {
        FnArg::Typed(typed) => lend(input, typed.ty.span()),
        FnArg::Receiver(receiver) => lend(input, receiver.span()),
    });
    let call = emit!(at name.span() => #name(#(#arguments),*));
    let is_never = matches!(&target.output, ReturnType::Type(_, ty) if matches!(tokens::bare_type(ty), Type::Never(_)));
    if is_never && target.asyncness.is_none() { as_unit(&call) } else { call }
}

/// A call that never returns leaves its type open, and an open type would be taken for a future.
fn as_unit(call: &TokenStream) -> TokenStream {
    emit!(if true { #call })
}

fn only_panics(closure: &ExprClosure) -> bool {
    let is_panic = |path: &Path| ["panic", "todo", "unimplemented", "unreachable"].iter().any(|it| path.is_ident(it));
    closure.asyncness.is_none() && matches!(&*closure.body, Expr::Macro(body) if is_panic(&body.mac.path))
}

fn call(function: &Expr, inputs: &[Input], private: &TokenStream) -> TokenStream {
    let span = function.span();
    let arguments = inputs.iter().map(|input| lend(*input, span));
    match tokens::bare_expr(function) {
        Expr::Closure(closure) => call_closure(closure, arguments.collect(), private),
        Expr::Path(path) => emit!(at span => #path(#(#arguments),*)),
        other => emit!(at span => (#other)(#(#arguments),*)),
    }
}

fn call_closure(closure: &ExprClosure, arguments: Vec<TokenStream>, private: &TokenStream) -> TokenStream {
    let apply = format_ident!("apply{}", arguments.len(), span = Span::mixed_site());
    let arguments = arguments.iter().enumerate().map(|(position, argument)| match closure.inputs.get(position) {
        Some(Pat::Type(typed)) => {
            let ty = &typed.ty;
            emit!(#private::Type::<#ty>::NEW.value(#argument))
        }
        _ => argument.clone(),
    });
    let call = emit!(at closure.span() => #private::#apply(#(#arguments,)* #closure));
    if only_panics(closure) { as_unit(&call) } else { call }
}

fn invariant(entry: &Expr, has_world: bool, private: &TokenStream) -> TokenStream {
    let span = entry.span();
    let world = if has_world { lend(Input::World, span) } else { emit!(at span => &()) };
    let trace = emit!(at span => __request.trace());
    let (value, call) = match tokens::bare_expr(entry) {
        Expr::Closure(closure) => {
            let arguments = if has_world && closure.inputs.len() > 1 { vec![world, trace] } else { vec![trace] };
            (emit!(()), call_closure(closure, arguments, private))
        }
        other => (emit!(#other), emit!(at span => #private::arity(__entry).call_invariant(__entry, #world, #trace))),
    };
    let name = as_written(entry);
    let reply = reply(&call, &emit!(at span => __result.hook_shape().keep_held()), span, private);
    emit!(at span => __code.invariant(#name, #value, 0, move |__entry, __request| #reply);)
}

/// The entry on one line, which is its name in reports and in `allow`.
fn as_written(entry: &Expr) -> String {
    let text = match tokens::bare_expr(entry) {
        Expr::Path(path) => path_text(&path.path),
        Expr::Closure(closure) => format!("|{}| {}", closure.inputs.to_token_stream(), closure.body.to_token_stream()),
        other => other.to_token_stream().to_string(),
    };
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
