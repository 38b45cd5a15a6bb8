//! The fakes that the targets share.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Result, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Mutex;

use retrial::{read, write};

#[derive(Default)]
pub struct Store {
    rows: Mutex<BTreeMap<String, u32>>,
}

impl Store {
    #[read]
    pub fn get(&self, name: &str) -> Result<Option<u32>> {
        Ok(self.rows().get(name).copied())
    }

    #[write(may_repeat, may_skip)]
    pub fn put(&self, name: &str, value: u32) -> Result<()> {
        self.rows.lock().unwrap().insert(name.to_owned(), value);
        Ok(())
    }

    pub fn rows(&self) -> BTreeMap<String, u32> {
        self.rows.lock().unwrap().clone()
    }
}

#[write(identity = order)]
pub fn mail(order: &str) -> Result<()> {
    Ok(())
}

#[write(identity = order, key = order)]
pub fn ship(order: &str) -> Result<()> {
    Ok(())
}

/// Starts a server on loopback, which calls `handle` for each request.
pub fn serve(handle: fn() -> Result<()>) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(stream, "HTTP/1.1 {}\r\n\r\n", if handle().is_ok() { "200 OK" } else { "503 Busy" });
        }
    });
    Ok(address)
}

pub fn post(server: &SocketAddr) -> Result<()> {
    post_to(server, "/orders")
}

pub fn post_to(server: &SocketAddr, path: &str) -> Result<()> {
    let (mut stream, mut status) = (TcpStream::connect(server)?, String::new());
    stream.write_all(format!("POST {path} HTTP/1.1\r\n\r\n").as_bytes())?;
    BufReader::new(stream).read_line(&mut status)?;
    if status.contains("200") { Ok(()) } else { Err(std::io::Error::other(status)) }
}
