//! MCP over standard streams, where each message is a line.
//!
//! An agent starts its server itself. So its variable names a link to this binary, which then only relays between its
//! streams and the proxy, and the proxy starts the real server.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use retrial::__engine::backend::Entry;
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{Server, Tools, is_tool_call, reply_of};
use crate::supervisor::Capture;
use crate::wire::protocols::address::LOOPBACK;
use crate::wire::protocols::command_line::{CommandLine, Variables};
use crate::wire::protocols::content::{Content, MAX_BODY_BYTES};
use crate::wire::protocols::gate::{Awaited, Reply, Wire};
use crate::wire::protocols::listener::{Listener, Task, reset};
use crate::wire::protocols::process::{Output, Process};
use crate::wire::protocols::stream::Stream;

/// Starts the name of a link to this binary. The proxy's port follows, as clients give their servers few variables.
pub const RELAY_PREFIX: &str = "retrial-mcp-";
/// How long a server gets to end by itself once its client has gone.
const GRACE: Duration = Duration::from_secs(2);

type Line = Bytes;
/// Who waits for the answer with each id. None once the server's output has ended.
type Waiting = Arc<Mutex<Option<HashMap<String, oneshot::Sender<Option<Answer>>>>>>;

/// A server's answer, as it came and as it reads.
pub struct Answer {
    line: Line,
    pub content: Content,
}

/// Why a request has no answer.
#[derive(PartialEq)]
pub enum Unanswered {
    Ended,
    Cancelled,
}

/// The two streams of a server.
pub struct Pipes {
    input: mpsc::UnboundedSender<Line>,
    waiting: Waiting,
    _reader: Task,
}

