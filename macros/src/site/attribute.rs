//! Makes a site of a function.

use proc_macro2::{Ident, Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Result};

use super::options::{Kind, Options};
use super::parameters::{self, Parameter};
use super::returns::{Delivery, Returns, pin_return_type};
use super::shim::{Shim, checks_status};
use crate::function::Function;
use crate::options::separator;
use crate::{HARNESS, tokens};

pub fn attribute(kind: Kind, arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options = parse_options(kind, arguments.clone())?;
    let mut function = Function::parse(item.clone(), kind.name())?;
    if let Some(constness) = function.signature.constness {
        return Err(Error::new(constness.span, format!("a `const fn` cannot be a {}; remove `const`", kind.name())));
    }
    if let Some(other) = function.attrs.iter().find(|attr| is_read_or_write(attr)) {
        if matches!(kind, Kind::Read | Kind::Write) {
            let message = "a function is one read or one write; if it changes anything, keep only `#[write]`";
            return Err(Error::new_spanned(other, message));
        }
        // The attribute that expands last is the outer call, and a task or gate must see the faults of its read.
        let (path, name) = (options.krate.path(), Ident::new(kind.name(), Span::call_site()));
        function.attrs.push(syn::parse_quote!(#[#path::#name(#arguments)]));
        return Ok(function.with_body(&function.statements));
    }

    let private = options.krate.private();
    let returns = Returns::of(&function.signature, &private, if HARNESS { emit!(_) } else { emit!(()) });
    let mut signature = function.signature.clone();
    let in_body = if HARNESS { tokens::words(&function.statements) } else { Default::default() };
    let is_used = |name: &str| in_body.contains(name) || options.mentions(name);
    let parameters = parameters::prepare(&mut signature, &options, &is_used);
    parameters::check_skipped(&parameters, &options)?;

    let (checks_status, result_span) = (HARNESS && checks_status(&function.statements), returns.span);
    let shim = Shim { kind, options: &options, parameters: Some(&parameters), private, result_span, checks_status };
    if HARNESS {
        function.signature = signature;
        return Ok(function.with_body(&shimmed(&function, &shim, &returns, &parameters)));
    }
    let checks = checks(&shim, &returns);
    Ok(if checks.is_empty() { item } else { function.with_body(&function.statements_after(&checks)) })
}

fn parse_options(kind: Kind, arguments: TokenStream) -> Result<Options> {
    let parser = |input: ParseStream| {
        let mut options = Options::default();
        while !input.is_empty() {
            options.parse_next(kind, input)?;
            separator(input)?;
        }
        options.validate(kind, Span::call_site())?;
        Ok(options)
    };
    parser.parse2(arguments)
}

fn is_read_or_write(attr: &Attribute) -> bool {
    attr.path().segments.last().is_some_and(|last| last.ident == "read" || last.ident == "write")
}

/// What a production build type-checks and never runs.
fn checks(shim: &Shim, returns: &Returns) -> TokenStream {
    let private = &shim.private;
    let mut checks = shim.value_checks();
    let result_checks = shim.result_checks(returns.may_hide_future());
    if !result_checks.is_empty() {
        let ty = returns.declare(private);
        let is_direct = matches!(returns.delivery, Delivery::Sync | Delivery::Async);
        let pin = (returns.is_partial && is_direct).then(|| pin_return_type(private));
        // The branch does not rejoin the body, so `fault` may consume an argument that the body only borrows.
        checks.extend(emit!(if false { #ty #result_checks #pin #private::unreachable() }));
    }
    checks
}

/// The function's body under the `harness` feature.
fn shimmed(function: &Function, shim: &Shim, returns: &Returns, parameters: &[Parameter]) -> TokenStream {
    let private = &shim.private;
    let (capture, mut prelude) = parameters::capture(parameters, shim.options);
    if returns.delivery == Delivery::Async {
        prelude.extend(pin_return_type(private));
    }
    let block = function.braced(&function.statements_after(&prelude));
    let call = match returns.delivery {
        Delivery::Sync => {
            let dispatch = shim.dispatch(false);
            emit!(let __body = __ty.function(#capture || #block); #dispatch)
        }
        Delivery::Async => {
            let dispatch = shim.dispatch(true);
            emit!(let __body = __ty.future(async #capture #block); #dispatch)
        }
        Delivery::ImplFuture => {
            let dispatch = shim.dispatch(true);
            emit!(let __body = __ty.future_from(#capture || #block); async move { #dispatch })
        }
        Delivery::BoxedFuture => {
            let (boxed, recorded) = (&returns.ty, shim.recorded(true));
            let reboxed = emit!(at returns.span => #private::Box::pin(async move #recorded));
            emit! {
                let __body = #private::Type::<#boxed>::NEW.function(#capture || #block)();
                match __arriving {
                    #private::None => __body,
                    #private::Some(__arriving) => #reboxed,
                }
            }
        }
    };
    let call = if returns.is_never { emit!(match { #call } {}) } else { call };
    let declaration = shim.declaration(&function.signature.ident.unraw().to_string());
    let (warnings, arrival, ty) =
        (parameters::unused_warnings(parameters), shim.arrival(&[]), returns.declare(private));
    emit!(#declaration #warnings #arrival #ty #call)
}
