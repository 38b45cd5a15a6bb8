//! `#[agent_target]`, which leaves its function as it is and registers it from beside.

mod hooks;
mod names;
mod options;
#[cfg(feature = "harness")]
mod origin;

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

    // The reference is our demand, so the advice to drop it would be a warning of ours.
    let allow = function.signature.inputs.iter().any(is_number_by_reference);
    let item = if allow { emit!(#[allow(clippy::trivially_copy_pass_by_ref)] #item) } else { item };

    let private = options.krate.private();
    let code = hooks::expand(&function.signature, &options);
    if !HARNESS {
        return Ok(emit!(#item const _: fn() = || { #code };));
    }
    let name = function.signature.ident.unraw().to_string();
    let settings = options.settings(&private);
    #[cfg(feature = "harness")]
    let origin = origin::expand(&private);
    #[cfg(not(feature = "harness"))]
    let origin = TokenStream::new();
    let declaration = emit! {
        #private::TargetDeclaration {
            function: #name,
            module: #private::module_path!(),
            file: #private::file!(),
            line: #private::line!(),
            origin: #origin,
            options: {
                let mut __options = #private::TargetOptions::DEFAULT;
                #(__options.#settings;)*
                __options
            },
            hooks: || { #code __code.into_hooks() },
        }
    };
    Ok(emit!(#item #private::register! { #private::TargetDeclaration, &#declaration }))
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

fn is_number_by_reference(input: &FnArg) -> bool {
    const SMALL: &[&str] = &["u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize", "bool", "char"];
    let FnArg::Typed(typed) = input else { return false };
    let Type::Reference(reference) = tokens::bare_type(&typed.ty) else { return false };
    matches!(tokens::bare_type(&reference.elem), Type::Path(ty) if SMALL.iter().any(|name| ty.path.is_ident(name)))
}
