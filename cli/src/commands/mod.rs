//! The commands.

#[cfg(feature = "behave")]
mod behave;
mod check;
mod list;
mod record;
mod replay;
mod test;

use crate::arguments::{Arguments, Command};
use crate::console;
use crate::error::{Exit, Result};

pub(crate) fn run(arguments: Arguments) -> Result<Exit> {
    match arguments.command.unwrap_or(Command::Test(arguments.test)) {
        Command::Test(test) => test::run(&test),
        #[cfg(feature = "behave")]
        Command::Behave(arguments) => behave::run(&arguments),
        Command::List { json } => list::run(json),
        Command::Record { target, out, scenario, seed, limit } => {
            record::run(&target, &out, &scenario.unwrap_or_default(), seed, limit)
        }
        Command::Replay { file, limit } => replay::run(&file, limit),
        Command::Check { file } => check::run(&file),
        Command::Version => console::print(concat!("retrial ", env!("CARGO_PKG_VERSION"), "\n")).map(|_| Exit::Safe),
    }
}
