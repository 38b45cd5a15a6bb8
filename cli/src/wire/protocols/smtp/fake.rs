//! A server that takes every login and every mail, and keeps nothing.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::wire::protocols::stream::Stream;

/// Starts one for a single connection.
pub fn connect() -> Stream {
    let (near, far) = tokio::io::duplex(64 << 10);
    tokio::spawn(serve(BufReader::new(far)));
    Stream::of(near)
}

async fn serve(mut client: BufReader<DuplexStream>) -> io::Result<()> {
    // The replies to the lines that are no commands: those of a login.
    let (mut line, mut is_in_mail, mut next) = (Vec::new(), false, Vec::new());
    client.write_all(b"220 retrial ESMTP\r\n").await?;
    while client.read_until(b'\n', &mut line).await? > 0 {
        let line = String::from_utf8_lossy(&std::mem::take(&mut line)).to_ascii_uppercase();
        let words: Vec<&str> = line.split_whitespace().collect();
        let mut log_in = |replies: &[&'static str]| {
            next = [&["235 2.7.0 Accepted"], replies].concat();
            next.pop().unwrap_or_default()
        };
        let reply = match words[..] {
            _ if is_in_mail && line != ".\r\n" => continue,
            _ if std::mem::take(&mut is_in_mail) => "250 2.0.0 Queued",
            ["AUTH", "PLAIN"] => log_in(&["334 "]),
            ["AUTH", "LOGIN"] => log_in(&["334 UGFzc3dvcmQ6", "334 VXNlcm5hbWU6"]),
            ["AUTH", "LOGIN", _] => log_in(&["334 UGFzc3dvcmQ6"]),
            ["AUTH", ..] => log_in(&[]),
            _ if !next.is_empty() => next.pop().unwrap_or_default(),
            ["EHLO", ..] => {
                "250-retrial\r\n250-8BITMIME\r\n250-SMTPUTF8\r\n250-PIPELINING\r\n250 AUTH PLAIN LOGIN XOAUTH2"
            }
            ["HELO" | "MAIL" | "RCPT" | "RSET" | "NOOP", ..] => "250 2.0.0 OK",
            ["DATA"] => {
                is_in_mail = true;
                "354 Go on"
            }
            ["QUIT"] => return client.write_all(b"221 2.0.0 Bye\r\n").await,
            _ => "502 5.5.1 Not implemented",
        };
        client.write_all(format!("{reply}\r\n").as_bytes()).await?;
    }
    Ok(())
}
