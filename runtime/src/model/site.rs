//! What is known about an annotated place before anything runs.

use std::fmt;
use std::time::Duration;

named_enum! {
    /// Which annotation made a site.
    pub enum SiteKind {
        /// `#[read]`.
        Read = "read",
        /// `#[write]`.
        Write = "write",
        /// `#[task]`.
        Task = "task",
        /// `#[gate]`.
        Gate = "gate",
        /// `event!`. The site's name is the channel.
        Event = "event",
        /// `choose`. These are not registered, so they are known only once reached.
        Choice = "choice",
    }
}

impl SiteKind {
    /// Whether calls of this kind are steps against the outside world, which get faults.
    pub fn touches_world(self) -> bool {
        matches!(self, Self::Read | Self::Write)
    }
}

/// A place in the user's source.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
pub struct Location {
    /// The file, as `file!()` gives it.
    pub file: String,
    /// The line, from 1.
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// What is known of the idempotency keys that a site's callee takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "snake_case"))]
pub enum Keys {
    /// Only what its annotation says.
    #[default]
    Annotated,
    /// Nothing. It is on a wire, and a rule with this line is about it, as in `route = "POST /mail"`.
    Unknown(String),
    /// It takes none.
    None,
    /// It takes them in the usual header, and they hold for every site on the wire with this name.
    Shared(String),
}

/// An annotated function or expression.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize), serde(default))]
pub struct Site {
    /// `refund`, `Mailer::send`, or what `name = ..` says.
    pub name: String,
    /// The name with its module, which tells apart functions that are called the same.
    /// A name given with `name = ..` stands alone, so that sites can share it.
    pub path: String,
    /// Which annotation it has.
    pub kind: SiteKind,
    /// Where the annotation is. Traces from other tools have none.
    pub location: Option<Location>,
    /// The effect that a write makes: what `effect = ..` says, or else its `path`.
    pub effect: String,
    /// The name of the effect that a write cancels.
    pub undoes: Option<String>,
    /// How long the callee remembers a key.
    pub key_ttl: Option<Duration>,
    /// Happening twice is harmless.
    pub may_repeat: bool,
    /// Not happening is tolerable.
    pub may_skip: bool,
    /// Some arguments are kept out of traces.
    pub skips_args: bool,
    /// It is a call to a model: it declares `usage`, or its wire knows it for one.
    pub is_model: bool,
    /// It is a proxy's call of a store, with which libraries also keep house.
    #[cfg_attr(feature = "harness", serde(skip_serializing_if = "std::ops::Not::not"))]
    pub is_of_store: bool,
    /// An identity may have several effects, as a recipient gets several mails, and only their number must stay.
    #[cfg_attr(feature = "harness", serde(skip_serializing_if = "std::ops::Not::not"))]
    pub is_tallied: bool,
    /// It may repeat only at one address, which is its argument `path`.
    #[cfg_attr(feature = "harness", serde(skip_serializing_if = "std::ops::Not::not"))]
    pub is_addressed: bool,
    /// What its callee does with keys.
    #[cfg_attr(feature = "harness", serde(skip_serializing_if = "Keys::is_annotated"))]
    pub keys: Keys,
}

impl Keys {
    /// Whether the site is an annotation's, and not a wire's.
    pub fn is_annotated(&self) -> bool {
        *self == Self::Annotated
    }
}

impl Default for Site {
    fn default() -> Self {
        Self::named("", SiteKind::Read)
    }
}

impl Site {
    /// A site with no options.
    pub fn named(name: &str, kind: SiteKind) -> Self {
        Self {
            name: name.to_owned(),
            path: name.to_owned(),
            kind,
            location: None,
            effect: name.to_owned(),
            undoes: None,
            key_ttl: None,
            may_repeat: false,
            may_skip: false,
            skips_args: false,
            is_model: false,
            is_of_store: false,
            is_tallied: false,
            is_addressed: false,
            keys: Keys::Annotated,
        }
    }

    /// Whether it may both repeat and be skipped, as a lease or a log line may.
    pub fn is_incidental(&self) -> bool {
        self.may_repeat && self.may_skip
    }

    /// The name under which its callee remembers keys.
    pub fn key_scope(&self) -> &str {
        if let Keys::Shared(wire) = &self.keys { wire } else { &self.path }
    }

    /// Whether `name` is this site's path, or the end of it.
    pub fn is_called(&self, name: &str) -> bool {
        path_ends_with(&self.path, name)
    }

    /// Whether `name` is the effect that this site makes, or the end of its path.
    pub fn makes_effect(&self, name: &str) -> bool {
        self.kind == SiteKind::Write && self.undoes.is_none() && path_ends_with(&self.effect, name)
    }
}

/// Whether `suffix` is made of the last whole segments of `path`.
pub fn path_ends_with(path: &str, suffix: &str) -> bool {
    path.strip_suffix(suffix).is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
}
