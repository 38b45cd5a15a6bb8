//! Tells the changes among what is sent to a store from its handshakes, pings and reads.

use std::collections::BTreeMap;

use crate::model::Statement;
use crate::sql::{Words, split};

/// Only this much of what is sent at once is read.
const MOST_BYTES: usize = 64 << 10;
/// No server can be asked here, so these are Redis's commands that write, run a script or publish.
const REDIS_WRITES: &str = "append bitfield bitop blmove blmpop blpop brpop brpoplpush bzmpop bzpopmax bzpopmin copy decr \
    decrby del eval evalsha expire expireat fcall flushall flushdb geoadd geosearchstore getdel getex getset hdel hincrby \
    hincrbyfloat hmset hset hsetnx incr incrby incrbyfloat linsert lmove lmpop lpop lpush lpushx lrem lset ltrim move mset \
    msetnx persist pexpire pexpireat pfadd pfmerge psetex publish rename renamenx restore rpop rpoplpush rpush rpushx sadd \
    sdiffstore set setbit setex setnx setrange sinterstore smove spop spublish srem sunionstore unlink xack xadd xautoclaim \
    xclaim xdel xreadgroup xtrim zadd zdiffstore zincrby zinterstore zmpop zpopmax zpopmin zrangestore zrem zremrangebylex \
    zremrangebyrank zremrangebyscore zunionstore";
/// How NATS and SMTP begin a message.
const PUBLISHERS: [&str; 3] = ["PUB ", "HPUB ", "MAIL FROM:"];

/// What one connection has said so far.
#[derive(Default)]
pub(super) struct Conversation {
    /// PostgreSQL's prepared statements, by name.
    prepared: BTreeMap<Vec<u8>, Vec<Statement>>,
}

impl Conversation {
    /// The statements that matter among `bytes`, which are sent at once.
    pub fn hear(&mut self, bytes: &[u8]) -> Vec<Statement> {
        let (sent, bytes) = (bytes.len(), &bytes[..bytes.len().min(MOST_BYTES)]);
        match bytes {
            // MySQL has a length, a number that is zero for a command, and the code for a query or for preparing one.
            // The length may look like the start of another protocol, so it is checked.
            [a, b, c, 0, 0x03 | 0x16, sql @ ..] if u32::from_le_bytes([*a, *b, *c, 0]) as usize + 4 == sent => {
                of_sql(sql.strip_prefix(&[0, 1]).unwrap_or(sql))
            }
            [b'*', b'1'..=b'9', ..] => of_redis(bytes),
            [b'Q' | b'P' | b'B' | b'C', 0, ..] => self.of_postgres(bytes),
            // It is sent in parts, or with another.
            [_, _, _, 0, 0x03 | 0x16, sql @ ..] => of_sql(sql.strip_prefix(&[0, 1]).unwrap_or(sql)),
            _ => {
                let publisher = PUBLISHERS.iter().find(|start| bytes.starts_with(start.as_bytes()));
                publisher
                    .map(|start| Statement::Change(start.trim_end_matches([' ', ':']).to_owned()))
                    .into_iter()
                    .collect()
            }
        }
    }

    fn of_postgres(&mut self, mut bytes: &[u8]) -> Vec<Statement> {
        let mut statements = Vec::new();
        while let Some((&[kind, length @ ..], rest)) = bytes.split_first_chunk::<5>() {
            let (payload, rest) =
                rest.split_at((u32::from_be_bytes(length) as usize).saturating_sub(4).min(rest.len()));
            let mut texts = payload.split(|byte| *byte == 0);
            let [first, second] = [(); 2].map(|()| texts.next().unwrap_or_default());
            match kind {
                b'Q' => statements.extend(of_sql(first)),
                b'P' => drop(self.prepared.insert(first.to_vec(), of_sql(second))),
                b'B' => statements.extend(self.prepared.get(second).into_iter().flatten().cloned()),
                _ => {}
            }
            bytes = rest;
        }
        statements
    }
}

