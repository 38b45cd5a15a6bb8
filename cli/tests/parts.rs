//! Annotated targets that use the wire's parts. Each is a test: a buggy one must be unsafe, and its twin safe.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, ExitCode};

use retrial::{Trace, agent_target, write};
use retrial_cli::wire::{Database, Fake, Proxy, Redis, Service};

fn main() -> ExitCode {
    match std::env::var("SERVICE") {
        Ok(mode) => serve(&mode).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
        Err(_) => retrial_cli::main(),
    }
}

/// This binary as a service that charges for each request: under a key, or else only the first time.
fn serve(mode: &str) -> io::Result<()> {
    let [port, api] = ["PORT", "API"].map(|name| std::env::var(name).unwrap());
    let mut has_charged = false;
    for stream in TcpListener::bind(format!("127.0.0.1:{port}"))?.incoming() {
        let stream = stream?;
        if !BufReader::new(&stream).lines().map_while(Result::ok).any(|line| line.is_empty()) {
            continue;
        }
        has_charged = (has_charged && mode == "memory") || post(&api, (mode == "key").then_some("k")).is_ok();
        let status = if has_charged { 200 } else { 503 };
        write!(&stream, "HTTP/1.1 {status} \r\nContent-Length: 0\r\n\r\n")?;
    }
    Ok(())
}

