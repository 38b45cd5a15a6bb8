use std::time::Duration;

use serde::Serialize;

use super::Booking::{self, Effect, Nothing, Repeat, Swallowed, Uncertain, Undo, Wrapper};
use super::Ledger;
use crate::model::{Batch, Body, FaultKind, Injected, Operation, Site, SiteKind, Value};
use crate::query::sketch::Sketch;

fn site(name: &str) -> Site {
    Site::named(name, SiteKind::Write)
}

fn undo_of(effect: &str) -> Site {
    Site { undoes: Some(effect.into()), ..site("release") }
}

impl Sketch {
    fn write(&mut self, site: Site, identity: impl Serialize) -> &mut Operation {
        let call = self.call(site, 0);
        call.identity = Some(Value::of(&identity));
        call
    }

    fn write_with_key(&mut self, site: Site, identity: u32, key: &str) -> &mut Operation {
        let call = self.write(site, identity);
        call.key = Some(Value::of(key));
        call
    }

    fn write_batch(&mut self, identities: &[u32], rejected: &[u32]) {
        let [identities, rejected] = [identities, rejected].map(|list| list.iter().map(Value::of).collect());
        self.call(site("send"), 0).batch = Some(Box::new(Batch { identities, rejected }));
    }
}

fn bookings(run: impl FnOnce(&mut Sketch)) -> Vec<Booking> {
    let mut sketch = Sketch::new();
    run(&mut sketch);
    Ledger::of(&sketch.recording).bookings
}

#[test]
fn an_identity_repeats_only_within_its_effect() {
    let booked = bookings(|run| {
        for (name, identity) in [("mail", 1), ("mail", 2), ("ship", 1), ("mail", 1)] {
            run.write(site(name), identity);
        }
        run.call(Site::named("lookup", SiteKind::Read), 0);
    });
    assert_eq!(booked, [Effect, Effect, Effect, Repeat(0), Nothing]);
}

#[test]
fn how_far_the_body_got_counts_and_what_the_caller_heard_does_not() {
    for (body, expected) in [
        (Body::NotRun, [Nothing, Effect]),
        (Body::Declined, [Nothing, Effect]),
        (Body::Interrupted, [Uncertain, Effect]),
        (Body::Abandoned, [Effect, Repeat(0)]),
        (Body::Applied, [Effect, Repeat(0)]),
    ] {
        let booked = bookings(|run| {
            let first = run.write(site("mail"), 1);
            (first.body, first.error) = (body, Some("timed out".into()));
            run.write(site("mail"), 1);
        });
        assert_eq!(booked, expected, "{body:?}");
    }
}

#[test]
fn a_key_is_known_to_its_own_site_once_a_call_has_landed() {
    let booked = bookings(|run| {
        run.write_with_key(site("charge"), 1, "k").body = Body::NotRun;
        for (name, identity, key) in [("charge", 1, "k"), ("charge", 2, "k"), ("refund", 1, "k"), ("charge", 1, "l")] {
            run.write_with_key(site(name), identity, key);
        }
    });
    assert_eq!(booked, [Nothing, Effect, Swallowed(1), Effect, Repeat(1)]);
}

#[test]
fn a_key_expires_from_its_first_use() {
    let booked = bookings(|run| {
        for pause in [0, 999, 1] {
            run.wait(pause);
            run.write_with_key(Site { key_ttl: Some(Duration::from_secs(1)), ..site("charge") }, 1, "k");
        }
    });
    assert_eq!(booked, [Effect, Swallowed(0), Repeat(0)]);
}

#[test]
fn a_late_write_lands_after_its_retry() {
    let booked = bookings(|run| {
        let late = run.write(site("mail"), 1);
        (late.body, late.faults) = (Body::NotRun, vec![Injected::new(FaultKind::LateWrite)]);
        run.write(site("mail"), 1);
    });
    assert_eq!(booked, [Repeat(1), Effect]);
}

#[test]
fn an_undo_frees_its_own_identity_but_not_the_key() {
    let booked = bookings(|run| {
        run.write_with_key(site("hold"), 1, "k");
        run.write(site("hold"), 2);
        run.write(undo_of("hold"), 1);
        run.write_with_key(site("hold"), 1, "k");
        run.write(site("hold"), 1);
        run.write(site("hold"), 2);
    });
    assert_eq!(booked, [Effect, Effect, Undo, Swallowed(0), Effect, Repeat(1)]);
}

#[test]
fn sites_that_share_an_effect_take_a_number_and_its_text_for_one_identity() {
    let provider = |name| Site { effect: "receipt".into(), ..site(name) };
    let booked = bookings(|run| {
        run.write(provider("ses"), 7);
        run.write(provider("smtp"), "7");
        run.write(provider("smtp"), "07");
    });
    assert_eq!(booked, [Effect, Repeat(0), Effect]);
}

#[test]
fn a_write_around_another_is_never_counted_unless_the_inner_one_is_incidental() {
    let nested = |inner: Site| {
        bookings(|run| {
            run.write(site("outer"), 1);
            run.write(inner, 1).parent = Some(0);
            run.write(site("outer"), 1);
        })
    };
    assert_eq!(nested(site("inner")), [Wrapper, Effect, Wrapper]);
    assert_eq!(nested(Site { may_repeat: true, may_skip: true, ..site("log") }), [Effect, Effect, Repeat(0)]);
}

#[test]
fn with_no_identity_only_a_write_that_may_repeat_goes_by_its_arguments() {
    for (may_repeat, expected) in [(false, [Effect; 3]), (true, [Effect, Effect, Repeat(0)])] {
        let booked = bookings(|run| {
            for row in [1, 2, 1] {
                run.call(Site { may_repeat, ..site("upsert") }, 0).args.push(("row".into(), Value::of(&row)));
            }
        });
        assert_eq!(booked, expected);
    }
}

#[test]
fn each_entry_of_a_batch_is_booked_by_itself() {
    let mut run = Sketch::new();
    run.write_batch(&[1, 2, 3], &[2]);
    run.write_batch(&[2], &[]);
    run.write_batch(&[4, 3, 5], &[]);
    run.write_batch(&[1], &[1]);
    let ledger = Ledger::of(&run.recording);
    assert_eq!(ledger.bookings, [Effect, Effect, Repeat(0), Nothing]);
    assert_eq!((ledger.repeats, ledger.accounts[0].units.len()), (vec![(2, 1, 0)], 5));
}
