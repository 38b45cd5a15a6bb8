//! Which findings a target's `allow` accepts.

use crate::model::{Breach, Finding, Subject, TargetOptions, path_ends_with};

pub(super) fn is_allowed(options: &TargetOptions, finding: &Finding) -> bool {
    let is_about = |name: &str| {
        let names = |Breach { invariant, clause, .. }: &Breach| {
            path_ends_with(invariant, name) || name == format!("{invariant}: {clause}")
        };
        finding.site.as_ref().is_some_and(|site| site.is_called(name) || site.makes_effect(name))
            || finding.breach.as_ref().is_some_and(names)
            || matches!(&finding.subject, Subject::Names(names) if names.iter().any(|own| path_ends_with(own, name)))
    };
    options.allow.iter().any(|(code, name)| *code == finding.code && name.is_none_or(is_about))
}

/// Hangs and deaths are one finding wherever they happen. One that is allowed at its site must not
/// stand for those at other sites.
pub(super) fn set_allowed_apart(options: &TargetOptions, findings: &mut [Finding]) {
    for finding in findings.iter_mut().filter(|it| it.subject == Subject::Run && is_allowed(options, it)) {
        finding.subject = Subject::AllowedRun;
    }
}
