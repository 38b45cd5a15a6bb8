use retrial::{site, write};

type Sending = std::future::Ready<()>;

#[write]
fn behind_an_alias() -> Sending {
    std::future::ready(())
}

async fn _awaited_outside() {
    site!(write, name = "send", std::future::ready(())).await;
}

fn main() {}
