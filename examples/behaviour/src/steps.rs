//! The platform's drivers, and the steps that its features use beside the built-in ones.

use std::fs;
use std::sync::Arc;

use retrial::Trace;
use retrial_cli::behave::{self, Driver, Playlist, Results, Script, Step, Suite};

use crate::ci::Ci;
use crate::ci::inline::InProcess;
use crate::ci::process::ChildProcess;
use crate::dispatch::{ISSUE, Platform};
use crate::proposal::Role;
use crate::scm::Scm;
use crate::scm::git::Git;
use crate::scm::memory::Memory;

behave::register!(drivers);
behave::register!(stand_ins);
behave::register!(expectations);

fn drivers(suite: &mut Suite) {
    suite.driver::<Arc<dyn Scm>>(Driver::new("scm", "memory", |_| Ok(Arc::new(Memory::default()) as _)));
    let git = Driver::<Arc<dyn Scm>>::new("scm", "git", |lease| Ok(Arc::new(Git::create(lease.folder())?)));
    suite.driver(git.capacity(4).tear_down(|scm| Ok(scm.delete()?)));

    suite.driver::<Arc<dyn Ci>>(Driver::new("ci", "inline", |lease| {
        Ok(Arc::new(InProcess(lease.folder().into())) as _)
    }));
    let process =
        Driver::<Arc<dyn Ci>>::new("ci", "process", |lease| Ok(Arc::new(ChildProcess(lease.folder().into()))));
    suite.driver(process.capabilities(["isolation"]));
}

fn stand_ins(suite: &mut Suite) {
    suite.given("the {word} agent follows this script:", |platform: &mut Platform, step: &Step| {
        platform.scripts.insert(role(step)?, Script::from_step(step)?);
        Ok(())
    });
    suite.given("the other agents answer in turn:", |platform: &mut Platform, step: &Step| {
        let read = |row: &Vec<String>| fs::read_to_string(step.folder().join(&row[0]));
        let answers: Vec<String> = step.table()?.iter().map(read).collect::<Result<_, _>>()?;
        platform.playlist = Some(Playlist::new("agents", answers));
        Ok(())
    });
    suite.given("the first agent answers:", |platform: &mut Platform, step: &Step| {
        platform.playlist = Some(Playlist::new("agents", [step.doc_string()?.to_owned()]));
        Ok(())
    });
}

fn expectations(suite: &mut Suite) {
    suite.then("the issue's labels are {string}", |platform: &Platform, _: &Trace, step: &Step| {
        let labels = platform.scm.labels(ISSUE)?.join(", ");
        require(labels == step.arg(0), format!("they are {labels:?}"))
    });
    suite.then("the issue has {int} comment(s)", |platform: &Platform, _: &Trace, step: &Step| {
        let comments = platform.scm.comments(ISSUE)?;
        require(comments.len() == step.parse::<usize>(0)?, format!("it has {comments:?}"))
    });
    suite.then("the last comment mentions {string}", |platform: &Platform, _: &Trace, step: &Step| {
        let last = platform.scm.comments(ISSUE)?.pop().ok_or("there is no comment")?;
        require(last.contains(step.arg(0)), format!("it is {last:?}"))
    });
    suite.then("no branch is pushed", |platform: &Platform, _: &Trace, _: &Step| {
        let branches = platform.scm.branches()?;
        require(branches.is_empty(), format!("there are {branches:?}"))
    });
    suite.then("{string} on the branch {string} reads:", |platform: &Platform, _: &Trace, step: &Step| {
        let content = platform.scm.file(step.arg(1), step.arg(0))?;
        require(content.trim_end() == step.doc_string()?, format!("it reads {content:?}"))
    });
    suite.then("the {word} agent's workspace has no {string}", |platform: &Platform, _: &Trace, step: &Step| {
        require(!platform.ci.workspace(role(step)?).join(step.arg(1)).exists(), "it has".to_owned())
    });
    suite.then("the {word} agent could {string}", |platform: &Platform, _: &Trace, step: &Step| {
        error_of(platform, step)?.map_or(Ok(()), |error| Err(error.into()))
    });
    suite.then("the {word} agent could not {string}: {string}", |platform: &Platform, _: &Trace, step: &Step| {
        let error = error_of(platform, step)?.ok_or("it could")?;
        require(error.contains(step.arg(2)), format!("its error is {error:?}"))
    });
}

fn role(step: &Step) -> behave::Result<Role> {
    Ok(serde_json::from_value(step.arg(0).into())?)
}

/// What went wrong with the op that the step's second argument describes.
fn error_of(platform: &Platform, step: &Step) -> behave::Result<Option<String>> {
    let results = Results::read(platform.ci.workspace(role(step)?))?;
    let op = results.operations.into_iter().find(|op| op.description == step.arg(1));
    Ok(op.ok_or("its script has no such row")?.error)
}

fn require(holds: bool, otherwise: String) -> behave::Result {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
