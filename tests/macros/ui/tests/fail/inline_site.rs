use retrial::site;

fn _misuses(id: u8) {
    site!(drop(id));
    site!(wirte, name = "a", drop(id));
    site!(write, drop(id));
    site!(write, name = "a");
    site!(write, name = "a", may_skip);
    site!(write, name = "a", may_skp, drop(id));
    site!(write, drop(id), name = "a");
    site!(read, name = "a", identity = id, drop(id));
    site!(write, name = "a", if id == 0 { return });
    site!(read, name = "a", eventually_consistent, drop(format!("{id}")));
    site!(write, name = "a", key = id, skip(di), ());
}

fn main() {}
