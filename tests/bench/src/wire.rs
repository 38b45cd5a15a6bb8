//! What the `retrial` command costs beside the bare program.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;
use std::{env, fs, thread};

use anyhow::{Result, ensure};

use crate::{ROLE, median_pair, ratio, row, scratch};

const SCENARIOS: usize = 30;
const REQUESTS: u32 = 2_000;
const BODY: &str = r#"{"order": "order-1", "cents": 2500}"#;
/// Sends as many requests as its argument says, and saves how long each took.
const CLIENT: &str = "import http.client, os, sys, time
connection, count = http.client.HTTPConnection(os.environ['API'].removeprefix('http://')), int(sys.argv[1])
started = time.perf_counter()
for _ in range(count):
    connection.request('POST', '/charges', sys.argv[2].encode())
    connection.getresponse().read()
open('took', 'w').write(str((time.perf_counter() - started) / count))";

static SERVED: AtomicU32 = AtomicU32::new(0);

pub fn compare() -> Result<()> {
    let (folder, listener) = (scratch("wire")?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
    let upstream = format!("http://{}", listener.local_addr()?);
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(thread::spawn(move || serve(&stream)))));
    // A version manager's stand-in for Python would add to both sides, and flatter the ratio.
    let python = Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output()?.stdout;
    let python = String::from_utf8(python)?;
    let script = |requests: u32| [&python, "-c", CLIENT, &requests.to_string(), BODY].map(str::to_owned).to_vec();
    let bare = |program: &[String]| run(Command::new(&program[0]).args(&program[1..]).env("API", &upstream), &folder);
    let proxied = |program: &[String], scenarios: usize, arguments: &[&str]| {
        let lists = [serde_json::to_string(program)?, serde_json::to_string(&vec!["baseline"; scenarios])?];
        let keys =
            format!("run = {}\ntimeout = '5m'\nscenarios = {}\nhttp.API.upstream = '{upstream}'", lists[0], lists[1]);
        // With no scenario, the client times its own requests.
        let clock = if scenarios == 0 { "real" } else { "virtual" };
        fs::write(folder.join("retrial.toml"), format!("[target.job]\nclock = '{clock}'\n{keys}"))?;
        run(Command::new(env::current_exe()?).args(arguments).env(ROLE, "retrial"), &folder)
    };

    let [ours, theirs] = median_pair(|| {
        let (before, started) = (SERVED.load(Ordering::SeqCst), Instant::now());
        proxied(&script(1), SCENARIOS, &["test", "--max-faults", "0"])?;
        let (ours, runs, started) = (started.elapsed(), SERVED.load(Ordering::SeqCst) - before, Instant::now());
        (0..runs).try_for_each(|_| bare(&script(1)))?;
        Ok([ours, started.elapsed()].map(|time| time.as_secs_f64() * 1e3 / f64::from(runs)))
    })?;
    row(
        "a scenario of a Python job",
        &format!("{ours:.1} ms"),
        &format!("the job alone {theirs:.1} ms"),
        &ratio(ours, theirs),
    );

    let own = ["env".to_owned(), format!("{ROLE}=client"), env::current_exe()?.display().to_string()].to_vec();
    for (client, program) in [("Python", script(REQUESTS)), ("a bare socket", own)] {
        let took = |()| Ok::<_, anyhow::Error>(fs::read_to_string(folder.join("took"))?.parse::<f64>()? * 1e6);
        let [ours, theirs] =
            median_pair(|| Ok([took(proxied(&program, 0, &["record", "job"])?)?, took(bare(&program)?)?]))?;
        let work = format!("a proxied request from {client}");
        row(&work, &format!("{ours:.0} µs"), &format!("a direct one {theirs:.0} µs"), &ratio(ours, theirs));
    }
    Ok(())
}

fn run(command: &mut Command, folder: &Path) -> Result<()> {
    let output = command.current_dir(folder).env_remove("CARGO_MANIFEST_DIR").stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{command:?} failed: {output:?}");
    Ok(())
}

/// Reads an HTTP message whose body is [`BODY`]. False at the end of the stream.
fn read_message(reader: &mut BufReader<&TcpStream>) -> io::Result<bool> {
    let has_head = reader.lines().map_while(io::Result::ok).any(|line| line.is_empty());
    Ok(has_head && reader.read_exact(&mut [0; BODY.len()]).map(|()| true)?)
}

fn serve(mut stream: &TcpStream) -> io::Result<()> {
    let (mut reader, reply) =
        (BufReader::new(stream), format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{BODY}", BODY.len()));
    while read_message(&mut reader)? {
        SERVED.fetch_add(1, Ordering::SeqCst);
        stream.write_all(reply.as_bytes())?;
    }
    Ok(())
}

/// The cheapest client there can be, beside which the proxy costs the most.
pub fn client() -> Result<()> {
    let stream = TcpStream::connect(env::var("API")?.trim_start_matches("http://"))?;
    let request = format!("POST /charges HTTP/1.1\r\nHost: api\r\nContent-Length: {}\r\n\r\n{BODY}", BODY.len());
    let (mut reader, started) = (BufReader::new(&stream), Instant::now());
    for _ in 0..REQUESTS {
        (&stream).write_all(request.as_bytes())?;
        ensure!(read_message(&mut reader)?, "the server hung up");
    }
    Ok(fs::write("took", (started.elapsed() / REQUESTS).as_secs_f64().to_string())?)
}
