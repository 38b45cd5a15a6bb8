//! The policy runtime, with its backend annotated so that faults land below the host's enforcement.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent_control_spec::{
    ActivatedPolicy, AnnotatorDispatcher, AnnotatorInvocation, InMemoryRegoBundle, JsonValue, PolicyDispatcher,
    PreparedPolicyInvocation, RegorusPolicyDispatcher, RegorusRegoRunner, RuntimeError,
};
use retrial::read;

use crate::flaw::Flaw;

/// Compiles the manifest and the Rego beside this crate.
pub fn activate(flaw: Flaw) -> anyhow::Result<ActivatedPolicy> {
    let rego = include_str!("../policy.rego");
    let rego = if flaw == Flaw::LooserPolicy { rego.replace("attempts >= 3", "attempts > 3") } else { rego.to_owned() };
    let modules = BTreeMap::from([("policy.rego".to_owned(), rego)]);
    let bundles = BTreeMap::from([("shell".to_owned(), InMemoryRegoBundle::new(modules, Vec::new())?)]);
    let runner = RegorusRegoRunner::new().with_policy_cache(true).with_hard_deadline(false);
    let backend = Backend(RegorusPolicyDispatcher::with_runner(runner));
    let manifest = include_str!("../manifest.yaml");
    Ok(ActivatedPolicy::activate_from_memory_with(manifest, bundles, Arc::new(NoAnnotators), Arc::new(backend))?)
}

struct Backend(RegorusPolicyDispatcher);

impl PolicyDispatcher for Backend {
    #[read(name = "rego", skip(invocation), fault = |fault| Err(RuntimeError::PolicyInvocationFailed(fault.to_string())))]
    fn evaluate(&self, invocation: &PreparedPolicyInvocation) -> Result<JsonValue, RuntimeError> {
        self.0.evaluate(invocation)
    }

    fn warm(&self, invocation: &PreparedPolicyInvocation) -> Result<(), RuntimeError> {
        self.0.warm(invocation)
    }
}

/// The manifest declares none, and the bundled ones would call out over HTTPS.
struct NoAnnotators;

impl AnnotatorDispatcher for NoAnnotators {
    fn dispatch(&self, name: &str, _: &AnnotatorInvocation, _: &JsonValue) -> Result<JsonValue, RuntimeError> {
        Err(RuntimeError::AnnotationFailed(format!("this host has no annotator `{name}`")))
    }
}
