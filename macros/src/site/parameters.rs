//! The variables that a function's signature binds, and how a wrapped body gets hold of them.

use proc_macro2::{Ident, Span, TokenStream};
use syn::ext::IdentExt;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, FnArg, Pat, PatIdent, ReceiverKind, Result, Signature, Token, Type};

use super::options::Options;
use crate::options::unknown;
use crate::tokens;

/// One variable, or `self`.
pub struct Parameter {
    pub ident: Ident,
    /// The name that traces show.
    pub name: String,
    /// The parameter's `#[cfg]` attributes, which every use of it needs too.
    pub cfgs: Vec<Attribute>,
    /// Whether it is an argument that the user named: neither `self` nor `_`.
    pub is_argument: bool,
    is_shared_reference: bool,
    /// It is neither used nor marked as unused, so the compiler would warn about it.
    is_forgotten: bool,
    /// Its `mut`, if that moves from the signature into an async body.
    rebinds: Option<Token![mut]>,
}

/// Lists the parameters, and adjusts `signature` so that a shim can use them without causing a lint.
/// `is_used` says whether the body or an option mentions a name.
pub fn prepare(signature: &mut Signature, options: &Options, is_used: &dyn Fn(&str) -> bool) -> Vec<Parameter> {
    let is_async = signature.asyncness.is_some();
    let mut parameters = Vec::new();
    for (position, input) in signature.inputs.iter_mut().enumerate() {
        let typed = match input {
            FnArg::Typed(typed) => typed,
            FnArg::Receiver(receiver) => {
                let is_shared_reference = matches!(receiver.kind, ReceiverKind::Reference(_, _, None));
                let parameter = Parameter::new(Ident::new("self", receiver.self_token.span), &receiver.attrs);
                parameters.push(Parameter { is_argument: false, is_shared_reference, ..parameter });
                continue;
            }
        };
        if matches!(*typed.pat, Pat::Wild(_)) {
            // The body can only drop it at the right time if it has a name.
            let ident = Ident::new(&format!("__arg{position}"), Span::mixed_site());
            *typed.pat =
                Pat::Ident(PatIdent { attrs: Vec::new(), by_ref: None, mutability: None, ident, subpat: None });
        }
        let mut bindings = Bindings { found: Vec::new(), is_used };
        bindings.visit_pat_mut(&mut typed.pat);
        for ident in bindings.found {
            let mut parameter = Parameter::new(ident, &typed.attrs);
            let name = &parameter.name;
            parameter.is_forgotten = typed.attrs.is_empty() && !name.starts_with('_') && !is_used(name);
            if let Pat::Ident(whole @ PatIdent { by_ref: None, subpat: None, .. }) = &mut *typed.pat {
                // The body of an `async fn` may point such a variable at something that is local to it.
                if is_async && tokens::borrows(&typed.ty) && !options.needs_after_body(name) {
                    parameter.rebinds = whole.mutability.take();
                }
                parameter.is_shared_reference =
                    matches!(tokens::bare_type(&typed.ty), Type::Reference(to) if to.mutability.is_none());
            }
            parameters.push(parameter);
        }
    }
    parameters
}

impl Parameter {
    pub fn new(ident: Ident, attrs: &[Attribute]) -> Self {
        let name = ident.unraw().to_string();
        Self {
            // `#[async_trait]` gives unnamed parameters the same kind of name as we do.
            is_argument: !name.starts_with("__arg"),
            cfgs: attrs.iter().filter(|attr| attr.path().is_ident("cfg")).cloned().collect(),
            ident,
            name,
            is_shared_reference: false,
            is_forgotten: false,
            rebinds: None,
        }
    }
}

struct Bindings<'a> {
    found: Vec<Ident>,
    is_used: &'a dyn Fn(&str) -> bool,
}

impl VisitMut for Bindings<'_> {
    fn visit_pat_ident_mut(&mut self, pattern: &mut PatIdent) {
        let name = pattern.ident.to_string();
        if name.starts_with('_') && !(self.is_used)(&name) {
            // Recording it is a use, which clippy objects to unless the name is ours.
            pattern.ident.set_span(Span::mixed_site().located_at(pattern.ident.span()));
        }
        // A capital letter starts a unit struct, which binds nothing.
        if !name.starts_with(char::is_uppercase) {
            self.found.push(pattern.ident.clone());
        }
        visit_mut::visit_pat_ident_mut(self, pattern);
    }
}

/// A name in `skip(..)` that matched nothing would let the secret that it meant into the trace.
pub fn check_skipped(parameters: &[Parameter], options: &Options) -> Result<()> {
    let is_parameter = |name: &Ident| parameters.iter().any(|parameter| name.unraw() == parameter.name);
    let Some(stray) = options.skipped.iter().find(|name| !is_parameter(name)) else { return Ok(()) };
    let names = parameters.iter().filter(|parameter| parameter.is_argument).map(|parameter| parameter.name.as_str());
    Err(unknown(stray.span(), "argument", &stray.to_string(), names.chain(["return"])))
}

/// Brings back the `unused_variables` warnings that recording the arguments would silence.
pub fn unused_warnings(parameters: &[Parameter]) -> TokenStream {
    let forgotten = parameters.iter().filter(|parameter| parameter.is_forgotten).map(|parameter| &parameter.ident);
    emit!(#({ let #forgotten = (); })*)
}

/// The `move`, if any, of the closure or async block that stands in for the body, and its first statements.
///
/// Moving everything in lets the result borrow through a `&mut`, and keeps a future `Send` when an argument
/// is not `Sync`. It is given up only if an option needs an argument after the body.
pub fn capture(parameters: &[Parameter], options: &Options) -> (TokenStream, TokenStream) {
    let moves = parameters.iter().all(|it| it.is_shared_reference || !options.needs_after_body(&it.name));
    // Captures are dropped in the order in which they are first mentioned, and arguments last to first.
    let statements = parameters.iter().rev().map(|Parameter { ident, cfgs, rebinds, .. }| match rebinds {
        Some(mutable) => emit!(#(#cfgs)* let #mutable #ident = #ident;),
        None if moves => emit!(#(#cfgs)* let _ = &#ident;),
        None => TokenStream::new(),
    });
    (if moves { emit!(move) } else { TokenStream::new() }, statements.collect())
}
