//! The verdict that most targets must come to.

use std::process::Command;

use crate::Report;

/// Checks that the target is safe with no finding at all, and that faults did fire.
#[track_caller]
pub fn assert_clean(command: &mut Command) -> Report {
    let report = Report::of(command);
    assert_eq!((report.verdict(), report.codes()), ("safe", vec![]), "{command:?}: {report}");
    assert!(report.0["fault_count"].as_u64() > Some(0), "{command:?}: no fault fired");
    report
}
