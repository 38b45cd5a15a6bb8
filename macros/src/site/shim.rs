//! The pieces of a shim, which an annotated function and `site!` share.
//!
//! ```text
//! static __RETRIAL_SITE: SiteDeclaration = ..;             // declaration
//! let __arriving = if active() { Some(..) } else { None }; // arrival: borrows the arguments
//! let __body = __ty.function(|| { .. });                   // the caller's part: takes them
//! match __arriving {                                       // dispatch
//!     None => __body(),
//!     Some(__arriving) => __arriving.run(outcome, __body).finish(options),
//! }
//! ```
//!
//! Each bare `0` lets the compiler pick an impl; the runtime's `shim::capability` explains how.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, LitStr};

use super::options::{Kind, Options};
use super::parameters::Parameter;
use crate::{duration, tokens};

pub struct Shim<'a> {
    pub kind: Kind,
    pub options: &'a Options,
    /// The variables that the site is given. None for `site!`, which can use any in scope.
    pub parameters: Option<&'a [Parameter]>,
    pub private: TokenStream,
    /// Where an error about the result's type points.
    pub result_span: Span,
    /// Whether the body looks at an HTTP status itself, so that its caller may never see a bad one.
    pub checks_status: bool,
}

/// Whether `body` looks at an HTTP status.
pub fn checks_status(body: &impl ToTokens) -> bool {
    let questions = ["status", "error_for_status", "error_for_status_ref", "is_success", "is_server_error"];
    questions.iter().any(|name| tokens::asks(body.to_token_stream(), name))
}

