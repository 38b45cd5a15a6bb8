//! What the engine does to a worker's connections is not blamed on the code that inherits them.

use crate::clean::assert_clean;
use crate::strain;

#[test]
fn a_connection_of_a_stopped_worker_works_or_is_closed() {
    assert_clean(&mut strain(&["teardown_inherits_a_connection"]));
}

#[test]
fn a_connection_in_a_static_is_no_alarm() {
    assert_clean(&mut strain(&["connection_in_a_static"]));
}
