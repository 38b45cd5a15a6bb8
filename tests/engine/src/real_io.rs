//! Real I/O, which the virtual clock must never time out.

use std::io::{BufRead, BufReader, Read, Result, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::time::Duration;

use retrial::{agent_target, write};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::sites::{keyed_async, plain_async};

const SLOW: Duration = Duration::from_millis(40);
const LIMIT: Duration = Duration::from_secs(5);

/// Echoes each byte: at once, after a while if it is an `s`, and after three seconds if it is an `l`.
fn serve(listener: &TcpListener) {
    for mut stream in listener.incoming().flatten() {
        std::thread::spawn(move || {
            let mut byte = [0];
            while stream.read_exact(&mut byte).is_ok() {
                std::thread::sleep(match &byte {
                    b"s" => SLOW,
                    b"l" => Duration::from_secs(3),
                    _ => Duration::ZERO,
                });
                let _ = stream.write_all(&byte);
            }
        });
    }
}

pub fn serve_standard_output() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    println!("{}", listener.local_addr().unwrap());
    serve(&listener);
}

fn server_in_a_thread() -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr();
    std::thread::spawn(move || serve(&listener));
    address
}

/// The one at `SLOW_SERVER`, which keeps the real time. Or else a child, which the harness ends with the scenario.
fn server_in_a_process() -> Result<SocketAddr> {
    if let Ok(address) = std::env::var("SLOW_SERVER") {
        return address.parse().map_err(std::io::Error::other);
    }
    let server = Command::new(std::env::current_exe()?).arg("--slow-server").stdout(Stdio::piped()).spawn()?;
    BufReader::new(server.stdout.unwrap()).lines().next().unwrap()?.parse().map_err(std::io::Error::other)
}

async fn converse(server: SocketAddr) -> Result<()> {
    let mut stream = TcpStream::connect(server).await?;
    for request in *b"sffsfs" {
        stream.write_u8(request).await?;
        timeout(LIMIT, stream.read_u8()).await.expect("real I/O is not timed out")?;
    }
    // The connection is open and idle, which must not make this wait a real one.
    sleep(Duration::from_secs(3600)).await;
    Ok(())
}

#[write(identity = "a", key = "a")]
async fn converse_in_a_site(server: SocketAddr) -> Result<()> {
    converse(server).await
}

#[agent_target(setup = server_in_a_thread, faults = [timeout, crash], max_faults = 1)]
async fn thread_inside_a_site(server: &SocketAddr) -> Result<()> {
    converse_in_a_site(*server).await
}

#[agent_target(setup = server_in_a_thread, faults = [timeout, concurrent_delivery], max_faults = 1)]
async fn thread_outside_a_site(server: &SocketAddr) -> Result<()> {
    converse(*server).await?;
    keyed_async("a").await
}

#[agent_target(setup = server_in_a_process, faults = [timeout, concurrent_delivery], max_faults = 1)]
async fn process_outside_a_site(server: &SocketAddr) -> Result<()> {
    converse(*server).await?;
    keyed_async("a").await
}

#[agent_target(setup = server_in_a_process, faults = [timeout, crash], max_faults = 1)]
async fn process_inside_a_site(server: &SocketAddr) -> Result<()> {
    converse_in_a_site(*server).await
}

async fn ask_at_length(server: SocketAddr) -> Result<()> {
    let mut stream = TcpStream::connect(server).await?;
    stream.write_u8(b'l').await?;
    stream.read_u8().await.map(drop)
}

#[agent_target(setup = server_in_a_process, max_faults = 0)]
async fn background_waits_long_inside_a_site(&server: &SocketAddr) -> Result<()> {
    tokio::spawn(async move {
        retrial::site!(read, name = "ask", ask_at_length(server).await)?;
        plain_async("a").await
    });
    plain_async("a").await
}

#[agent_target(setup = server_in_a_process, max_faults = 0)]
async fn background_waits_long_outside_a_site(&server: &SocketAddr) -> Result<()> {
    tokio::spawn(ask_at_length(server));
    keyed_async("a").await
}

#[agent_target(setup = server_in_a_process, max_faults = 0)]
async fn leaves_a_request_unanswered(server: &SocketAddr) -> Result<()> {
    keyed_async("a").await?;
    // The connection stays open, as in a pool.
    Box::leak(Box::new(TcpStream::connect(server).await?)).write_u8(b'l').await
}

#[agent_target(faults = [timeout], max_faults = 1)]
async fn blocking_task() -> Result<()> {
    let task = tokio::task::spawn_blocking(|| std::thread::sleep(SLOW));
    timeout(LIMIT, task).await.expect("a shorter sleep is not timed out")?;
    keyed_async("a").await
}

/// A client whose pooled connections belong to whichever worker opened them.
struct SharedClient {
    http: reqwest::Client,
    url: String,
}

fn shared_client() -> Result<SharedClient> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let requests =
                BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok).filter(String::is_empty);
            std::thread::spawn(move || {
                requests.for_each(|_| drop(stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")))
            });
        }
    });
    let http = reqwest::Client::builder().no_proxy().timeout(LIMIT).build().map_err(std::io::Error::other)?;
    Ok(SharedClient { http, url })
}

impl SharedClient {
    #[write(identity = id, key = id)]
    async fn post(&self, id: &str) -> Result<()> {
        self.http.post(&self.url).send().await.expect("a shared client does not stall");
        Ok(())
    }
}

#[agent_target(setup = shared_client, faults = [concurrent_delivery, crash, latency])]
async fn client_shared_through_the_world(client: &SharedClient) -> Result<()> {
    client.post("a").await?;
    client.post("b").await
}
