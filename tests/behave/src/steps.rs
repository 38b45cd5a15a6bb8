//! A target with a world, and steps for it.

use std::sync::Mutex;
use std::time::Duration;

use retrial::{Trace, agent_target};
use retrial_cli::behave::{self, Playlist, Step, Suite};

use crate::targets::refund;

#[derive(Default)]
struct Shop {
    orders: Vec<String>,
    note: String,
    played: Mutex<Vec<&'static str>>,
}

#[agent_target(setup = Shop::default)]
fn shop(shop: &Shop) -> std::io::Result<()> {
    shop.orders.iter().try_for_each(|order| refund(order, Some(order)))
}

/// Its playlist is part of the worker's memory, and so is built again after a crash.
#[agent_target(setup = Shop::default, boot = |_: &Shop| Playlist::new("model", ["first", "second"]))]
fn player(shop: &Shop, playlist: &Playlist<&'static str>) -> behave::Result {
    let answer = playlist.play()?;
    shop.played.lock().unwrap().push(answer);
    Ok(refund("p1", Some("p1"))?)
}

fn steps(suite: &mut Suite) {
    suite.given("the orders:", |shop: &mut Shop, step: &Step| {
        shop.orders = step.table()?.iter().map(|row| row.join("+")).collect();
        Ok(())
    });
    suite.given("the orders, with a note:", |shop: &mut Shop, step: &Step| {
        shop.orders = step.table()?.concat();
        shop.note = step.doc_string()?.to_owned();
        Ok(())
    });
    suite.given_async("the note:", async |shop: &mut Shop, step: &Step| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        shop.note = step.doc_string()?.to_owned();
        Ok(())
    });
    suite.given("a step that fails", |(): &mut (), _: &Step| Err("no luck".into()));
    suite.given("a step that panics", |(): &mut (), _: &Step| panic!("no nerve"));
    suite.then("the refunds are {}", |(): &(), trace: &Trace, step: &Step| {
        let refunds: Vec<_> = trace.effects("refund").iter().map(|call| call.identity().to_string()).collect();
        assert_eq!(refunds.join(" "), step.arg(0));
        Ok(())
    });
    suite.then_async("the note is {}", async |shop: &Shop, _: &Trace, step: &Step| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let note = format!("{:?}", shop.note);
        if note == step.arg(0) { Ok(()) } else { Err(format!("it is {note}").into()) }
    });
    suite.then("the playlist gave {string}", |shop: &Shop, _: &Trace, step: &Step| {
        assert_eq!(shop.played.lock().unwrap().join(" "), step.arg(0));
        Ok(())
    });
    suite.then("a step looks up {string}", |(): &(), trace: &Trace, step: &Step| {
        let _ = trace.calls(step.arg(0));
        Ok(())
    });
    suite.then("these are refunded:", |(): &(), _: &Trace, step: &Step| step.table().map(drop));
    suite.then("{word} refunds are made", |(): &(), trace: &Trace, step: &Step| {
        assert_eq!(trace.effects("refund").len(), step.parse::<usize>(0)?);
        Ok(())
    });
    suite.then("a {word} step", |(): &(), _: &Trace, _: &Step| Ok(()));
    suite.then("a twin {word}", |(): &(), _: &Trace, _: &Step| Ok(()));
    if let Ok(pattern) = std::env::var("EXTRA_PATTERN") {
        suite.given(&pattern, |(): &mut (), _: &Step| Ok(()));
    }
}

behave::register!(steps);