fn fake() -> io::Result<Fake> {
    Fake::start(&[("POST /charges", r#"{"id": "ch_1"}"#)])
}

fn proxy(fake: &Fake) -> io::Result<Proxy> {
    Proxy::http(&fake.url(), "")
}

fn post(url: &str, key: Option<&str>) -> io::Result<()> {
    let request = minreq::post(format!("{url}/charges")).with_headers(key.map(|key| ("Idempotency-Key", key)));
    accepted(request.with_body("order-1"))
}

fn accepted(request: minreq::Request) -> io::Result<()> {
    let response = request.send().map_err(io::Error::other)?;
    if response.status_code == 200 { Ok(()) } else { Err(io::Error::other("a bad status")) }
}

#[agent_target(setup = fake, boot = proxy, max_faults = 1, xfail = "it sends no key")]
fn a_request_with_no_annotation_is_a_site(_: &Fake, proxy: &Proxy) -> io::Result<()> {
    post(&proxy.url(), None)
}

#[agent_target(setup = fake, boot = proxy, max_faults = 1, scenarios = ["crash@POST%20/charges#1:before"])]
fn its_key_counts(_: &Fake, proxy: &Proxy) -> io::Result<()> {
    post(&proxy.url(), Some("order-1"))
}

fn world() -> io::Result<(Fake, Proxy)> {
    let fake = fake()?;
    proxy(&fake).map(|proxy| (fake, proxy))
}

#[agent_target(setup = world, max_faults = 1, scenarios = ["lost_acknowledgement@POST%20/charges#1"])]
fn a_proxy_may_belong_to_the_world(world: &(Fake, Proxy)) -> io::Result<()> {
    post(&world.1.url(), Some("order-1"))
}

/// It declares a key that the request does not show, so a second count would be a duplicate.
#[write(identity = "order-1", key = "order-1", skip(url))]
fn charge(url: &str) -> io::Result<()> {
    post(url, None)
}

fn the_fake_got_it((fake, _): &(Fake, Proxy), _: &Trace) -> bool {
    fake.requests().first().is_some_and(|request| request.path == "/charges" && request.body == b"order-1")
}

#[agent_target(setup = world, max_faults = 1, invariants = [the_fake_got_it])]
fn a_request_in_an_annotated_write_is_counted_once(world: &(Fake, Proxy)) -> io::Result<()> {
    charge(&world.1.url())
}

fn service(fake: &Fake, mode: &str) -> io::Result<(Service, Proxy)> {
    let (proxy, mut command) = (proxy(fake)?, Command::new(std::env::current_exe()?));
    Ok((Service::start(command.env("SERVICE", mode).env("API", proxy.url()))?, proxy))
}

fn ask(service: &Service) -> io::Result<()> {
    accepted(minreq::get(service.url()))
}

#[agent_target(setup = fake, boot = |fake: &Fake| service(fake, "memory"), faults = [crash], max_faults = 1, xfail = "a kill takes its memory")]
fn a_service_dies_in_a_crash(_: &Fake, worker: &(Service, Proxy)) -> io::Result<()> {
    ask(&worker.0)
}

#[agent_target(setup = fake, boot = |fake: &Fake| service(fake, "key"), faults = [crash], max_faults = 1)]
fn a_service_with_a_key_survives_one(_: &Fake, worker: &(Service, Proxy)) -> io::Result<()> {
    ask(&worker.0)
}

/// One reply does for both `tools/list` and `tools/call`.
fn tools() -> io::Result<Fake> {
    let tools = r#"[{"name": "send"}, {"name": "set", "annotations": {"idempotentHint": true}}]"#;
    Fake::start(&[("POST /mcp", &format!(r#"{{"jsonrpc": "2.0", "id": 1, "result": {{"tools": {tools}}}}}"#))])
}

fn mcp(tools: &Fake) -> io::Result<Proxy> {
    Proxy::mcp(&format!("{}/mcp", tools.url()), "")
}

fn call(proxy: &Proxy, tool: &str) -> io::Result<()> {
    let call = format!(r#"{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {{"name": "{tool}"}}}}"#);
    let response = minreq::post(proxy.url()).with_body(call).send().map_err(io::Error::other)?;
    let has_worked = response.status_code == 200 && !response.as_str().is_ok_and(|it| it.contains("isError"));
    has_worked.then_some(()).ok_or_else(|| io::Error::other("the tool has failed"))
}

#[agent_target(setup = tools, boot = mcp, max_faults = 1, xfail = "the tool has no hint")]
fn a_tool_is_a_write(_: &Fake, proxy: &Proxy) -> io::Result<()> {
    call(proxy, "send")
}

#[agent_target(setup = tools, boot = mcp, max_faults = 1, scenarios = ["crash@mcp%20set#1:after"])]
fn an_idempotent_tool_may_repeat(_: &Fake, proxy: &Proxy) -> io::Result<()> {
    call(proxy, "set")
}

fn connect(redis: &Redis) -> io::Result<TcpStream> {
    TcpStream::connect(redis.url().trim_start_matches("redis://").trim_end_matches("/0"))
}

/// Asks for a lease of 30 seconds.
#[write(may_repeat, may_skip, skip(redis))]
fn lease(redis: &Redis) -> io::Result<bool> {
    let mut socket = connect(redis)?;
    socket.write_all(b"SET lease 1 NX EX 30\r\n")?;
    Ok(BufReader::new(socket).lines().next().transpose()?.is_some_and(|reply| reply == "+OK"))
}

#[write(identity = "order-1", key = _key)]
fn pay(_key: Option<&str>) -> io::Result<()> {
    Ok(())
}

fn pay_under_lease(redis: &Redis, key: Option<&str>) -> io::Result<()> {
    if lease(redis)? { pay(key) } else { Err(io::Error::other("another worker has it")) }
}

fn redis() -> Redis {
    Redis::start().unwrap_or_else(|error| retrial::skip(error.to_string()))
}

#[agent_target(setup = redis, faults = [crash], max_faults = 1, xfail = "the attempt after the lease pays again")]
fn a_lease_in_redis_expires(redis: &Redis) -> io::Result<()> {
    pay_under_lease(redis, None)
}

#[agent_target(setup = redis, faults = [crash], max_faults = 1)]
fn so_the_next_attempt_gets_through(redis: &Redis) -> io::Result<()> {
    pay_under_lease(redis, Some("order-1"))
}

/// Starts a consumer that waits in the server for entries, and pays for each before it takes it off the stream.
fn consume(redis: &Redis) -> io::Result<()> {
    let mut socket = connect(redis)?;
    let mut replies = BufReader::new(socket.try_clone()?).lines().map_while(Result::ok);
    std::thread::spawn(move || {
        while socket.write_all(b"XREAD BLOCK 5000 STREAMS orders 0\r\nECHO end\r\n").is_ok() {
            let has_entry =
                replies.by_ref().take_while(|line| line != "end").filter(|line| line == "order-1").count() > 0;
            if has_entry && pay(Some("order-1")).is_ok() {
                let _ = socket.write_all(b"XTRIM orders MAXLEN 0\r\n");
            } else if has_entry {
                std::thread::sleep(std::time::Duration::from_secs(10));
            }
        }
    });
    Ok(())
}

#[agent_target(setup = redis, boot = consume, faults = [crash, outage], max_faults = 1)]
fn a_blocking_read_is_no_hang(redis: &Redis, _: &()) -> io::Result<()> {
    let mut socket = connect(redis)?;
    socket.write_all(b"XADD orders * order order-1\r\n")?;
    BufReader::new(socket).read_line(&mut String::new()).map(drop)
}

fn pay_after(redis: &Redis, words: &[&str]) -> io::Result<()> {
    let (mut socket, items) = (connect(redis)?, words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())));
    socket.write_all(format!("*{}\r\n{}", words.len(), items.collect::<String>()).as_bytes())?;
    BufReader::new(socket).read_line(&mut String::new())?;
    pay(Some("order-1"))
}

#[agent_target(setup = redis, faults = [timeout], max_faults = 1, xfail = "no site stands for the change")]
fn a_change_outside_all_sites_is_a_condition(redis: &Redis) -> io::Result<()> {
    pay_after(redis, &["INCR", "cents"])
}

#[agent_target(setup = redis, faults = [timeout], max_faults = 1, allow = [unseen_traffic])]
fn which_one_line_accepts(redis: &Redis) -> io::Result<()> {
    pay_after(redis, &["INCR", "cents"])
}

#[agent_target(setup = redis, faults = [timeout], max_faults = 1)]
fn a_ping_and_a_read_are_none(redis: &Redis) -> io::Result<()> {
    pay_after(redis, &["PING"]).and_then(|()| pay_after(redis, &["GET", "cents"]))
}

fn database() -> io::Result<Database> {
    let upstream = std::env::var("DATABASE_URL").unwrap_or_else(|_| retrial::skip("needs PostgreSQL"));
    Database::create(&upstream, "CREATE TABLE entries (id text)")
}

fn postgres(database: &Database) -> io::Result<Proxy> {
    Proxy::postgres(database, "sites = [{ table = 'entries', may_repeat = false, may_skip = false }]")
}

async fn execute(proxy: &Proxy, sql: &str) -> io::Result<()> {
    let run = async {
        let (client, connection) = tokio_postgres::connect(&proxy.url(), tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        client.batch_execute(sql).await
    };
    run.await.map_err(io::Error::other)
}

#[agent_target(setup = database, boot = postgres, max_faults = 1, xfail = "each attempt adds a row")]
async fn a_statement_is_a_write(_: &Database, proxy: &Proxy) -> io::Result<()> {
    execute(proxy, "INSERT INTO entries VALUES ('e')").await
}

#[agent_target(setup = database, boot = postgres, max_faults = 1, scenarios = ["crash@INSERT%20entries#1:after"])]
async fn one_that_changes_no_row_takes_no_effect(_: &Database, proxy: &Proxy) -> io::Result<()> {
    execute(proxy, "INSERT INTO entries SELECT 'e' WHERE NOT EXISTS (SELECT FROM entries)").await
}

#[write(may_repeat, may_skip, skip(client))]
async fn mark(client: &tokio_postgres::Client) -> io::Result<u64> {
    client.execute("INSERT INTO entries VALUES ('seen')", &[]).await.map_err(io::Error::other)
}

#[write(identity = "order-1", key = "order-1", skip(client))]
async fn commit(client: &tokio_postgres::Client) -> io::Result<()> {
    client.batch_execute("COMMIT").await.map_err(io::Error::other)
}

/// Stores an order, in a transaction that first runs `statement` and takes no notice of its error.
async fn store_order(database: &Database, statement: &str) -> io::Result<()> {
    let (client, connection) =
        tokio_postgres::connect(&database.url(), tokio_postgres::NoTls).await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    mark(&client).await?;
    for sql in ["BEGIN", statement, "INSERT INTO entries VALUES ('order-1')"] {
        let _ = client.batch_execute(sql).await;
    }
    commit(&client).await
}

#[agent_target(setup = database, faults = [crash], max_faults = 1, xfail = "the retry's commit rolls back, and says Ok")]
async fn a_commit_that_rolls_back_takes_no_effect(database: &Database) -> io::Result<()> {
    store_order(database, "SELECT 1 / (count(*) = 1)::int FROM entries").await
}

#[agent_target(setup = database, faults = [crash], max_faults = 1)]
async fn the_statements_before_a_commit_that_is_a_site_are_no_condition(database: &Database) -> io::Result<()> {
    store_order(database, "SELECT 1").await
}
