//! Tells a command that runs a Python program from any other.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::Command;

const PARENT: &str = include_str!("parent.py");
/// The flags that change nothing about how a program is found and run.
const FLAGS: [&str; 4] = ["-u", "-B", "-O", "-OO"];

/// A Python program, whatever its arguments.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Invocation {
    /// With its flags, and any `env` before it.
    interpreter: Vec<String>,
    is_module: bool,
    target: String,
}

impl Invocation {
    /// The program that `command` runs, and its arguments.
    pub fn of(command: &Command) -> Option<(Self, Vec<String>)> {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let mut words: Vec<&str> = words.map(|word| word.to_str()).collect::<Option<_>>()?;
        if let ["sh", "-c", line] = words[..] {
            let is_plain = line.chars().all(|it| it.is_ascii_alphanumeric() || " _-./:=".contains(it));
            words = line.split_whitespace().filter(|_| is_plain).collect();
        }
        // A fork gets the scenario's variables last, so `env` must not set one of those.
        let is_free = |name: &str| name != "PATH" && command.get_envs().all(|(own, _)| own != name);
        let is_setting =
            |word: &&&str| !word.starts_with('-') && word.split_once('=').is_some_and(|(name, _)| is_free(name));
        let settings = words.strip_prefix(&["env"]).map_or(0, |rest| 1 + rest.iter().take_while(is_setting).count());
        let (first, rest) = words[settings..].split_first()?;
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        if !is_python(first) {
            let script = locate(first, command)?;
            let (interpreter, target) = (interpreter_of(&script)?, script.to_str()?.to_owned());
            return Some((
                Self { interpreter: [owned(&words[..settings]), vec![interpreter]].concat(), is_module: false, target },
                owned(rest),
            ));
        }
        let (interpreter, rest) =
            words.split_at(settings + 1 + rest.iter().take_while(|word| FLAGS.contains(word)).count());
        let (is_module, target, arguments) = match rest {
            ["-m", module, arguments @ ..] => (true, module, arguments),
            [script, arguments @ ..] if script.ends_with(".py") && !script.starts_with('-') => {
                (false, script, arguments)
            }
            _ => return None,
        };
        Some((Self { interpreter: owned(interpreter), is_module, target: (*target).to_owned() }, owned(arguments)))
    }

    /// The command that has `parent.py` do `task` with this program, in the folder and with the variables of `like`.
    pub fn command(&self, task: &str, list: &Path, arguments: &[String], like: &Command) -> Command {
        let mut command = Command::new(&self.interpreter[0]);
        command.args(&self.interpreter[1..]).args(["-c", PARENT, task]).arg(list);
        command.args([if self.is_module { "module" } else { "script" }, &self.target]).args(arguments);
        command.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
        like.get_current_dir().map(|folder| command.current_dir(folder));
        command
    }
}

fn is_python(program: &str) -> bool {
    let version = program.rsplit('/').next().and_then(|name| name.strip_prefix("python"));
    version.is_some_and(|version| version.chars().all(|it| it.is_ascii_digit() || it == '.')) && !program.contains('=')
}

/// The file that the system would run for `program`.
fn locate(program: &str, command: &Command) -> Option<PathBuf> {
    let folder = command.get_current_dir()?;
    let own = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, value)| Some(value?.to_owned()));
    match program.contains('/') {
        true => Some(folder.join(program)),
        false => std::env::split_paths(&own.or_else(|| std::env::var_os("PATH"))?)
            .map(|place| folder.join(place).join(program))
            .find(|file| file.is_file()),
    }
}

/// The Python that the first line of `script` names.
fn interpreter_of(script: &Path) -> Option<String> {
    let line = BufReader::new(File::open(script).ok()?.take(256)).lines().next()?.ok()?;
    let words: Vec<&str> = line.strip_prefix("#!")?.split_whitespace().collect();
    let (["/usr/bin/env", interpreter] | [interpreter]) = words[..] else { return None };
    is_python(interpreter).then(|| interpreter.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_parent_runs_alike_is_taken() {
        let target = |words: &[&str]| {
            let (found, arguments) = Invocation::of(Command::new(words[0]).args(&words[1..]).current_dir("/"))?;
            Some(format!("{} | {} | {}", found.interpreter.join(" "), found.target, arguments.join(" ")))
        };
        assert_eq!(target(&["python3", "-u", "job.py", "-x"]).unwrap(), "python3 -u | job.py | -x");
        assert_eq!(target(&["sh", "-c", "bin/python3.12 -m shop a=1"]).unwrap(), "bin/python3.12 | shop | a=1");
        assert_eq!(target(&["env", "A=1", "python", "job.py"]).unwrap(), "env A=1 python | job.py | ");
        for other in [
            &["python3", "-c", "pass"][..],
            &["python3", "-I", "job.py"],
            &["python3", "folder"],
            &["sh", "-c", "python3 job.py > log"],
            &["sh", "-c", "HOME=/python3 python3 job.py"],
            &["sh", "job.py"],
        ] {
            assert_eq!(target(other), None, "{other:?}");
        }
    }
}
