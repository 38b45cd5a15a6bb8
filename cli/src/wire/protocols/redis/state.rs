//! A server's keys, as the end state of a scenario.

use std::collections::BTreeMap;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::resp::{self, Cutter, Frame, items, text};
use crate::model::EXPIRING;
use crate::wire::protocols::address::Address;
use crate::wire::protocols::stream::Stream;
use crate::wire::protocols::tables::{self, Row, Tables, cell, columns, family, family_of_field};

struct Client(Stream);

impl Client {
    async fn ask(&mut self, words: &[&[u8]]) -> Result<Frame, String> {
        let (mut cutter, mut heard) = (Cutter::default(), bytes::BytesMut::new());
        self.0.write_all(&resp::command(words)).await.map_err(|error| error.to_string())?;
        loop {
            match cutter.take(&mut heard).map_err(|_| "it does not speak RESP")?.map(|frame| resp::read(&frame)) {
                Some(Some(Frame::Error(error))) => return Err(error),
                Some(frame) => return Ok(frame.unwrap_or(Frame::Null)),
                None => heard.reserve(16 << 10),
            }
            if self.0.read_buf(&mut heard).await.map_err(|error| error.to_string())? == 0 {
                return Err("it has closed the connection".to_owned());
            }
        }
    }

    /// One row for a string or a hash, and one for each member of anything else.
    async fn rows(&mut self, key: &[u8]) -> Result<Vec<Row>, String> {
        let member = |member: &Frame| columns("value", text(member));
        let fields = |pairs: &Frame| {
            let name = |field: &Frame| family_of_field(&String::from_utf8_lossy(text(field)));
            let mut rows = vec![Row::new()];
            for row in items(pairs).as_chunks().0.iter().map(|[field, value]| columns(&name(field), text(value))) {
                // Fields that are named by ids are entries rather than columns.
                if row.keys().any(|column| column.contains("{id}")) { rows.push(row) } else { rows[0].extend(row) }
            }
            rows
        };
        let with = |mut row: Row, name: &str, value| {
            row.insert(name.to_owned(), value);
            row
        };
        Ok(match text(&self.ask(&[b"TYPE", key]).await?) {
            b"string" => vec![member(&self.ask(&[b"GET", key]).await?)],
            b"hash" => fields(&self.ask(&[b"HGETALL", key]).await?),
            b"set" => items(&self.ask(&[b"SMEMBERS", key]).await?).iter().map(member).collect(),
            b"list" => {
                let list = self.ask(&[b"LRANGE", key, b"0", b"-1"]).await?;
                items(&list).iter().enumerate().map(|(at, it)| with(member(it), "position", at.into())).collect()
            }
            b"zset" => {
                let pairs = self.ask(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]).await?;
                items(&pairs)
                    .as_chunks()
                    .0
                    .iter()
                    .map(|[it, score]| with(member(it), "score", cell(text(score))))
                    .collect()
            }
            b"stream" => {
                let entries = self.ask(&[b"XRANGE", key, b"-", b"+"]).await?;
                items(&entries).iter().filter_map(|entry| items(entry).get(1)).flat_map(fields).collect()
            }
            b"none" => Vec::new(),
            _ => vec![member(&self.ask(&[b"DUMP", key]).await?)],
        })
    }
}

/// Each family of keys is a table.
pub async fn read(address: &Address) -> Result<Tables, String> {
    let mut client = Client(Stream::connect(address).await.map_err(|error| error.to_string())?);
    if !address.password.is_empty() {
        let login = ["AUTH", &address.user, &address.password].map(str::as_bytes);
        client.ask(&login.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>()).await?;
    }
    let keyspace = String::from_utf8_lossy(text(&client.ask(&[b"INFO", b"keyspace"]).await?)).into_owned();
    let [mut lasting, mut expiring] = [(); 2].map(|()| BTreeMap::<String, Vec<Row>>::new());
    for (number, _) in keyspace.lines().filter_map(|line| line.strip_prefix("db")?.split_once(':')) {
        client.ask(&[b"SELECT", number.as_bytes()]).await?;
        for key in items(&client.ask(&[b"KEYS", b"*"]).await?).iter().map(text) {
            let name = family(&String::from_utf8_lossy(key));
            let name = if number == "0" { name } else { format!("db{number}/{name}") };
            let tables =
                if client.ask(&[b"PTTL", key]).await? == Frame::Integer(-1) { &mut lasting } else { &mut expiring };
            tables.entry(name).or_default().extend(client.rows(key).await?);
        }
    }
    let mut state = tables::of(lasting);
    state.extend((!expiring.is_empty()).then(|| (EXPIRING.to_owned(), tables::of(expiring).into())));
    Ok(state)
}