impl Pipes {
    /// Gives `command` new streams. What the server says unasked goes to `others`, or is declined if there is none.
    pub fn attach(command: &mut Command, others: Option<mpsc::Sender<Line>>) -> io::Result<Self> {
        let ((stdin, writer), (reader, stdout)) = (io::pipe()?, io::pipe()?);
        command.stdin(stdin).stdout(stdout);
        let mut writer = pipe::Sender::from_owned_fd(OwnedFd::from(writer))?;
        let mut reader = BufReader::new(pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?);
        let (input, mut lines) = mpsc::unbounded_channel::<Line>();
        tokio::spawn(async move {
            while let Some(line) = lines.recv().await {
                let _ = writer.write_all(&line).await;
            }
        });
        let waiting: Waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (table, replies) = (waiting.clone(), input.clone());
        let read = async move {
            let table = || table.lock().unwrap_or_else(PoisonError::into_inner);
            while let Some(line) = next_line(&mut reader).await {
                let content = Content::of_plain(line.clone(), "");
                let (id, method) = (content.get("id"), content.get("method"));
                let waiter = table().as_mut().filter(|_| method.is_null()).and_then(|it| it.remove(&id.to_string()));
                match (waiter, &others) {
                    (Some(waiter), _) => drop(waiter.send(Some(Answer { line, content }))),
                    (None, Some(others)) => drop(others.send(line).await),
                    (None, None) if id.is_null() || method.is_null() => {}
                    (None, None) => {
                        let refusal = ("error", json!({ "code": -32601, "message": "Method not found" }));
                        let (key, value) = if method == "ping" { ("result", json!({})) } else { refusal };
                        let _ = replies.send(format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, key: value })).into());
                    }
                }
            }
            *table() = None;
        };
        Ok(Self { input, waiting, _reader: Task::spawn(read) })
    }

    pub fn send(&self, line: Line) {
        let _ = self.input.send(line);
    }

    /// Sends a request, and gives its answer.
    pub async fn exchange(&self, id: &Json, line: Line) -> Result<Answer, Unanswered> {
        let (sender, answer) = oneshot::channel();
        self.waiting().as_mut().ok_or(Unanswered::Ended)?.insert(id.to_string(), sender);
        self.send(line);
        answer.await.map_err(|_| Unanswered::Ended)?.ok_or(Unanswered::Cancelled)
    }

    /// Stops waiting for a request, as a server does not answer one that has been cancelled.
    fn cancel(&self, id: &Json) {
        if let Some(waiter) = self.waiting().as_mut().and_then(|all| all.remove(&id.to_string())) {
            let _ = waiter.send(None);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Option<HashMap<String, oneshot::Sender<Option<Answer>>>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The next line, or as much of an endless one as fits in memory without harm. The rest follows as further lines.
async fn next_line(reader: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Line> {
    let mut line = Vec::new();
    let mut limited = tokio::io::AsyncReadExt::take(reader, 16 * MAX_BODY_BYTES as u64);
    limited.read_until(b'\n', &mut line).await.ok().filter(|length| *length > 0).map(|_| line.into())
}

/// Stands between an agent and the servers that it starts.
pub struct StdioProxy {
    pub wire: Wire,
    pub tools: Tools,
    pub command: CommandLine,
    pub folder: PathBuf,
    pub variables: Variables,
    pub capture: Option<Capture>,
    pub log: Output,
}

impl StdioProxy {
    pub fn listen(self) -> io::Result<Listener> {
        self.wire.declare_keys();
        let proxy = Arc::new(self);
        Listener::start(move |stream, _| proxy.clone().serve(stream))
    }

    async fn serve(self: Arc<Self>, stream: Stream) -> io::Result<()> {
        self.wire.gate.connected(&self.wire.name);
        let obstruct = |reason| {
            self.wire.gate.obstruct(reason);
            reset()
        };
        let mut command = self.command.build(&self.folder, &self.variables).map_err(obstruct)?;
        let (to_client, mut outgoing) = mpsc::channel(16);
        let pipes = Arc::new(Pipes::attach(&mut command, Some(to_client.clone()))?);
        let process = Process::start(command, self.capture.as_ref(), false, &self.log).map_err(obstruct)?;
        let (reader, mut writer) = tokio::io::split(stream);
        let (to_proxy, mut incoming) = mpsc::channel(16);
        let _reader = Task::spawn(async move {
            let mut reader = BufReader::new(reader);
            while let Some(line) = next_line(&mut reader).await {
                let _ = to_proxy.send(line).await;
            }
        });
        let (mut requests, mut is_open) = (JoinSet::new(), true);
        // A client may close its output and still wait for answers.
        while is_open || !requests.is_empty() || !outgoing.is_empty() {
            tokio::select! {
                biased;
                Some(line) = outgoing.recv() => writer.write_all(&line).await?,
                Some(handled) = requests.join_next() => handled??,
                line = incoming.recv(), if is_open => match line {
                    Some(line) => drop(requests.spawn(self.clone().handle(pipes.clone(), line, to_client.clone()))),
                    None => is_open = false,
                },
                _ = process.group.ended(), if requests.is_empty() => break,
            }
        }
        drop((pipes, writer.shutdown().await));
        let _ = tokio::time::timeout(GRACE, process.group.ended()).await;
        Ok(())
    }

    /// Passes on one message of the client's. An error breaks the connection, as if the server had died.
    async fn handle(self: Arc<Self>, pipes: Arc<Pipes>, line: Line, client: mpsc::Sender<Line>) -> io::Result<()> {
        let message = Content::of_plain(line.slice_ref(line.trim_ascii()), "");
        let (id, method) = (message.get("id"), message.get("method"));
        let mut call = None;
        if is_tool_call(&self.wire, &message) {
            let (draft, rule) = self.tools.describe(&self.wire, &Server::Stdio(pipes.clone()), &message).await;
            match self.wire.enter(draft, rule).await {
                (call, Entry::Fail(fault)) => {
                    call.leave(Some(&fault)).await;
                    fault.bad_status().ok_or_else(reset)?;
                    return client.send(format!("{}\n", super::refusal(&message)).into()).await.map_err(|_| reset());
                }
                (entered, _) => call = Some(entered),
            }
        } else if id.is_null() || method.is_null() || method == "subscriptions/listen" {
            if method == "notifications/cancelled" {
                pipes.cancel(&message.get("params.requestId"));
            }
            pipes.send(line);
            return Ok(());
        }
        let exchange = self.wire.gate.exchange(Awaited::default());
        let answer = pipes.exchange(&id, line).await;
        drop(exchange);
        // The request was out, so a call that is dropped here is taken to have landed.
        if answer.as_ref().is_err_and(|why| *why == Unanswered::Cancelled) {
            return Ok(());
        }
        let mut answer = answer.ok();
        if let Some(mut call) = call {
            let unanswered = || Reply { error: Some("the server ended".to_owned()), ..Reply::default() };
            let reply = answer.as_ref().map_or_else(unanswered, |it| reply_of(&it.content));
            let fault = call.returned(reply, None);
            call.leave(fault.as_ref()).await;
            answer = answer.filter(|_| fault.is_none());
        }
        client.send(answer.ok_or_else(reset)?.line).await.map_err(|_| reset())
    }
}

/// Copies between this process's streams and the proxy at `port`, until that ends the connection.
pub fn relay(port: u16) -> io::Result<()> {
    let mut proxy = std::net::TcpStream::connect((LOOPBACK, port))?;
    proxy.set_nodelay(true)?;
    let mut input = proxy.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut input);
        input.shutdown(std::net::Shutdown::Write)
    });
    io::copy(&mut proxy, &mut io::stdout()).map(drop)
}
