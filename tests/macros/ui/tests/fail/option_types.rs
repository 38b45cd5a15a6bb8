use retrial::{read, write};

#[write(identity = missing)]
fn unknown_variable() {}

#[write(applied = |_| 1)]
fn applied_is_not_bool() {}

#[write(fault = |_| 503)]
fn fault_is_not_the_return_type() -> Result<u16, String> {
    Ok(200)
}

#[read(usage = |_| "many")]
fn usage_is_not_usage() {}

#[read(class = |_| "terminal")]
fn class_is_not_a_class() {}

fn main() {}
