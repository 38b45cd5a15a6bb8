use retrial::write;

struct Opaque;

#[write(payload = amount)]
fn opaque_payload(amount: &Opaque) {}

#[write(identities = count)]
fn no_iterator(count: u32) {}

#[write(identities = entries.iter())]
fn opaque_entries(entries: &[Opaque]) {}

#[write(identities = [1], rejected = |_| true)]
fn rejected_is_no_iterator() {}

fn main() {}
