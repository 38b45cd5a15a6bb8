use retrial::write;

#[write(identity)]
fn no_value() {}

#[write(may_repeat = true)]
fn flag_with_value() {}

#[write(name = refund)]
fn name_without_quotes() {}

#[write(name = "")]
fn empty_name() {}

#[write(key = 1, key_ttl = "24")]
fn bad_duration() {}

#[write(key = 1, key_ttl = "0s")]
fn zero_ttl() {}

#[write(key = 1, key_ttl = "9999w")]
fn endless_ttl() {}

#[write(key_ttl = "24h")]
fn ttl_without_key() {}

#[write(effect = "hold", undoes = "hold")]
fn effect_and_undoes() {}

#[write(skip)]
fn skip_without_list() {}

#[write(skip(_pasword))]
fn skips_nothing(_password: &str) {}

fn main() {}
