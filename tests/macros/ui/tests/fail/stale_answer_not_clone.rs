use retrial::read;

struct Row;

#[read(eventually_consistent)]
fn search() -> Result<Row, String> {
    Ok(Row)
}

fn main() {}
