//! Makes a site of an expression.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result, Token};

use super::options::{Kind, Options};
use super::returns::pin_return_type;
use super::shim::{Shim, checks_status};
use crate::options::{separator, unknown};
use crate::{HARNESS, tokens};

const EXAMPLE: &str = "as in `site!(write, name = \"commit\", tx.commit().await)`";

pub fn inline(input: TokenStream) -> Result<TokenStream> {
    let (kind, options, expr) = parse.parse2(input)?;
    // `site!(.., call()?)` means `site!(.., call())?`: the site needs the whole `Result`.
    let (expr, question) = match tokens::bare_expr(&expr) {
        Expr::Try(tried) => (&*tried.expr, Some(tried.question_token)),
        bare => (bare, None),
    };
    let own = tokens::own_tokens(expr.to_token_stream());
    if let Some(word) = own.iter().find(|token| tokens::is_word(token, "return")) {
        return Err(Error::new(
            word.span(),
            "`return` cannot leave a `site!`; return after it, or annotate a function",
        ));
    }
    let operands = operands_of_question(&options, expr)?;
    let is_async = tokens::awaits(&own);
    let private = options.krate.private();
    let (result_span, checks_status) = (expr.span(), checks_status(expr));
    let shim = Shim { kind, options: &options, parameters: None, private: private.clone(), result_span, checks_status };

    let pin = pin_return_type(&private);
    let body = if is_async { emit!(__ty.future(async { #pin #expr })) } else { emit!(__ty.function(|| #expr)) };
    let (before, call) = if HARNESS {
        let (declaration, arrival, dispatch) = (shim.declaration(""), shim.arrival(&operands), shim.dispatch(is_async));
        (emit!(#declaration #arrival), emit!(let __body = #body; #dispatch))
    } else {
        // A `?` inside ends the site, not the function around it, and must do so in both builds.
        let out = match own.iter().any(|token| tokens::is_punct(token, '?')) {
            true if is_async => emit!(#body.await),
            true => emit!(#body()),
            false => emit!(__ty.value(#expr)),
        };
        let (value_checks, result_checks) = (shim.value_checks(), shim.result_checks(true));
        (value_checks, emit!(let __out = #out; if false { #result_checks } __out))
    };
    // A name in `skip(..)` that is no variable would let the secret that it meant into the trace.
    let skipped = &options.skipped;
    // The first branch is never taken. It hands the type that the context expects to the second.
    let site = emit!({
        #(if false { let _ = &#skipped; })*
        #before
        let __ty = #private::Type::<_>::NEW;
        if let #private::Some(__out) = __ty.none() { __out } else { #call }
    });
    Ok(if question.is_some() { emit!((#site) #question) } else { site })
}

fn parse(input: ParseStream) -> Result<(Kind, Options, Expr)> {
    let start = input.span();
    let word = Ident::parse_any(input).ok().filter(|_| input.peek(Token![,]));
    let word = word.ok_or_else(|| Error::new(start, format!("expected `read` or `write` first, {EXAMPLE}")))?;
    let Some(&kind) = Kind::CALLS.iter().find(|kind| word == kind.name()) else {
        return Err(unknown(
            word.span(),
            "kind of site",
            &word.to_string(),
            Kind::CALLS.iter().map(|kind| kind.name()),
        ));
    };
    separator(input)?;
    let mut options = Options::default();
    while !is_at_expression(input) {
        if input.is_empty() {
            return Err(Error::new(Span::call_site(), format!("expected the call as the last argument, {EXAMPLE}")));
        }
        options.parse_next(kind, input)?;
        separator(input)?;
    }
    let expr = input.parse()?;
    separator(input)?;
    if !input.is_empty() {
        return Err(input.error(format!("options come before the call, {EXAMPLE}")));
    }
    options.validate(kind, word.span())?;
    if options.name.is_none() {
        return Err(Error::new(word.span(), format!("`site!` needs a name, {EXAMPLE}")));
    }
    Ok((kind, options, expr))
}

/// Whether what comes next cannot be an option, not even a misspelt one.
fn is_at_expression(input: ParseStream) -> bool {
    let ahead = input.fork();
    let Ok(word) = Ident::parse_any(&ahead) else { return !input.is_empty() };
    let is_assigned = ahead.peek(Token![=]) && !ahead.peek(Token![==]);
    let stands_alone = ahead.is_empty() || ahead.peek(Token![,]);
    let more_follows = separator(&ahead).is_ok() && !ahead.is_empty();
    !(is_assigned || word == "skip" || stands_alone && (more_follows || Options::is_option(&word)))
}

/// What tells one question of an `eventually_consistent` read from another.
fn operands_of_question(options: &Options, expr: &Expr) -> Result<Vec<Expr>> {
    let mut operands = Vec::new();
    if options.eventually_consistent().is_some() {
        collect_operands(expr, &mut operands)?;
    }
    Ok(operands)
}

/// Finds the variables that a chain of calls passes as arguments. As for a method, the receiver is not one.
fn collect_operands(expr: &Expr, operands: &mut Vec<Expr>) -> Result<()> {
    let arguments = match tokens::bare_expr(expr) {
        Expr::Await(awaited) => return collect_operands(&awaited.base, operands),
        Expr::Try(tried) => return collect_operands(&tried.expr, operands),
        Expr::Call(call) => &call.args,
        Expr::MethodCall(call) => {
            collect_operands(&call.receiver, operands)?;
            &call.args
        }
        Expr::Path(_) | Expr::Field(_) | Expr::Lit(_) => return Ok(()),
        other => {
            let message = "an `eventually_consistent` site must show what it is asked; put this in a variable first";
            return Err(Error::new_spanned(other, message));
        }
    };
    arguments.iter().try_for_each(|argument| collect_argument(argument, operands))
}

fn collect_argument(argument: &Expr, operands: &mut Vec<Expr>) -> Result<()> {
    match tokens::bare_expr(argument) {
        Expr::Reference(reference) => collect_argument(&reference.expr, operands),
        Expr::Unary(unary) => collect_argument(&unary.expr, operands),
        Expr::MethodCall(call) => {
            [&*call.receiver].into_iter().chain(&call.args).try_for_each(|part| collect_argument(part, operands))
        }
        Expr::Field(field) if !is_variable(argument) => collect_argument(&field.base, operands),
        variable if is_variable(variable) => {
            operands.push(variable.clone());
            Ok(())
        }
        other => collect_operands(other, operands),
    }
}

/// Whether `expr` is a variable or a field of one, which can be looked at without running anything.
fn is_variable(expr: &Expr) -> bool {
    match tokens::bare_expr(expr) {
        Expr::Path(path) => path.path.get_ident().is_some_and(|name| !name.to_string().starts_with(char::is_uppercase)),
        Expr::Field(field) => is_variable(&field.base),
        _ => false,
    }
}