impl Shim<'_> {
    /// The items that register the site. They go inside the function, since nothing can go beside a method.
    pub fn declaration(&self, function: &str) -> TokenStream {
        let private = &self.private;
        let Options { may_repeat, may_skip, may_land_late, .. } = self.options;
        let optional = |value: Option<TokenStream>| match value {
            Some(value) => emit!(#private::Some(#value)),
            None => emit!(#private::None),
        };
        let [name, effect, undoes] = [&self.options.name, &self.options.effect, &self.options.undoes]
            .map(|text| optional(text.as_ref().map(LitStr::to_token_stream)));
        let key_ttl = optional(self.options.key_ttl.map(|ttl| duration::expand(ttl, private)));
        let kind = self.kind.name();
        let kind = Ident::new(&(kind[..1].to_uppercase() + &kind[1..]), Span::mixed_site());
        // `site!` records none of what its expression uses, so no two of its calls are known to be alike.
        let skips_args = match self.parameters {
            Some(_) => self.arguments().any(|argument| self.options.skips(&argument.name)),
            None => self.kind != Kind::Event,
        };
        let is_model = self.options.function("usage").is_some();
        emit! {
            enum __RetrialSite {}
            static __RETRIAL_SITE: #private::SiteDeclaration = #private::SiteDeclaration {
                kind: #private::SiteKind::#kind,
                name: #name,
                inner_item: #private::type_name::<__RetrialSite>,
                function: #function,
                module: #private::module_path!(),
                file: #private::file!(),
                line: #private::line!(),
                effect: #effect,
                undoes: #undoes,
                key_ttl: #key_ttl,
                may_repeat: #may_repeat,
                may_skip: #may_skip,
                may_land_late: #may_land_late,
                skips_args: #skips_args,
                is_model: #is_model,
                index: #private::OnceLock::new(),
            };
            #private::register! { #private::SiteDeclaration, &__RETRIAL_SITE }
        }
    }

    /// Declares `__arriving`. `operands` are what an `eventually_consistent` read is asked besides its arguments.
    pub fn arrival(&self, operands: &[Expr]) -> TokenStream {
        let Self { private, options, .. } = self;
        let recorded: Vec<_> = self.arguments().filter(|argument| !options.skips(&argument.name)).collect();
        let count = recorded.len();
        let mut steps: Vec<_> = recorded
            .iter()
            .map(|Parameter { ident, name, cfgs, .. }| emit!(#(#cfgs)* __arriving.arg(#name, & &#ident, (0, 0));))
            .collect();
        if options.eventually_consistent().is_some() {
            let ask = |Parameter { ident, cfgs, .. }: &Parameter| emit!(#(#cfgs)* __arriving.asks(&#ident, (0, 0)););
            steps.extend(self.arguments().map(ask));
            steps.extend(operands.iter().map(|operand| emit!(__arriving.asks(&(#operand), (0, 0));)));
        }
        for (method, expr) in
            [(emit!(identity), &options.identity), (emit!(key), &options.key), (emit!(payload), &options.payload)]
        {
            if let Some(expr) = expr {
                let (value, hidden) = (self.identify(expr), self.exposes_skipped(expr));
                steps.push(emit!(__arriving.#method(#value, #hidden);));
            }
        }
        if let Some(expr) = &options.identities {
            let (values, hidden) = (self.identify_all(expr), self.exposes_skipped(expr));
            steps.push(emit!(__arriving.identities(#values, #hidden);));
        }
        let mutable = (!steps.is_empty()).then(|| emit!(mut));
        emit! {
            let __arriving = if #private::active() {
                let #mutable __arriving = #private::Arriving::new(&__RETRIAL_SITE, #count);
                #(#steps)*
                #private::Some(__arriving)
            } else {
                #private::None
            };
        }
    }

    /// The expression that runs `__body`, through the engine if there is an `__arriving`.
    pub fn dispatch(&self, is_async: bool) -> TokenStream {
        let private = &self.private;
        let (direct, recorded) =
            (if is_async { emit!(__body.await) } else { emit!(__body()) }, self.recorded(is_async));
        emit! {
            match __arriving {
                #private::None => #direct,
                #private::Some(__arriving) => #recorded,
            }
        }
    }

    /// The block that runs `__body` as the call `__arriving`.
    pub fn recorded(&self, is_async: bool) -> TokenStream {
        let (outcome, functions) = (self.outcome(), self.functions());
        match (is_async, self.options.functions.is_empty()) {
            (false, true) => emit!({ __arriving.call(#outcome, __body) }),
            (false, false) => emit!({ __arriving.run(#outcome, __body).finish(#functions) }),
            (true, true) => emit!({ __arriving.call_async(#outcome, __body).await }),
            // Two statements, so that the result is not held across the second await and need not be `Send`.
            (true, false) => emit!({
                let __leaving = __arriving.run_async(#outcome, __body).await.finish_async(#functions);
                __leaving.await
            }),
        }
    }

    /// Statements that type-check the identities, the key and the payload, for a production build.
    pub fn value_checks(&self) -> TokenStream {
        let Options { identity, key, payload, identities, .. } = self.options;
        let values = [identity, key, payload].into_iter().flatten().map(|expr| self.identify(expr));
        let values = values.chain(identities.iter().map(|expr| self.identify_all(expr)));
        emit!(#(if false { let _ = #values; })*)
    }

    /// Statements that type-check what depends on `__ty`, for a production build.
    pub fn result_checks(&self, may_be_future: bool) -> TokenStream {
        let shape = self.shape();
        let mut checks = match self.options.eventually_consistent() {
            Some(span) => emit!(at span => #shape.check_answer();),
            None if may_be_future => emit!(let _ = #shape;),
            None => TokenStream::new(),
        };
        if !self.options.functions.is_empty() {
            let functions = self.functions();
            checks.extend(emit!(let _ = #functions;));
        }
        checks
    }

    fn arguments(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.into_iter().flatten().filter(|parameter| parameter.is_argument)
    }

    fn exposes_skipped(&self, expr: &Expr) -> bool {
        let is_variable = |name: &str| self.parameters.is_none_or(|all| all.iter().any(|it| it.name == name));
        tokens::exposes(expr.to_token_stream(), &|name| self.options.skips(name) && is_variable(name))
    }

    /// Records an identity or a key. A tuple and `Some` are taken apart, since building them would move arguments.
    fn identify(&self, expr: &Expr) -> TokenStream {
        let private = &self.private;
        let is_named = |expr: &Expr, name| matches!(expr, Expr::Path(path) if path.path.is_ident(name));
        match tokens::bare_expr(expr) {
            Expr::Tuple(tuple) if !tuple.elems.is_empty() => {
                let parts = tuple.elems.iter().map(|part| self.identify(part));
                emit!(#private::identify_tuple(&[#(#parts),*]))
            }
            Expr::Call(call) if is_named(&call.func, "Some") && call.args.len() == 1 => self.identify(&call.args[0]),
            bare if is_named(bare, "None") => emit!(#private::identify(&(), (0, 0, 0))),
            bare => emit!(at expr.span() => #private::identify(&(#bare), (0, 0, 0))),
        }
    }

    /// Records a batch's identities. A variable or a field is only borrowed, as the body needs it too.
    fn identify_all(&self, expr: &Expr) -> TokenStream {
        let private = &self.private;
        match tokens::bare_expr(expr) {
            place @ (Expr::Path(_) | Expr::Field(_)) => {
                emit!(at expr.span() => #private::identify_all(#place.iter(), (0, 0, 0)))
            }
            bare => emit!(at expr.span() => #private::identify_all(#bare, (0, 0, 0))),
        }
    }

    fn shape(&self) -> TokenStream {
        emit!(at self.result_span => __ty.site_shape())
    }

    fn outcome(&self) -> TokenStream {
        let shape = self.shape();
        let fault = self.options.function("fault").map(|fault| {
            let hidden = self.exposes_skipped(fault);
            emit!(.with_fault(#hidden))
        });
        let hiding = self.options.skips_result.then(|| emit!(.hiding_result()));
        let remembering = self.options.eventually_consistent().map(|span| emit!(at span => .remembering()));
        let statuses = (fault.is_none() && !self.checks_status).then(|| emit!(.with_statuses((0, 0))));
        emit!(#shape.outcome(((0, 0), 0, (0, 0), (0, 0, 0, 0))) #fault #hiding #remembering #statuses)
    }

    fn functions(&self) -> TokenStream {
        let calls = self.options.functions.iter().map(|(name, function)| {
            let method = Ident::new(&name.to_string(), Span::mixed_site().located_at(name.span()));
            if name == "class" && is_constant(function) {
                emit!(at function.span() => .#method(|_| #function))
            } else if name == "rejected" {
                // Called in place, so that the iterator may borrow from the result.
                let private = &self.private;
                let hidden = self.options.identities.as_ref().is_some_and(|expr| self.exposes_skipped(expr));
                let entries = emit!(at function.span() => #private::apply1(__out, #function));
                emit!(at function.span() => .#method(|__out| #private::identify_all(#entries, (0, 0, 0)), #hidden))
            } else {
                emit!(at function.span() => .#method(#function))
            }
        });
        emit!(__ty.options() #(#calls)*)
    }
}

/// Whether `expr` names a variant or a constant, such as `ErrorClass::Terminal`, rather than a function.
fn is_constant(expr: &Expr) -> bool {
    let Expr::Path(path) = tokens::bare_expr(expr) else { return false };
    path.path.segments.last().is_some_and(|last| last.ident.to_string().starts_with(char::is_uppercase))
}
