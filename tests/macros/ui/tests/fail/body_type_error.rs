use retrial::write;

#[write(identity = 1)]
async fn wrong_type() -> Result<u8, String> {
    Ok("one")
}

fn main() {}
