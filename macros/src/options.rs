//! What the option lists of all macros have in common.

use proc_macro2::{Ident, Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, LitBool, LitStr, Path, Result, Token, bracketed, token};

/// The names of the options that a list has given so far.
#[derive(Default)]
pub struct Given(Vec<Ident>);

impl Given {
    /// Reads the name of the next option.
    pub fn next(&mut self, input: ParseStream) -> Result<Ident> {
        let name = Ident::parse_any(input).map_err(|error| Error::new(error.span(), "expected an option's name"))?;
        if self.0.contains(&name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        self.0.push(name.clone());
        Ok(name)
    }

    pub fn span_of(&self, name: &str) -> Option<Span> {
        self.0.iter().find(|given| *given == name).map(Ident::span)
    }
}

/// Reads the comma after an option, unless the list ends.
pub fn separator(input: ParseStream) -> Result<()> {
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(())
}

/// Reads the `= value` after `name`. `example` is a value that would do.
pub fn value<T: Parse>(input: ParseStream, name: &Ident, example: &str) -> Result<T> {
    equals(input, name, example)?;
    input.parse()
}

/// Reads the `= [a, b]` after `name`.
pub fn list<T: Parse>(input: ParseStream, name: &Ident, example: &str) -> Result<Vec<T>> {
    equals(input, name, example)?;
    if !input.peek(token::Bracket) {
        return Err(input.error(format!("`{name}` takes a list, as in `{name} = {example}`")));
    }
    let items;
    bracketed!(items in input);
    Ok(Punctuated::<T, Token![,]>::parse_terminated(&items)?.into_iter().collect())
}

/// Reads the `= "text"` after `name`.
pub fn text(input: ParseStream, name: &Ident, example: &str) -> Result<LitStr> {
    equals(input, name, &format!("{example:?}"))?;
    if !input.peek(LitStr) {
        return Err(input.error(format!("`{name}` takes a string literal, as in `{name} = {example:?}`")));
    }
    not_blank(input.parse()?, &format!("`{name}`"))
}

pub fn not_blank(text: LitStr, what: &str) -> Result<LitStr> {
    if text.value().trim().is_empty() {
        return Err(Error::new(text.span(), format!("{what} cannot be empty")));
    }
    Ok(text)
}

/// Checks that nothing follows `name`.
pub fn flag(input: ParseStream, name: &Ident) -> Result<bool> {
    if input.is_empty() || input.peek(Token![,]) {
        return Ok(true);
    }
    Err(Error::new(name.span(), format!("`{name}` takes no value; write it alone, or leave it out")))
}

/// Reads the `= true` or `= false` after `name`. The name alone means `true`.
pub fn switch(input: ParseStream, name: &Ident) -> Result<bool> {
    if input.is_empty() || input.peek(Token![,]) {
        return Ok(true);
    }
    equals(input, name, "false")?;
    let word = input.parse::<LitBool>();
    word.map(|word| word.value).map_err(|error| Error::new(error.span(), format!("`{name}` is `true` or `false`")))
}

fn equals(input: ParseStream, name: &Ident, example: &str) -> Result<()> {
    if input.parse::<Option<Token![=]>>()?.is_none() || input.is_empty() || input.peek(Token![,]) {
        return Err(Error::new(name.span(), format!("`{name}` needs a value, as in `{name} = {example}`")));
    }
    Ok(())
}

/// The path to `retrial`: what `crate = ..` says, if anything.
#[derive(Default)]
pub struct Crate(Option<Path>);

impl Crate {
    pub fn parse(input: ParseStream, name: &Ident) -> Result<Self> {
        equals(input, name, "path::to::retrial")?;
        let path = match input.parse::<Option<LitStr>>()? {
            Some(quoted) => quoted.parse_with(Path::parse_mod_style)?,
            None => Path::parse_mod_style(input)?,
        };
        Ok(Self(Some(path)))
    }

    pub fn path(&self) -> TokenStream {
        self.0.as_ref().map_or_else(|| emit!(::retrial), |path| emit!(#path))
    }

    /// The module that generated code calls.
    pub fn private(&self) -> TokenStream {
        let path = self.path();
        emit!(#path::__private)
    }
}

/// The error for a `what` called `name` that is none of `known`.
pub fn unknown<'a>(span: Span, what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.collect();
    let nearest = known.iter().map(|known| (distance(name, known), known)).min_by_key(|(distance, _)| *distance);
    let remedy = match nearest {
        Some((distance, nearest)) if distance <= name.len().div_ceil(4) => format!("did you mean `{nearest}`?"),
        _ => format!("expected one of `{}`", known.join("`, `")),
    };
    Error::new(span, format!("unknown {what} `{name}`; {remedy}"))
}

/// How many bytes must be added, removed or changed to turn one name into the other.
fn distance(from: &str, to: &str) -> usize {
    let mut row: Vec<usize> = (0..=to.len()).collect();
    for (done, a) in from.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], done + 1);
        for (column, b) in to.bytes().enumerate() {
            let best = (diagonal + usize::from(a != b)).min(row[column] + 1).min(row[column + 1] + 1);
            diagonal = std::mem::replace(&mut row[column + 1], best);
        }
    }
    row[to.len()]
}
