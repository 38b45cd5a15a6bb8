//! Every shape of function that the macros must survive.
//!
//! Each module has a target, `run`, that calls its shapes and asserts on what they return. The tests
//! call it directly, and through the harness with a fault at each site.
//!
//! This crate is also the proof that the macros cause no warning: it is linted with and without the
//! `harness` feature, in two editions.
#![forbid(unsafe_code)]
#![deny(warnings, clippy::pedantic)]
#![allow(
    clippy::needless_pass_by_value,
    clippy::unnecessary_wraps,
    clippy::unused_async,
    clippy::unused_self,
    reason = "stand-ins for real calls do too little to need their signatures"
)]

mod arguments;
mod asynchronous;
mod control_flow;
mod drops;
mod errors;
mod hooks;
mod hygiene;
mod inline;
mod lints;
mod options;
mod qualifiers;
mod secrets;
mod values;

/// What a module's `run` returns.
type Checked = anyhow::Result<()>;

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn outside_a_scenario_every_shape_is_the_plain_function() -> Checked {
        arguments::run().await?;
        asynchronous::run().await?;
        control_flow::run().await?;
        drops::run().await?;
        errors::run()?;
        hygiene::run().await?;
        inline::run().await?;
        lints::run().await?;
        options::run().await?;
        qualifiers::run().await?;
        secrets::run()?;
        values::run()
    }
}
