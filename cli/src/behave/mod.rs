//! Your own steps and drivers for `harness behave PATH..`, and two stand-ins for a model.
//!
//! The built-in steps need none of this. To add to them, [`register!`] a function that fills a
//! [`Suite`], anywhere in the harness binary:
//!
//! ```
//! use retrial::Trace;
//! use retrial_cli::behave::{self, Step, Suite};
//!
//! struct Bank {
//!     balance: i64,
//! }
//!
//! fn steps(suite: &mut Suite) {
//!     suite.given("a balance of {int} euro(s)", |bank: &mut Bank, step: &Step| {
//!         bank.balance = step.parse(0)?;
//!         Ok(())
//!     });
//!     suite.then("{int} euro(s) are left", |bank: &Bank, _: &Trace, step: &Step| {
//!         assert_eq!(bank.balance, step.parse::<i64>(0)?);
//!         Ok(())
//!     });
//! }
//!
//! behave::register!(steps);
//! ```

mod agent;
mod builtin;
mod case;
mod driver;
mod feature;
mod judge;
mod observer;
mod pattern;
mod playlist;
mod stage;
mod step;
mod suite;
mod tags;

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

pub use self::agent::{Agent, OpResult, Results, Script};
pub use self::driver::{Driver, Lease, driver};
pub use self::playlist::Playlist;
pub use self::step::Step;
use self::step::Written;
#[doc(hidden)]
pub use self::suite::Registration;
pub use self::suite::Suite;
pub(crate) use self::{case::Case, driver::Active, feature::Source, stage::Brief, tags::TagExpression};
use crate::model::Location;
#[doc(hidden)]
pub use retrial::__private::register as __submit;

/// What a step, a driver or an op returns. `?` works on any error, and on text.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Has `behave` call a `fn(&mut Suite)`, which adds steps and drivers. There may be any number of them.
///
/// The function is called in every scenario's process, so it should do nothing else.
#[doc(inline)]
pub use crate::__behave_register as register;

#[doc(hidden)]
#[macro_export]
macro_rules! __behave_register {
    ($define:expr $(,)?) => {
        $crate::behave::__submit!(
            $crate::behave::Registration,
            &$crate::behave::Registration { place: (::core::module_path!(), ::core::line!()), define: $define }
        );
    };
}

/// The user's sync and async functions alike, with the error as text.
type Pending<'a, T = ()> = Pin<Box<dyn Future<Output = std::result::Result<T, String>> + 'a>>;

/// The output of a future that is made only of sync functions.
fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("a sync function does not wait"),
    }
}

/// The user's error with its causes.
fn error_text(error: Box<dyn std::error::Error + Send + Sync>) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// A mistake at a line of a feature file.
fn mistake(location: &Location, cause: impl std::fmt::Display, remedy: impl Into<String>) -> crate::error::Error {
    crate::error::Error::new(format!("{location}: {cause}"), remedy)
}

/// "`a`, `b`", or "none".
fn listed<T: std::fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
