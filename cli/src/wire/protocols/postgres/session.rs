//! Follows one connection's messages, and says which of its round trips are calls of sites.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::frame::Frame;
use super::sql::{Role, Statement, statements};

/// What the messages that are about to be sent would do.
#[derive(Debug, PartialEq)]
pub struct Step {
    /// The site's name, such as `SELECT orders` or `COMMIT orders+outbox`.
    pub name: String,
    pub is_write: bool,
    pub subjects: Vec<String>,
}

/// What has come of a round trip.
#[derive(Default)]
pub struct Results {
    /// Whether changes were committed to what its statements name, and whether the server says that any were.
    pub has_changed_subjects: bool,
    pub has_written: bool,
    pub last_tag: String,
    pub error: Option<String>,
}

#[derive(Default)]
pub struct Session {
    functions: Arc<[String]>,
    prepared: HashMap<Vec<u8>, Statement>,
    portals: HashMap<Vec<u8>, Statement>,
    /// The statements that have been asked for and have not completed.
    running: VecDeque<Statement>,
    /// The statements that have changed rows, and are not committed.
    changes: Vec<Statement>,
    /// Whether the server has said that the open transaction has written, and whether that is a migration.
    has_written: bool,
    is_migrating: bool,
    /// Whether the server is new enough to be asked, and whether it only speaks as PostgreSQL does.
    can_be_asked: bool,
    is_lookalike: bool,
    is_in_transaction: bool,
    has_failed: bool,
    pub results: Results,
    /// The server's process for this connection.
    pub backend: Option<i32>,
}

impl Session {
    pub fn new(functions: Arc<[String]>) -> Self {
        Self { functions, ..Self::default() }
    }

    pub fn hear_client(&mut self, frame: &Frame) {
        let mut texts = frame.payload().split(|byte| *byte == 0);
        let [first, second] = [(); 2].map(|()| texts.next().unwrap_or_default());
        let read = |sql| statements(&String::from_utf8_lossy(sql), &self.functions);
        match frame.kind() {
            b'Q' => self.running.extend(read(first)),
            b'P' => drop(self.prepared.insert(first.to_vec(), read(second).pop().unwrap_or_default())),
            b'B' => drop(self.portals.insert(first.to_vec(), self.prepared.get(second).cloned().unwrap_or_default())),
            b'E' => self.running.push_back(self.portals.get(first).cloned().unwrap_or_default()),
            _ => {}
        }
    }

    pub fn hear_server(&mut self, frame: &Frame) {
        let mut texts = frame.payload().split(|byte| *byte == 0);
        match frame.kind() {
            b'K' => self.backend = frame.payload().first_chunk().copied().map(i32::from_be_bytes),
            b'S' => match [(); 2].map(|()| texts.next().unwrap_or_default()) {
                [b"server_version", version] => self.can_be_asked = !version.starts_with(b"9."),
                [b"crdb_version", _] => self.is_lookalike = true,
                _ => {}
            },
            // A statement has given as many rows as were asked for, is complete, or was empty.
            b's' => self.complete("some rows".to_owned()),
            b'C' | b'I' => self.complete(String::from_utf8_lossy(texts.next().unwrap_or_default()).into_owned()),
            b'E' => {
                let message = texts.find_map(|field| field.strip_prefix(b"M")).unwrap_or_default();
                self.results.error = Some(String::from_utf8_lossy(message).into_owned());
                self.running.clear();
            }
            b'Z' => {
                self.running.clear();
                (self.is_in_transaction, self.has_failed) = (frame.payload() != b"I", frame.payload() == b"E");
                if !self.is_in_transaction {
                    self.end_transaction(self.results.error.is_none());
                }
            }
            _ => {}
        }
    }

    fn complete(&mut self, tag: String) {
        let statement = self.running.pop_front().unwrap_or_default();
        self.is_migrating |= statement.is_of_migrations && statement.role == Role::Write;
        match statement.role {
            Role::Begin => self.is_in_transaction = true,
            Role::Commit | Role::Rollback => {
                (self.is_in_transaction, self.has_failed) = (false, false);
                self.end_transaction(tag == "COMMIT");
            }
            _ if statement.has_changed(&tag) && !self.changes.contains(&statement) => self.changes.push(statement),
            _ => {}
        }
        self.results.last_tag = tag;
    }

    fn end_transaction(&mut self, is_committed: bool) {
        self.results.has_changed_subjects |= is_committed && !self.changes.is_empty();
        self.results.has_written |= is_committed && self.has_written && !self.is_migrating;
        (self.changes, self.has_written, self.is_migrating) = Default::default();
    }

    /// Whether to ask the server at the end of this round trip. Some statements must stand alone, or first.
    pub fn is_worth_asking(&self) -> bool {
        let is_query =
            |it: &Statement| ["SELECT", "WITH", "VALUES", "INSERT", "UPDATE", "DELETE", "MERGE"].contains(&&*it.verb);
        let is_aside = |it: &Statement| it.role == Role::Begin || it.verb == "SET";
        self.can_be_asked
            && !self.is_lookalike
            && self.running.back().is_some_and(is_query)
            && self.running.iter().all(|statement| is_query(statement) || is_aside(statement))
    }

    /// Takes in whether the server says that the open transaction has written.
    pub fn learn(&mut self, has_written: bool) {
        self.has_written = has_written;
        self.changes.retain(|_| has_written);
    }

    /// Whether a `COMMIT` has been asked for.
    pub fn is_committing(&self) -> bool {
        self.running.iter().any(|statement| statement.role == Role::Commit)
    }

    /// The call that the client makes by ending its round trip now, if that is one.
    pub fn step(&self) -> Option<Step> {
        if self.is_migrating || (!self.running.is_empty() && self.running.iter().all(|it| it.is_of_migrations)) {
            return None;
        }
        let mut open: Vec<&Statement> = self.changes.iter().filter(|_| !self.has_failed).collect();
        let (mut committed, mut is_in_transaction, mut verb) = (Vec::new(), self.is_in_transaction, None);
        for statement in &self.running {
            match statement.role {
                Role::Begin => is_in_transaction = true,
                Role::Commit => {
                    (is_in_transaction, verb) = (false, Some("COMMIT"));
                    committed.append(&mut open);
                }
                Role::Rollback => (is_in_transaction, open) = (false, Vec::new()),
                Role::Write => open.push(statement),
                Role::Read | Role::Other => {}
            }
        }
        committed.extend(open.into_iter().filter(|_| !is_in_transaction));
        let is_write = !committed.is_empty() || (verb.is_some() && self.has_written && !self.has_failed);
        if !is_write {
            committed.extend(self.running.iter().find(|statement| statement.role == Role::Read));
        }
        let verb = verb.filter(|_| is_write).or(committed.first().map(|statement| &*statement.verb))?;
        let mut subjects: Vec<String> = committed.iter().flat_map(|statement| statement.subjects.clone()).collect();
        subjects.sort();
        subjects.dedup();
        Some(Step { name: format!("{verb} {}", subjects.join("+")).trim().to_owned(), is_write, subjects })
    }
}
