//! A test of another package's target, which only a feature of this one brings.
#![cfg(feature = "extra")]

use bakery as _;

#[test]
fn the_bakery_is_safe() {
    assert!(std::path::Path::new("tests/neighbour.rs").exists(), "a test runs in its package's folder");
    retrial_cli::assert_safe("take_order");
}
