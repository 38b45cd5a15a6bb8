//! Lets a saved trace be compared with a fresh run in which the same secrets were hidden in another way.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value as Json;

use super::names::Place;
use super::{is_command, mark, marks, values};
use crate::model::Recording;

/// Gives `saved` the values of `fresh` that differ only in how they are hidden, and counts the secrets that could not
/// be compared, as they were marked under another key or with none.
pub fn renew(saved: &mut Recording, fresh: &Recording) -> usize {
    let mut pairing = Pairing::default();
    for (saved, fresh) in saved.operations.iter_mut().zip(&fresh.operations) {
        for ((_, saved), (_, fresh)) in saved.args.iter_mut().zip(&fresh.args) {
            pairing.renew(saved, fresh);
        }
        pairing.renew(&mut saved.identity, &fresh.identity);
        pairing.renew(&mut saved.key, &fresh.key);
        pairing.renew(&mut saved.payload, &fresh.payload);
        pairing.renew(&mut saved.batch, &fresh.batch);
        pairing.renew(&mut saved.result, &fresh.result);
        pairing.renew(&mut saved.error, &fresh.error);
    }
    pairing.renew(&mut saved.state, &fresh.state);
    pairing.unchecked.len()
}

#[derive(Clone, Default)]
struct Pairing {
    /// For each mark under one key, the one under the other. What was equal must still be, and no more than that.
    partners: BTreeMap<String, String>,
    unchecked: BTreeSet<String>,
}

impl Pairing {
    fn renew<T: Clone + PartialEq + Serialize>(&mut self, saved: &mut T, fresh: &T) {
        if saved == fresh {
            return;
        }
        let [before, now] = [&*saved, fresh].map(|value| serde_json::to_value(value).unwrap_or_default());
        if !is_command() && !now.to_string().contains(marks::STARS) {
            return;
        }
        // The first release hid less, and a difference shows both sides.
        values::learn(&before, Place::Body);
        // Either side may have been recorded before a secret was known.
        let hidden = [&before, &now].map(|value| values::hide(value, Place::Body, usize::MAX));
        for [before, now] in [[&before, &now], hidden.each_ref()] {
            let mut trial = self.clone();
            if trial.pairs(before, now) {
                *self = trial;
                return saved.clone_from(fresh);
            }
        }
    }

    fn pairs(&mut self, saved: &Json, fresh: &Json) -> bool {
        match (saved, fresh) {
            (Json::Array(saved), Json::Array(fresh)) => {
                saved.len() == fresh.len() && saved.iter().zip(fresh).all(|(saved, fresh)| self.pairs(saved, fresh))
            }
            // The first release hid the whole of an object with a secret's name.
            (Json::String(stars), _) if stars == marks::STARS => {
                self.unchecked.insert(fresh.to_string());
                true
            }
            (Json::Object(saved), Json::Object(fresh)) => {
                let mut both = saved.iter().zip(fresh);
                saved.len() == fresh.len() && both.all(|(a, b)| self.pairs_text(a.0, b.0) && self.pairs(a.1, b.1))
            }
            (Json::String(saved), Json::String(fresh)) => self.pairs_text(saved, fresh),
            _ => saved == fresh,
        }
    }

    fn pairs_text(&mut self, saved: &str, fresh: &str) -> bool {
        let [(saved_rest, saved_marks), (fresh_rest, fresh_marks)] = [saved, fresh].map(split);
        if saved_rest == fresh_rest {
            return saved_marks.into_iter().zip(fresh_marks).all(|(saved, fresh)| self.pairs_marks(saved, fresh));
        }
        // The first release kept a fingerprint of an identity that is secret.
        let is_fingerprint = saved.len() == 32 && saved.bytes().all(|byte| byte.is_ascii_hexdigit());
        match fresh_marks[..] {
            [only] if only == fresh => mark(saved) == fresh || is_fingerprint && self.pairs_marks(saved, fresh),
            _ => saved_marks == [saved] && mark(fresh) == saved,
        }
    }

    fn pairs_marks(&mut self, saved: &str, fresh: &str) -> bool {
        if marks::key_of(saved) == marks::key_of(fresh) {
            return saved == fresh;
        }
        self.unchecked.insert(fresh.to_owned());
        let mut stays =
            |own: &str, other: &str| self.partners.entry(own.to_owned()).or_insert(other.to_owned()) == other;
        saved == marks::STARS || stays(saved, fresh) && stays(fresh, saved)
    }
}

/// The text around the marks, and the marks.
fn split(text: &str) -> (Vec<&str>, Vec<&str>) {
    let (mut rest, mut found, mut done) = (Vec::new(), Vec::new(), 0);
    for span in marks::find(text) {
        rest.push(&text[done..span.start]);
        found.push(&text[span.clone()]);
        done = span.end;
    }
    rest.push(&text[done..]);
    (rest, found)
}
