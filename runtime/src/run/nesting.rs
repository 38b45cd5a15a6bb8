//! Nesting across threads: a body that hands its work to a blocking pool, or calls a server in this
//! process, makes no call on its own thread, yet the call over there is nested in it.

use super::state::State;
use crate::model::SiteKind;

/// Takes a call from another thread to be nested in the body that its worker waits in, if there is
/// no doubt about which one that is.
pub(super) fn presume_parent(state: &mut State, index: usize) {
    let operations = &state.recording.operations;
    if operations[index].parent.is_some() {
        return;
    }
    let mut open = state.open_bodies.iter().filter(|open| open.at_home).map(|open| open.operation).filter(|open| {
        operations[*open].actor == operations[index].actor && operations[*open].site.kind == SiteKind::Write
    });
    let Some(innermost) = open.next_back() else { return };
    let ancestors = || std::iter::successors(operations[innermost].parent, |outer| operations[*outer].parent);
    if open.all(|other| operations[other].site == operations[innermost].site || ancestors().any(|outer| outer == other))
    {
        state.recording.operations[index].parent = Some(innermost);
        state.presumed_nested.push(index);
    }
}

/// Called when a body has returned. It waited for a presumed child only if no time has passed since
/// that one was answered. Otherwise the child was background work that happened to run meanwhile.
pub(super) fn confirm_children(state: &mut State, parent: usize) {
    let (now, is_real) = (state.now(), state.options.real_clock);
    let operations = &mut state.recording.operations;
    state.presumed_nested.retain(|child| {
        let child = &mut operations[*child];
        let is_own = child.parent == Some(parent);
        if is_own && !child.answered.is_some_and(|answered| is_real || answered.elapsed == now) {
            child.parent = None;
        }
        !is_own
    });
}
