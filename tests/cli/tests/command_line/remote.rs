//! The guard that keeps an annotated target from the internet.
#![cfg(target_os = "linux")]

use crate::support::{Folder, Ran, VERDICTS};

#[test]
#[ignore = "needs bubblewrap"]
fn another_host_gives_no_verdict_unless_the_target_allows_it() {
    let (folder, isolation) = (Folder::new(), "--dev-bind / / --unshare-net --setenv HAS_ONLY_LOOPBACK 1");
    let search = |target| Ran::of(folder.command("bwrap").args(isolation.split(' ')).args([VERDICTS, "test", target]));
    search("remote::refused").exits(2).says("reaches for `metrics.shop.test`").says("say `allow_remote`");
    search("remote::let_through").exits(0).says("SAFE");
}
