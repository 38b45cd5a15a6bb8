//! How a run has taken its streak.

use serde::{Deserialize, Serialize};

use crate::model::{FaultKind, Operation, Recording, Scenario};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Streak {
    /// How many calls it has hit.
    pub failures: u32,
    /// Whether its site has later been called with no fault, for each message that it has hit.
    pub has_recovered: bool,
    /// Whether nothing seems to count the failures: there was only one, or the same followed each until it recovered.
    pub is_uniform: bool,
}

impl Streak {
    /// None if `scenario`, which `recording` is a run of, has no streak.
    pub(super) fn of(scenario: &Scenario, recording: &Recording) -> Option<Self> {
        let step = scenario.steps.iter().find(|step| step.kind == FaultKind::Streak)?;
        let calls = &recording.operations;
        let is_own = |call: &Operation| call.site.name == step.place && call.occurrence >= step.first;
        let own: Vec<usize> = (0..calls.len()).filter(|index| is_own(&calls[*index])).collect();
        let failures = own.iter().take_while(|index| calls[**index].occurrence <= step.last).count();
        let message = |index: &usize| recording.message_of(&calls[*index]);
        let served: Vec<_> = own[failures..].iter().filter(|it| calls[**it].faults.is_empty()).map(message).collect();
        let has_recovered = own[..failures].iter().all(|failed| served.contains(&message(failed)));
        // A library's talk with its store is never the same twice.
        let sequel = |pair: &[usize]| {
            let between = calls[pair[0] + 1..pair[1]].iter().filter(|call| !call.site.is_of_store);
            (
                between.map(|call| &call.site.path).collect::<Vec<_>>(),
                calls[pair[0]].delivery == calls[pair[1]].delivery,
            )
        };
        let sequels: Vec<_> = own.windows(2).take(failures).map(sequel).collect();
        let is_uniform = failures <= 1 || (has_recovered && sequels.windows(2).all(|pair| pair[0] == pair[1]));
        Some(Self { failures: failures as u32, has_recovered, is_uniform })
    }
}
