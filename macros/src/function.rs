//! An annotated function. Its body stays tokens, so that half-typed code still expands in an editor.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Result, Signature, Token, Visibility, braced, token};

pub struct Function {
    pub attrs: Vec<Attribute>,
    visibility: Visibility,
    pub signature: Signature,
    braces: token::Brace,
    inner_attrs: Vec<Attribute>,
    pub statements: TokenStream,
}

impl Function {
    /// Reads `item`, which bears the attribute called `attribute`.
    pub fn parse(item: TokenStream, attribute: &str) -> Result<Self> {
        let parser = |input: ParseStream| {
            let attrs = Attribute::parse_outer(input)?;
            let visibility = input.parse()?;
            let start = input.span();
            let signature: Signature =
                input.parse().map_err(|_| Error::new(start, format!("`#[{attribute}]` goes on a function")))?;
            if input.peek(Token![;]) {
                let message = format!("`#[{attribute}]` needs a body; put it on each implementation of this method");
                return Err(Error::new(signature.ident.span(), message));
            }
            let body;
            let braces = braced!(body in input);
            let inner_attrs = Attribute::parse_inner(&body)?;
            Ok(Self { attrs, visibility, signature, braces, inner_attrs, statements: body.parse()? })
        };
        parser.parse2(item)
    }

    /// The function with another body. The braces stay the user's, or lints would take it for generated code.
    pub fn with_body(&self, body: &TokenStream) -> TokenStream {
        let Self { attrs, visibility, signature, inner_attrs, .. } = self;
        let body = self.braced(&emit!(#(#inner_attrs)* #body));
        emit!(#(#attrs)* #visibility #signature #body)
    }

    /// The user's statements, with `prelude` before them.
    pub fn statements_after(&self, prelude: &TokenStream) -> TokenStream {
        // Items get a block of their own, so that they neither shadow a name in the prelude nor come
        // after statements. Anything else must not, or its braces could be called unnecessary.
        let statements = if self.declares_items() { self.braced(&self.statements) } else { self.statements.clone() };
        emit!(#prelude #statements)
    }

    pub fn braced(&self, tokens: &TokenStream) -> TokenStream {
        let mut block = TokenStream::new();
        self.braces.surround(&mut block, |inside| tokens.to_tokens(inside));
        block
    }

    fn declares_items(&self) -> bool {
        const KEYWORDS: &[&str] =
            &["const", "enum", "extern", "fn", "impl", "mod", "static", "struct", "trait", "type", "use"];
        let is_keyword =
            |token| matches!(token, TokenTree::Ident(word) if KEYWORDS.contains(&word.to_string().as_str()));
        self.statements.clone().into_iter().any(is_keyword)
    }
}
