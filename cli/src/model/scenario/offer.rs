//! The points at which a run could have gone another way.

use serde::{Deserialize, Serialize};

use super::{Detail, Side, Step};
use crate::model::{FaultKind, FaultSet};

/// What `bad_status` answers: the first two in place of the body, and the others after it.
pub const BAD_STATUSES: [u16; 4] = [503, 429, 502, 504];

/// The status that stands for `error_reply` in a fault.
pub const ERROR_REPLY: u16 = 200;
/// The faults that also come on the socket of a body's HTTP request, below the client that sends it.
pub const ON_SOCKETS: FaultSet = FaultSet::of(&[FaultKind::LostAcknowledgement, FaultKind::BadStatus]);
/// What each call in a streak suffers, by the streak's side.
pub const STREAKS: [(Side, FaultKind); 2] =
    [(Side::Before, FaultKind::Refusal), (Side::After, FaultKind::LostAcknowledgement)];
/// How many calls fail in a streak that the search adds.
const LONGEST_STREAK: u32 = 5;

/// A point that came after the scenario's last step, where the search may add another.
///
/// It holds the place, the occurrence, the side, what can happen there, and the answers to pick from. They have no
/// names, as a run sends hundreds of these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer(pub String, pub u32, pub Side, pub FaultSet, pub Vec<String>);

impl Offer {
    /// The steps that could be taken here, among these kinds.
    pub fn steps(&self, kinds: FaultSet) -> impl Iterator<Item = Step> {
        let Self(place, occurrence, side, faults, answers) = self;
        faults.intersection(kinds).iter().flat_map(move |kind| {
            let positions = match kind {
                FaultKind::Choose => 1..answers.len(),
                FaultKind::StaleRead => 0..answers.len(),
                FaultKind::BadStatus => 0..BAD_STATUSES.len(),
                FaultKind::Streak => 0..STREAKS.len(),
                _ => 0..1,
            };
            positions.filter_map(move |position| {
                if kind == FaultKind::Streak {
                    let ((side, each), last) = (STREAKS[position], occurrence + LONGEST_STREAK - 1);
                    return faults.contains(each).then(|| Step { side, last, ..Step::new(kind, place, *occurrence) });
                }
                let detail = match answers.get(position) {
                    _ if kind == FaultKind::BadStatus => Detail::Status(BAD_STATUSES[position]),
                    Some(label) if kind == FaultKind::Choose && names_itself(answers, position) => {
                        Detail::Label(label.clone())
                    }
                    _ if position > 0 => Detail::Position(position + 1),
                    _ => Detail::None,
                };
                Some(Step { side: *side, detail, ..Step::new(kind, place, *occurrence) })
            })
        })
    }
}

/// Whether an option's text is a short word that finds it again.
fn names_itself(answers: &[String], position: usize) -> bool {
    let label = &answers[position];
    (1..=40).contains(&label.len())
        && label.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
        && find_label(answers, label) == Some(position)
}

/// Finds an option by its text, or else by its letters and digits, so that "claim success" finds `ClaimSuccess`.
pub fn find_label(answers: &[String], label: &str) -> Option<usize> {
    let letters = |text: &str| text.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    let exact = answers.iter().position(|answer| answer == label);
    exact.or_else(|| answers.iter().position(|answer| letters(answer) == letters(label)))
}
