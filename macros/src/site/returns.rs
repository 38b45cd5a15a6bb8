//! What a function gives back, as far as its signature spells it out.

use proc_macro2::{Span, TokenStream};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, PathArguments, PathSegment, ReturnType, Signature, Type, TypeParamBound};

use crate::tokens;

/// How a function delivers its result.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Sync,
    Async,
    /// `fn .. -> impl Future`.
    ImplFuture,
    /// A function that returns a boxed future, which is what `#[async_trait]` leaves.
    BoxedFuture,
}

pub struct Returns {
    pub delivery: Delivery,
    /// The return type, or the `Output` of an `impl Future`, with `_` for each `impl Trait`.
    pub ty: Type,
    /// Whether there was an `impl Trait` in it.
    pub is_partial: bool,
    /// It is `!`, which cannot be named, so that `ty` is `Infallible`.
    pub is_never: bool,
    pub span: Span,
}

impl Returns {
    /// `hole` is the type that stands in for `impl Trait` in the output of an `impl Future`.
    pub fn of(signature: &Signature, private: &TokenStream, hole: TokenStream) -> Self {
        let (written, span) = match &signature.output {
            ReturnType::Type(_, ty) => (tokens::bare_type(ty).clone(), ty.span()),
            ReturnType::Default => (Type::Verbatim(emit!(())), signature.ident.span()),
        };
        let is_never = matches!(written, Type::Never(_));
        let (delivery, mut ty) = match impl_future_output(&written) {
            _ if signature.asyncness.is_some() => (Delivery::Async, written),
            Some(output) => (Delivery::ImplFuture, output),
            None if is_boxed_future(&written) => (Delivery::BoxedFuture, written),
            None => (Delivery::Sync, written),
        };
        let mut holes = Holes { hole: if delivery == Delivery::ImplFuture { hole } else { emit!(_) }, found: false };
        holes.visit_type_mut(&mut ty);
        if is_never {
            ty = Type::Verbatim(emit!(#private::Infallible));
        }
        Self { delivery, ty, is_partial: holes.found, is_never, span }
    }

    /// The statement that declares `__ty`, which stands for the type of the result.
    pub fn declare(&self, private: &TokenStream) -> TokenStream {
        let ty = &self.ty;
        let output = (self.delivery == Delivery::BoxedFuture).then(|| emit!(at self.span => .output()));
        emit!(let __ty = #private::Type::<#ty>::NEW #output;)
    }

    /// Whether the result could be a future under another name.
    pub fn may_hide_future(&self) -> bool {
        let is_familiar =
            |last: &PathSegment| ["Result", "Option", "Vec", "String", "bool"].iter().any(|it| last.ident == it);
        !self.is_partial && last_segment(&self.ty).is_some_and(|last| !is_familiar(last))
    }
}

/// A statement that makes the enclosing function or async block return the type `__ty`.
pub fn pin_return_type(private: &TokenStream) -> TokenStream {
    emit!(if let #private::Some(__out) = __ty.none() { return __out; })
}

struct Holes {
    hole: TokenStream,
    found: bool,
}

impl VisitMut for Holes {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        if let Type::ImplTrait(_) = tokens::bare_type(ty) {
            *ty = Type::Verbatim(self.hole.clone());
            self.found = true;
        }
        visit_mut::visit_type_mut(self, ty);
    }
}

fn impl_future_output(ty: &Type) -> Option<Type> {
    let Type::ImplTrait(opaque) = ty else { return None };
    arguments(opaque.bounds.iter().find_map(future_bound)?).find_map(|argument| match argument {
        GenericArgument::AssocType(output) if output.ident == "Output" => Some(output.ty.clone()),
        _ => None,
    })
}

fn future_bound(bound: &TypeParamBound) -> Option<&PathSegment> {
    let TypeParamBound::Trait(bound) = bound else { return None };
    bound.path.segments.last().filter(|last| last.ident == "Future")
}

/// Knows `Pin<Box<dyn Future>>`, the usual aliases for it, and tower's `Self::Future`.
fn is_boxed_future(ty: &Type) -> bool {
    let Some(last) = last_segment(ty) else { return false };
    let name = last.ident.to_string();
    let pointee = type_inside(ty, "Pin").and_then(|pinned| type_inside(pinned, "Box"));
    matches!(pointee, Some(Type::TraitObject(object)) if object.bounds.iter().any(|it| future_bound(it).is_some()))
        || name == "Future"
        || name.ends_with("BoxFuture")
        || name.ends_with("BoxedFuture")
}

fn type_inside<'a>(ty: &'a Type, wrapper: &str) -> Option<&'a Type> {
    match arguments(last_segment(ty).filter(|last| last.ident == wrapper)?).next()? {
        GenericArgument::Type(inside) => Some(tokens::bare_type(inside)),
        _ => None,
    }
}

fn last_segment(ty: &Type) -> Option<&PathSegment> {
    if let Type::Path(ty) = ty { ty.path.segments.last() } else { None }
}

fn arguments(segment: &PathSegment) -> impl Iterator<Item = &GenericArgument> {
    let list = if let PathArguments::AngleBracketed(list) = &segment.arguments { Some(&list.args) } else { None };
    list.into_iter().flatten()
}
