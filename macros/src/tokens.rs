//! Questions about the user's code that are answered from its tokens, so that they see into macro calls.

use std::collections::HashSet;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Expr, Type};

/// Every word in `code`, those inside string literals included, since a format string can name a variable.
pub fn words(code: &impl ToTokens) -> HashSet<String> {
    let text = code.to_token_stream().to_string();
    split_words(&text).map(str::to_owned).collect()
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Whether `code` uses a variable that `is_secret` accepts, other than to take a named field of it.
pub fn exposes(code: TokenStream, is_secret: &dyn Fn(&str) -> bool) -> bool {
    let tokens: Vec<_> = code.into_iter().collect();
    tokens.iter().enumerate().any(|(at, token)| match token {
        TokenTree::Group(group) => exposes(group.stream(), is_secret),
        TokenTree::Literal(literal) => {
            let text = literal.to_string();
            text.split('{').skip(1).flat_map(|rest| split_words(rest.split('}').next().unwrap_or(rest))).any(is_secret)
        }
        TokenTree::Ident(name) => {
            is_secret(name.to_string().trim_start_matches("r#"))
                && !is_member(&tokens[..at])
                && !takes_field(&tokens[at + 1..])
        }
        TokenTree::Punct(_) => false,
    })
}

/// Whether `code` calls the method `name` with no argument, or passes it on by its path.
pub fn asks(code: TokenStream, name: &str) -> bool {
    let tokens: Vec<_> = code.into_iter().collect();
    (0..tokens.len()).any(|at| match &tokens[at..] {
        [TokenTree::Group(group), ..] => asks(group.stream(), name),
        [dot, TokenTree::Ident(method), TokenTree::Group(arguments), ..] if is_punct(dot, '.') => {
            method == name && arguments.stream().is_empty()
        }
        [first, second, TokenTree::Ident(last), ..] => is_punct(first, ':') && is_punct(second, ':') && last == name,
        _ => false,
    })
}

/// Whether a name that follows `before` is a field or a method, rather than a variable.
fn is_member(before: &[TokenTree]) -> bool {
    match before {
        [.., TokenTree::Punct(range), _] if range.as_char() == '.' && range.spacing() == Spacing::Joint => false,
        [.., last] => is_punct(last, '.'),
        [] => false,
    }
}

/// `.0` does not count, because it is the whole of a newtype.
fn takes_field(after: &[TokenTree]) -> bool {
    let [dot, TokenTree::Ident(field), rest @ ..] = after else { return false };
    let is_call = match rest.first() {
        Some(TokenTree::Group(group)) => group.delimiter() == Delimiter::Parenthesis,
        Some(next) => is_punct(next, ':'),
        None => false,
    };
    is_punct(dot, '.') && field != "await" && !is_call
}

/// The tokens of `code` that belong to the function around it: all but those of async blocks and closures.
/// Of a closure that is not async, only a body in braces is left out.
pub fn own_tokens(code: TokenStream) -> Vec<TokenTree> {
    let mut own = Vec::new();
    let mut tokens = code.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match &token {
            TokenTree::Ident(word) if word == "async" => {
                tokens.next_if(|next| is_word(next, "move"));
                if tokens.next_if(|next| is_punct(next, '|')).is_some() {
                    tokens.find(|next| is_punct(next, '|'));
                }
                tokens.find(|next| is_block(next) || is_punct(next, ',') || is_punct(next, ';'));
            }
            TokenTree::Punct(bar) if bar.as_char() == '|' => drop(tokens.next_if(is_block)),
            TokenTree::Group(group) => own.extend(own_tokens(group.stream())),
            _ => own.push(token),
        }
    }
    own
}

/// Whether these tokens await, themselves or through a well-known macro.
pub fn awaits(own: &[TokenTree]) -> bool {
    const AWAITING: &[&str] = &["join", "try_join", "select", "select_biased"];
    let calls_macro =
        |pair: &[TokenTree]| is_punct(&pair[1], '!') && AWAITING.iter().any(|name| is_word(&pair[0], name));
    own.iter().any(|token| is_word(token, "await")) || own.windows(2).any(calls_macro)
}

/// Whether a reference or a lifetime is written anywhere in `ty`.
pub fn borrows(ty: &Type) -> bool {
    own_tokens(ty.to_token_stream()).iter().any(|token| is_punct(token, '&') || is_punct(token, '\''))
}

pub fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == symbol)
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

/// `expr` without parentheses, or the invisible ones around a `macro_rules!` fragment.
pub fn bare_expr(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare_expr(&group.expr),
        Expr::Paren(paren) => bare_expr(&paren.expr),
        _ => expr,
    }
}

/// The same for a type.
pub fn bare_type(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare_type(&group.elem),
        Type::Paren(paren) => bare_type(&paren.elem),
        _ => ty,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exposes_card(code: &str) -> bool {
        exposes(code.parse().unwrap(), &|name| name == "card")
    }

    #[test]
    fn any_use_but_a_named_field_exposes_a_secret() {
        let uses = [
            "card",
            "&r#card",
            "card.0",
            "card.last4()",
            "card.parse::<u64>()",
            "card[..4]",
            "0..card",
            "(id, hash(card))",
            "(card.id, card)",
            "Key { card }",
            "Key { of: card }",
            r#"format!("{id}-{card}")"#,
            r#"format!("{card:?}")"#,
            r#"format!("{{{card}}}")"#,
            r##"format!(r#"{id:card$}"#)"##,
        ];
        for code in uses {
            assert!(exposes_card(code), "{code}");
        }
    }

    #[test]
    fn fields_and_other_names_expose_nothing() {
        for code in ["card.id", "card.owner.id.clone()", "order.card", "card_id", r#"format!("card-{card_id}")"#] {
            assert!(!exposes_card(code), "{code}");
        }
    }

    #[test]
    fn only_an_await_of_the_enclosing_function_counts() {
        let awaits = |code: &str| awaits(&own_tokens(code.parse().unwrap()));
        for code in ["f().await", "g(f().await)", "{ f().await; 1 }", "tokio::join!(a, b)", "async { 1 }.await"] {
            assert!(awaits(code), "{code}");
        }
        for code in ["f()", "block_on(async move { f().await })", "run(async |a, b| f(a, b).await)", "parts.join(x)"] {
            assert!(!awaits(code), "{code}");
        }
    }
}
