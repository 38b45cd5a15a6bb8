use retrial::{read, write};

#[write(identity = 1, identities = [1, 2])]
fn both() {}

#[write(rejected = |_| [1])]
fn no_batch() {}

#[read(payload = 1)]
fn read_with_payload() {}

#[write(payload)]
fn no_value() {}

fn main() {}
