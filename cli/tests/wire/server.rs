//! An upstream in this process, whose replies a test spells out.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

/// Has `reply` answer each request, of which it gets the head. Gives the address. It lasts as long as the tests.
pub fn serve(reply: impl Fn(&str, &mut TcpStream) -> io::Result<()> + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let handle = move |mut stream: TcpStream| {
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head)? > 2 {}
        let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        io::copy(&mut reader.take(length.unwrap_or(0)), &mut io::sink())?;
        reply(&head, &mut stream)
    };
    thread::spawn(move || listener.incoming().for_each(|stream| drop(stream.and_then(&handle))));
    url
}

/// Each of `headers` ends in its line break.
pub fn respond(stream: &mut TcpStream, status: u16, headers: &str, body: &[u8]) -> io::Result<()> {
    write!(stream, "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n", body.len())?;
    stream.write_all(body)
}

/// The start of a command that sends a request, and fails with it.
pub const CURL: &str = "curl -fsS --noproxy 127.0.0.1 -H Expect:";
