//! What users tell us about a model call or a policy decision.

use super::Value;

/// What one model call consumed, as given by `#[read(usage = ..)]`. What is not stated is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Usage {
    /// Tokens sent to the model.
    pub input_tokens: Option<u64>,
    /// Tokens that the model produced.
    pub output_tokens: Option<u64>,
    /// The price of the call, in US dollars.
    pub cost_usd: Option<f64>,
}

impl Usage {
    /// A call that used these tokens, at an unknown cost.
    #[must_use]
    pub fn tokens(input: u64, output: u64) -> Self {
        Self { input_tokens: Some(input), output_tokens: Some(output), cost_usd: None }
    }

    /// States the price, in US dollars.
    #[must_use]
    pub fn cost(self, usd: f64) -> Self {
        Self { cost_usd: Some(usd), ..self }
    }
}

named_enum! {
    /// What a gate decided.
    #[non_exhaustive]
    pub enum Decision {
        /// The action may go ahead.
        Allow = "allow",
        /// The action must not happen.
        Deny = "deny",
        /// The action may go ahead with another value.
        Transform = "transform",
        /// The action waits for an answer that has not come.
        Pending = "pending",
        /// No decision could be made.
        Error = "error",
    }
}

impl Decision {
    /// Whether the action may go ahead.
    #[must_use]
    pub fn permits(self) -> bool {
        matches!(self, Self::Allow | Self::Transform)
    }
}

/// A gate's decision with its reason, as given by `#[gate(verdict = ..)]`.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "harness", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Verdict {
    /// What was decided.
    pub decision: Decision,
    /// The reason code, if the gate gave one.
    pub reason: Option<String>,
    /// The value to use in place of the original, for a transform. It is null without the `harness` feature, so
    /// the program itself must not read it.
    pub value: Option<Value>,
}

impl Verdict {
    fn new(decision: Decision) -> Self {
        Self { decision, reason: None, value: None }
    }

    /// The action may go ahead.
    #[must_use]
    pub fn allow() -> Self {
        Self::new(Decision::Allow)
    }

    /// The action must not happen.
    #[must_use]
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::new(Decision::Deny).because(reason)
    }

    /// The action may go ahead with `value` in place of the original.
    #[must_use]
    pub fn transform(value: &(impl serde::Serialize + ?Sized)) -> Self {
        Self { value: Some(Value::of(value)), ..Self::new(Decision::Transform) }
    }

    /// The action waits for an answer that has not come.
    #[must_use]
    pub fn pending(reason: impl Into<String>) -> Self {
        Self::new(Decision::Pending).because(reason)
    }

    /// No decision could be made.
    #[must_use]
    pub fn error(reason: impl Into<String>) -> Self {
        Self::new(Decision::Error).because(reason)
    }

    /// States the reason code.
    #[must_use]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}
