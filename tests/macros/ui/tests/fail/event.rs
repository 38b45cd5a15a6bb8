use retrial::event;

fn _misuses(channel: &str) {
    event!(channel, 1);
    event!("", 1);
    event!("audit");
    event!("audit", 1, 2);
    event!("audit", missing);
}

fn main() {}
