use retrial::{gate, read, task, write};

#[write(identiy = _id)]
fn misspelt(_id: u8) {}

#[write(retries = 3)]
fn unknown() {}

#[write(key = 1, key = 2)]
fn twice() {}

#[write("refund")]
fn not_a_name() {}

#[write(may_skip, key = 1 may_repeat)]
fn no_comma() {}

#[write(eventually_consistent)]
fn read_option_on_write() {}

#[read(identity = _id)]
fn identity_on_read(_id: u8) {}

#[task(identity = _id)]
fn identity_on_task(_id: u8) {}

#[task(fault = |_| ())]
fn fault_on_task() {}

#[gate]
fn gate_without_verdict() {}

fn main() {}
