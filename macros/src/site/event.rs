//! `event!("channel", value)`.

use proc_macro2::{Span, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, Result, Token};

use super::options::{Kind, Options};
use super::shim::Shim;
use crate::options::{Crate, not_blank, separator};
use crate::{HARNESS, tokens};

const EXAMPLE: &str = "as in `event!(\"audit\", record)`";

pub fn event(input: TokenStream) -> Result<TokenStream> {
    let (options, value) = parse.parse2(input)?;
    let value = borrowed(&value);
    if !HARNESS {
        return Ok(emit!(if false { let _ = #value; }));
    }
    let private = options.krate.private();
    let result_span = Span::call_site();
    let declaration = Shim {
        kind: Kind::Event,
        options: &options,
        parameters: None,
        private: private.clone(),
        result_span,
        checks_status: false,
    }
    .declaration("");
    Ok(emit!({
        #declaration
        if #private::active() {
            #private::event(&__RETRIAL_SITE, #value, (0, 0));
        }
    }))
}

fn parse(input: ParseStream) -> Result<(Options, Expr)> {
    let start = input.span();
    let channel = input.parse().map_err(|_| Error::new(start, format!("a channel is a string literal, {EXAMPLE}")))?;
    let mut options = Options { name: Some(not_blank(channel, "a channel's name")?), ..Options::default() };
    separator(input)?;
    if input.is_empty() {
        return Err(Error::new(start, format!("an event needs a value, {EXAMPLE}")));
    }
    let value = input.parse()?;
    separator(input)?;
    if input.peek(Token![crate]) {
        options.krate = Crate::parse(input, &options.given.next(input)?)?;
        separator(input)?;
    }
    if !input.is_empty() {
        return Err(input.error("an event has one value; put several in a tuple or a struct"));
    }
    Ok((options, value))
}

/// A reference to `value`. The parts of a tuple are borrowed one by one, since building it would move them.
fn borrowed(value: &Expr) -> TokenStream {
    match tokens::bare_expr(value) {
        Expr::Tuple(tuple) => {
            let parts = tuple.elems.iter().map(borrowed);
            emit!(&(#(#parts,)*))
        }
        value => emit!(&(#value)),
    }
}
