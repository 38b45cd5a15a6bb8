//! Writes the steps of the scenarios that contracts offer.

use std::ops::Range;
use std::time::Duration;

use crate::query::Call;
use crate::{ErrorClass, Trace};

/// The calls of one site, counted from one of them on, which is call 0.
#[derive(Clone)]
pub(super) struct Series {
    place: String,
    first: usize,
}

impl Series {
    pub fn starting_at(call: Call<'_>) -> Self {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        Self { place: call.name().bytes().map(escape).collect(), first: call.occurrence() as usize }
    }

    /// Where the first call of `site` can be made to fail: there, or in a task at the first call of each site inside.
    pub fn under(trace: &Trace, site: &str) -> Vec<Self> {
        let steps = steps_of_first_call(trace, site);
        let is_first = |call: &&Call| steps.iter().find(|other| other.name() == call.name()) == Some(call);
        steps.iter().filter(is_first).map(|call| Self::starting_at(*call)).collect()
    }

    /// These calls are refused. None makes no step.
    pub fn fail(&self, calls: Range<usize>) -> String {
        self.step("before_operation_failure", calls, "")
    }

    pub fn fail_as(&self, call: usize, class: ErrorClass) -> String {
        self.step("before_operation_failure", call..call + 1, &format!(":{}", class.name()))
    }

    pub fn stall(&self, calls: Range<usize>, length: Duration) -> String {
        self.step("latency", calls, &format!("={}ms", length.as_millis().max(1)))
    }

    fn step(&self, fault: &str, Range { start, end }: Range<usize>, detail: &str) -> String {
        let Self { place, first } = self;
        if start < end {
            format!("{fault}@{place}#{}..{}{detail}", first + start, first + end - 1)
        } else {
            String::new()
        }
    }
}

/// The first call of `site` if that is a read or a write, and else those that it makes.
pub(super) fn steps_of_first_call<'t>(trace: &'t Trace, site: &str) -> Vec<Call<'t>> {
    match trace.try_calls(site).ok().and_then(|calls| calls.first().copied()) {
        Some(call) if call.is_step() => vec![call],
        Some(task) => task.inner().into_iter().filter(|call| call.is_step()).collect(),
        None => Vec::new(),
    }
}

/// The scenario that has these steps.
pub(super) fn together<const N: usize>(steps: [String; N]) -> String {
    steps.into_iter().filter(|step| !step.is_empty()).collect::<Vec<_>>().join(",")
}