fn of_redis(bytes: &[u8]) -> Vec<Statement> {
    let text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
    let lines: Vec<&str> = text.split("\r\n").collect();
    let names = lines.windows(3).filter(|it| it[0].starts_with('*') && it[1].starts_with('$')).map(|it| it[2]);
    let writes = names.filter(|name| REDIS_WRITES.split(' ').any(|write| write == *name));
    writes.map(|name| Statement::Change(name.to_ascii_uppercase())).collect()
}

fn of_sql(sql: &[u8]) -> Vec<Statement> {
    let read = |statement: Words| {
        let words: Vec<&str> = statement.tokens.iter().map(String::as_str).collect();
        let is_change = |at: &usize| match words[*at..] {
            ["insert" | "merge" | "replace", "into" | "ignore", ..] | ["delete", "from", ..] => true,
            ["update", ..] => words[*at..].contains(&"set"),
            ["copy", ..] => *at == 0 && statement.has(&["from", "stdin"]),
            ["truncate" | "call", ..] | ["do", "'" | "language", ..] => *at == 0,
            _ => false,
        };
        Some(match words[..] {
            ["begin" | "start", ..] => Statement::Begin,
            ["commit" | "end", ..] => Statement::Commit,
            ["rollback" | "abort", ..] if !words.contains(&"to") => Statement::Rollback,
            ["create" | "alter" | "grant" | "explain", ..] => return None,
            _ => Statement::Change(words[(0..words.len()).find(is_change)?].to_ascii_uppercase()),
        })
    };
    split(&String::from_utf8_lossy(sql)).filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: u8, payload: &str) -> Vec<u8> {
        [&[kind][..], &(payload.len() as u32 + 4).to_be_bytes(), payload.as_bytes()].concat()
    }

    #[test]
    fn changes_are_told_from_handshakes_pings_and_reads() {
        let (mut conversation, change) = (Conversation::default(), |verb: &str| Statement::Change(verb.to_owned()));
        for (sent, expected) in [
            (b"*1\r\n$4\r\nPING\r\n*2\r\n$3\r\nget\r\n$3\r\nset\r\n".to_vec(), vec![]),
            (b"*1\r\n$5\r\nMULTI\r\n*2\r\n$4\r\nincr\r\n$1\r\nn\r\n".to_vec(), vec![change("INCR")]),
            (frame(b'Q', "SELECT 'delete from a' FROM jobs FOR UPDATE\0"), vec![]),
            (frame(b'P', "s1\0WITH it AS (SELECT 1) update a SET n = 1\0"), vec![]),
            ([frame(b'B', "\0s1\0"), frame(b'E', "\0")].concat(), vec![change("UPDATE")]),
            (
                frame(b'Q', "begin; insert into a values (1); commit\0"),
                vec![Statement::Begin, change("INSERT"), Statement::Commit],
            ),
            (b"\x0e\0\0\0\x03DELETE FROM a".to_vec(), vec![change("DELETE")]),
            // Its length is a `Q`.
            (format!("Q\0\0\0\x03{:80}", "INSERT INTO a VALUES (1)").into_bytes(), vec![change("INSERT")]),
            (frame(b'Q', "-- don't charge twice\nINSERT INTO a VALUES (1)\0"), vec![change("INSERT")]),
            (frame(b'Q', "/* app */ BEGIN; DO $$ BEGIN PERFORM f(); END $$\0"), vec![Statement::Begin, change("DO")]),
            (frame(b'Q', "COPY a FROM STDIN; COPY (SELECT 1 FROM a) TO STDOUT\0"), vec![change("COPY")]),
            (b"PUB orders 2\r\nhi\r\n".to_vec(), vec![change("PUB")]),
        ] {
            assert_eq!(conversation.hear(&sent), expected, "{}", sent.escape_ascii());
        }
    }

    proptest! {
        #[test]
        fn a_string_hides_its_words_and_no_bytes_are_too_odd(text in "(delete from a|;|[a-z -])*", noise: Vec<u8>) {
            let mut conversation = Conversation::default();
            conversation.hear(&[&b"P\0"[..], &noise].concat());
            prop_assert_eq!(conversation.hear(&frame(b'Q', &format!("select '{text}'\0"))), []);
        }
    }
}
