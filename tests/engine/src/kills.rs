//! The simulated side of the comparison with a real SIGKILL. `KILL_CASE` names the case.

mod scene;

use std::io::Result;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use retrial::{agent_target, read};

use self::scene::Scene;
use crate::sites::keyed;

fn case() -> String {
    std::env::var("KILL_CASE").unwrap_or_else(|_| "buffered_writer".to_owned())
}

#[read(skip(scene))]
fn observe(scene: &Scene) -> Result<String> {
    scene.observe(&case())
}

#[agent_target(setup = Scene::new, settle = |scene: &Scene| observe(scene).map(drop), max_faults = 0)]
fn victim(scene: &Scene) -> Result<()> {
    // A redelivery must leave the scene as the crash did.
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if HAS_RUN.swap(true, SeqCst) {
        return keyed("a");
    }
    scene::hold(&case(), scene.folder.path(), &scene.peer(&case())?, || keyed("a"))
}
