//! Connections that one worker opens and another user inherits, through the world or a static.

use std::io::{Read, Result, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Mutex, OnceLock};
use std::thread;

use retrial::agent_target;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::sites::{keyed, keyed_async};

fn echo_server() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || std::io::copy(&mut &stream, &mut &stream));
        }
    });
    address
}

struct Pool {
    server: SocketAddr,
    idle: Mutex<Option<tokio::net::TcpStream>>,
}

impl Pool {
    fn new() -> Result<Self> {
        Ok(Self { server: echo_server()?, idle: Mutex::default() })
    }

    async fn query(&self) -> Result<()> {
        // As sqlx's ping can, this check passes without asking the runtime that the connection belongs to.
        let is_open = |stream: &tokio::net::TcpStream| stream.try_write(b"?").is_ok_and(|sent| sent == 1);
        let idle = self.idle.lock().unwrap().take().filter(is_open);
        let mut stream = match idle {
            Some(stream) => stream,
            None => tokio::net::TcpStream::connect(self.server).await?,
        };
        stream.write_u8(b'!').await?;
        while stream.read_u8().await? != b'!' {}
        *self.idle.lock().unwrap() = Some(stream);
        Ok(())
    }
}

#[agent_target(setup = Pool::new, teardown = Pool::query, faults = [timeout], max_faults = 1)]
async fn teardown_inherits_a_connection(pool: &Pool) -> Result<()> {
    pool.query().await?;
    keyed_async("a").await
}

#[agent_target(setup = echo_server, faults = [crash])]
fn connection_in_a_static(server: &SocketAddr) -> Result<()> {
    static CONNECTION: OnceLock<TcpStream> = OnceLock::new();
    let mut stream = CONNECTION.get_or_init(|| TcpStream::connect(server).unwrap());
    stream.write_all(b"?")?;
    stream.read_exact(&mut [0])?;
    keyed("a")
}
