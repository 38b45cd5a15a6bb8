//! The sites and targets that are linked into this binary.

mod declarations;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

pub use declarations::*;

use crate::model::{Location, Site, path_ends_with};
use crate::shim::register::Registered;

/// Everything that the macros registered, in an order that does not depend on the linker.
pub struct Registry {
    /// The sites, by path.
    pub sites: Arc<[Arc<Site>]>,
    /// The targets, by path.
    pub targets: Vec<Target>,
    /// The names of the crates that they are in.
    pub crates: Vec<&'static str>,
    /// The packages that the targets are in.
    pub origins: BTreeSet<&'static Origin>,
}

/// A target, less its code.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its name, such as `shop::refunds::run`.
    pub path: String,
    /// Where its annotation is.
    pub location: Location,
    /// Its options.
    pub options: &'static TargetOptions,
}

type BuildHooks = fn() -> Hooks;

fn path_of(target: &TargetDeclaration) -> String {
    format!("{}::{}", target.module.replace("r#", ""), target.function)
}

impl Registry {
    /// The registry of this binary. Building it runs none of the user's code.
    pub fn get() -> &'static Self {
        static REGISTRY: OnceLock<Registry> = OnceLock::new();
        REGISTRY.get_or_init(Self::collect)
    }

    /// The target with exactly this path, and what builds its code.
    pub fn target(&self, path: &str) -> Option<(&Target, BuildHooks)> {
        let hooks = TargetDeclaration::all().find(|target| path_of(target) == path)?.hooks;
        Some((self.targets.iter().find(|target| target.path == path)?, hooks))
    }

    fn collect() -> Self {
        let mut sites: Vec<_> = SiteDeclaration::all().map(|site| (describe(site), site)).collect();
        sites.sort_by(|(a, _), (b, _)| (&a.path, &a.location).cmp(&(&b.path, &b.location)));

        // A site's effect is its own, unless another site joins it by name with `effect = ..`.
        let shared: Vec<&str> = sites.iter().filter_map(|(_, declared)| declared.effect).collect();
        for (index, (site, declared)) in sites.iter_mut().enumerate() {
            let joined = || shared.iter().copied().find(|effect| path_ends_with(&site.path, effect));
            if let Some(effect) = declared.effect.or_else(joined) {
                site.effect = effect.to_owned();
            }
            declared.index.get_or_init(|| index);
        }

        let mut targets: Vec<_> = TargetDeclaration::all()
            .map(|target| Target {
                path: path_of(target),
                location: Location { file: target.file.to_owned(), line: target.line },
                options: &target.options,
            })
            .collect();
        targets.sort_by(|a, b| (&a.path, &a.location).cmp(&(&b.path, &b.location)));
        let modules = sites.iter().map(|(_, site)| site.module).chain(TargetDeclaration::all().map(|it| it.module));
        let crates: BTreeSet<_> = modules.filter_map(|module| module.split("::").next()).collect();
        let crates = crates.into_iter().collect();
        let origins = TargetDeclaration::all().map(|target| &target.origin).collect();
        Self { sites: sites.into_iter().map(|(site, _)| Arc::new(site)).collect(), targets, crates, origins }
    }
}

fn describe(declared: &SiteDeclaration) -> Site {
    let module = declared.module.replace("r#", "");
    let (name, path) = match declared.name {
        Some(name) => (name.to_owned(), name.to_owned()),
        None => {
            let name = function_name((declared.inner_item)(), &module, declared.function);
            (name.clone(), format!("{module}::{name}"))
        }
    };
    Site {
        effect: path.clone(),
        path,
        location: Some(Location { file: declared.file.to_owned(), line: declared.line }),
        undoes: declared.undoes.map(str::to_owned),
        key_ttl: declared.key_ttl,
        may_repeat: declared.may_repeat,
        may_skip: declared.may_skip,
        skips_args: declared.skips_args,
        is_model: declared.is_model,
        ..Site::named(&name, declared.kind)
    }
}

/// `function`, or `Type::function` for a method, from the type name of an item inside its body.
fn function_name(inner_item: &str, module: &str, function: &str) -> String {
    let inner_item = inner_item.replace("r#", "");
    let mut segments = split_outside_brackets(&inner_item, "::");
    segments.pop();
    let owners = segments.iter().rposition(|segment| *segment == function).map_or(&[][..], |end| &segments[..end]);
    let Some(owner) = owners.last().filter(|_| owners.join("::") != module) else { return function.to_owned() };
    // An impl reads `Type<T>`, `<Type as Trait>`, `<impl Type>` or `<impl Trait for Type>`.
    let in_impl = owner.strip_prefix('<').and_then(|owner| owner.strip_suffix('>'));
    let implementor = in_impl.map_or(*owner, |header| {
        let header = split_outside_brackets(header.strip_prefix("impl ").unwrap_or(header), " as ")[0];
        split_outside_brackets(header, " for ").pop().unwrap_or(header)
    });
    let type_name = split_outside_brackets(implementor, "::").pop().unwrap_or(implementor);
    let type_name = type_name.split('<').next().unwrap_or(type_name);
    // What is left in lower case is an enclosing function or closure, not a type.
    if in_impl.is_some() || type_name.starts_with(char::is_uppercase) {
        format!("{type_name}::{function}")
    } else {
        function.to_owned()
    }
}

fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut pieces, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' | '[' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' => depth -= 1,
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                pieces.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    pieces.push(&text[start..]);
    pieces
}

#[cfg(test)]
mod tests {
    use super::function_name;

    #[test]
    fn methods_are_named_after_their_type() {
        for (inner_item, name) in [
            ("shop::mail::send::here", "send"),
            ("shop::mail::send::{{closure}}::here", "send"),
            ("shop::mail::outer::send::here", "send"),
            ("shop::mail::Mailer::send::here", "Mailer::send"),
            ("shop::mail::Mailer<_, fn() -> a::B>::send::{{closure}}::here", "Mailer::send"),
            ("<shop::Mailer<T> as shop::Sink<a::B>>::send::here", "Mailer::send"),
            ("shop::mail::<impl shop::Sink for other::Mailer>::send::here", "Mailer::send"),
            ("shop::mail::<impl other::Mailer<T>>::send::here", "Mailer::send"),
            ("<u32 as shop::Sink>::send::here", "u32::send"),
        ] {
            assert_eq!(function_name(inner_item, "shop::mail", "send"), name, "{inner_item}");
        }
    }
}
