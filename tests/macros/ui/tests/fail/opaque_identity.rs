use retrial::write;

#[derive(Debug)]
struct Order;

#[write(identity = order)]
fn identity(order: Order) {}

#[write(key = (1, order))]
fn part_of_key(order: &Order) {}

#[write(key = key)]
fn optional_key(key: Option<Order>) {}

fn main() {}
