//! Runs a case in a child process, sends that SIGKILL, and prints what is left. The engine is not linked in.

mod scene;

use std::io::{Read, Result, Write, stdin, stdout};
use std::process::{Command, Stdio};

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [case] => kill(case),
        [case, folder, peer] => scene::hold(case, folder.as_ref(), peer, await_the_kill),
        _ => panic!("usage: really-killed CASE"),
    }
}

fn await_the_kill() -> Result<()> {
    stdout().write_all(b"\n")?;
    stdin().read_exact(&mut [0])
}

fn kill(case: &str) -> Result<()> {
    let scene = scene::Scene::new()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(case).arg(scene.folder.path()).arg(scene.peer(case)?);
    let mut victim = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    victim.stdout.as_mut().unwrap().read_exact(&mut [0])?;
    victim.kill()?;
    assert_eq!(victim.wait()?.code(), None, "the victim ended by itself");
    write!(stdout(), "{}", scene.observe(case)?)
}
