//! The harness that runs `retrial` targets under faults.
