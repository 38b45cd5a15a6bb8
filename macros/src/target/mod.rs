//! `#[agent_target]`, which leaves its function as it is and registers it from beside.

mod hooks;
mod names;
mod options;

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::{Error, FnArg, GenericParam, Result, Safety, Signature, Type};

use self::options::Options;
use crate::function::Function;
use crate::{HARNESS, tokens};

pub fn attribute(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let options: Options = syn::parse2(arguments)?;
    let function = Function::parse(item.clone(), "agent_target")?;
    validate(&function.signature, &options)?;

    let private = options.krate.private();
    let code = hooks::expand(&function.signature, &options);
    if !HARNESS {
        return Ok(emit!(#item const _: fn() = || { #code };));
    }
    let name = function.signature.ident.unraw().to_string();
    let settings = options.settings(&private);
    let declaration = emit! {
        #private::TargetDeclaration {
            function: #name,
            module: #private::module_path!(),
            file: #private::file!(),
            line: #private::line!(),
            options: #private::TargetOptions { #(#settings,)* ..#private::TargetOptions::DEFAULT },
            hooks: || { #code __code.into_hooks() },
        }
    };
    Ok(emit!(#item #private::register! { #declaration }))
}

fn validate(signature: &Signature, options: &Options) -> Result<()> {
    if let Safety::Unsafe(keyword) = signature.safety {
        return Err(Error::new(keyword.span, "a target cannot be `unsafe`; call this from a safe function"));
    }
    if let Some(generic) = signature.generics.params.iter().find(|it| !matches!(it, GenericParam::Lifetime(_))) {
        return Err(Error::new_spanned(generic, "a target cannot be generic; call this from a function that is not"));
    }
    for input in &signature.inputs {
        let FnArg::Typed(typed) = input else {
            let message =
                "a target is a free function; build this value in `setup` or `boot`, and call the method on it";
            return Err(Error::new_spanned(input, message));
        };
        let is_mutable = matches!(tokens::bare_type(&typed.ty), Type::Reference(to) if to.mutability.is_some());
        if is_mutable || !tokens::borrows(&typed.ty) {
            let message =
                "a target takes shared references, since a message can come again and workers share the world";
            return Err(Error::new_spanned(&typed.ty, message));
        }
    }

    let inputs = options.inputs();
    let types: Vec<_> = inputs.iter().map(|input| input.description()).collect();
    let takes = if types.is_empty() { "no arguments".to_owned() } else { format!("`({})`", types.join(", ")) };
    let message = format!(
        "with these options a target takes {takes}; `setup` adds `&World`, `boot` adds `&Worker` and `messages` adds `&Message`"
    );
    match signature.inputs.iter().nth(inputs.len()) {
        Some(extra) => Err(Error::new_spanned(extra, message)),
        None if signature.inputs.len() < inputs.len() => Err(Error::new(signature.paren_token.span.join(), message)),
        None => Ok(()),
    }
}
