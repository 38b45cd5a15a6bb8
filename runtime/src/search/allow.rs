//! Which findings a target's `allow` accepts.

use crate::model::{Finding, path_ends_with};
use crate::registry::Target;

pub(super) fn is_allowed(target: &Target, finding: &Finding) -> bool {
    let is_about = |name: &str| {
        let invariant = finding.text_of("invariant");
        finding.site.as_ref().is_some_and(|site| site.is_called(name) || site.makes_effect(name))
            || invariant.is_some_and(|invariant| path_ends_with(invariant, name) || finding.group == name)
    };
    target.options.allow.iter().any(|(code, name)| *code == finding.code && name.is_none_or(is_about))
}

/// Hangs and deaths are one finding wherever they happen. One that is allowed at its site must not
/// stand for those at other sites.
pub(super) fn set_allowed_apart(target: &Target, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|finding| finding.group.is_empty() && is_allowed(target, finding)) {
        finding.group = "allowed".to_owned();
    }
}
