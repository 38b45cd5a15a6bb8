//! Whether a request has a database go by its own clock.

/// Only this much of a request is read.
const MOST_BYTES: usize = 64 << 10;
const SQL_CLOCKS: [&str; 8] = [
    "now()",
    "current_timestamp",
    "clock_timestamp",
    "statement_timestamp",
    "transaction_timestamp",
    "localtimestamp",
    "utc_timestamp",
    "sysdate",
];
const REDIS_EXPIRIES: [&str; 12] = [
    "ex",
    "px",
    "exat",
    "pxat",
    "setex",
    "psetex",
    "expire",
    "pexpire",
    "expireat",
    "pexpireat",
    "xclaim",
    "xautoclaim",
];

/// Whether `request` has SQL that compares with the server's time or computes with it, or has Redis set an expiry.
/// Merely storing that time, as `DEFAULT now()` does, decides nothing.
pub fn goes_by_server_time(request: &[u8]) -> bool {
    let text = String::from_utf8_lossy(&request[..request.len().min(MOST_BYTES)]).to_ascii_lowercase();
    let is_filler = |it: char| it.is_whitespace() || "()".contains(it);
    let is_operand = |(at, name): (usize, &str)| {
        let before = text[..at].trim_end_matches("pg_catalog.").trim_end_matches(is_filler);
        let after = text[at + name.len()..].trim_start_matches(is_filler);
        ["<", ">", "<=", ">=", "+", "-", "between", "epoch from"].iter().any(|it| before.ends_with(it))
            || (["<", ">", "+", "-", "between"].iter().any(|it| after.starts_with(it)) && !after.starts_with("--"))
    };
    let is_for_redis = request.starts_with(b"*") || request.ends_with(b"\r\n");
    let mut words = text.split(|it: char| it.is_whitespace() || "'\"".contains(it));
    (is_for_redis && words.any(|word| REDIS_EXPIRIES.contains(&word)))
        || SQL_CLOCKS.iter().any(|name| text.match_indices(name).any(is_operand))
}

#[cfg(test)]
mod tests {
    use super::goes_by_server_time;

    #[test]
    fn a_comparison_or_an_expiry_counts_and_a_timestamp_does_not() {
        for (request, goes_by_it) in [
            ("UPDATE jobs SET until = now() + '5 min'", true),
            ("SELECT * FROM jobs WHERE run_at <= NOW()", true),
            ("select 1 where (pg_catalog.clock_timestamp()) > until", true),
            ("select extract(epoch from current_timestamp)", true),
            ("*6\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n1\r\n$2\r\nNX\r\n$2\r\nEX\r\n$2\r\n30\r\n", true),
            ("*3\r\n$4\r\nEVAL\r\n$31\r\nredis.call('PEXPIRE', KEYS[1], 5)\r\n$1\r\n1\r\n", true),
            ("SET lease 1 NX PX 30\r\n", true),
            ("CREATE TABLE a (at timestamptz DEFAULT now())", false),
            ("INSERT INTO a VALUES (now(), 1)", false),
            ("UPDATE a SET updated_at = now() -- touch\n WHERE n > 1", false),
            ("SELECT ex FROM a", false),
            ("*3\r\n$3\r\nSET\r\n$4\r\nnext\r\n$7\r\nexpired\r\n", false),
        ] {
            assert_eq!(goes_by_server_time(request.as_bytes()), goes_by_it, "{request}");
        }
    }
}
