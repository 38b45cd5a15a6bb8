//! The names of faults and findings, as options spell them.

use proc_macro2::{Ident, Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, LitStr, Path, Result, parenthesized, token};

use crate::options::{not_blank, unknown};

/// Each name, with its variant of the runtime's `FaultKind`.
const FAULTS: &[(&str, &str)] = &[
    ("before_operation_failure", "Refusal"),
    ("timeout", "Timeout"),
    ("lost_acknowledgement", "LostAcknowledgement"),
    ("crash", "Crash"),
    ("cancellation", "Cancellation"),
    ("latency", "Latency"),
    ("duplicate_delivery", "DuplicateDelivery"),
    ("concurrent_delivery", "ConcurrentDelivery"),
    ("late_redelivery", "LateRedelivery"),
    ("late_write", "LateWrite"),
    ("stale_read", "StaleRead"),
    ("choose", "Choose"),
    ("reorder", "Reorder"),
    ("overlap", "Overlap"),
    ("outage", "Outage"),
    ("bad_status", "BadStatus"),
    ("shutdown", "Shutdown"),
    ("clock_skew", "ClockSkew"),
    ("error_reply", "ErrorReply"),
    ("streak", "Streak"),
    ("repeated_tool_call", "RepeatedToolCall"),
    ("reworded", "Reworded"),
    ("race", "Race"),
];

/// Each name, with its variant of the runtime's `Code`.
const CODES: &[(&str, &str)] = &[
    ("duplicate_write", "DuplicateWrite"),
    ("lost_write", "LostWrite"),
    ("key_reused", "KeyReused"),
    ("invariant_violated", "InvariantViolated"),
    ("hang", "Hang"),
    ("aborted", "Aborted"),
    ("extra_write", "ExtraWrite"),
    ("never_acknowledged", "NeverAcknowledged"),
    ("panic", "Panic"),
    ("nondeterministic", "Nondeterministic"),
    ("state_diverged", "StateDiverged"),
    ("process_memory", "ProcessMemory"),
    ("cleanup_on_crash", "CleanupOnCrash"),
    ("message_order", "MessageOrder"),
    ("payload_changed", "PayloadChanged"),
    ("identity_changed", "IdentityChanged"),
    ("shared_effect", "SharedEffect"),
    ("unseen_write", "UnseenWrite"),
    ("unseen_traffic", "UnseenTraffic"),
    ("handler_in_world", "HandlerInWorld"),
    ("not_searched", "NotSearched"),
    ("undo_repeated", "UndoRepeated"),
    ("real_clock", "RealClock"),
    ("long_delay", "LongDelay"),
];

/// An entry of `faults` or `skip_faults`.
pub struct Fault {
    pub variant: Ident,
}

impl Parse for Fault {
    fn parse(input: ParseStream) -> Result<Self> {
        Ok(Self { variant: variant(input, "fault", FAULTS)? })
    }
}

/// An entry of `allow`: a code, and perhaps a site or an invariant.
pub struct Allowance {
    code: Ident,
    subject: Option<String>,
}

impl Parse for Allowance {
    fn parse(input: ParseStream) -> Result<Self> {
        let code = variant(input, "finding", CODES)?;
        if !input.peek(token::Paren) {
            return Ok(Self { code, subject: None });
        }
        let inside;
        let parens = parenthesized!(inside in input);
        let subject = match inside.parse::<Option<LitStr>>()? {
            Some(text) => Some(not_blank(text, "a name")?.value()),
            None => Path::parse_mod_style(&inside).ok().as_ref().map(path_text),
        };
        if subject.is_none() || !inside.is_empty() {
            let message = "expected one site or invariant, as in `lost_write(Mailer::send)` or `lost_write(\"send\")`";
            return Err(Error::new(parens.span.join(), message));
        }
        Ok(Self { code, subject })
    }
}

impl Allowance {
    pub fn expand(&self, private: &TokenStream) -> TokenStream {
        let code = &self.code;
        match &self.subject {
            Some(subject) => emit!((#private::FindingCode::#code, #private::Some(#subject))),
            None => emit!((#private::FindingCode::#code, #private::None)),
        }
    }
}

/// A path as reports show it.
pub fn path_text(path: &Path) -> String {
    let segments: Vec<_> = path.segments.iter().map(|segment| segment.ident.unraw().to_string()).collect();
    segments.join("::")
}

/// Reads a name, bare or in quotes, and gives its variant at the same place.
fn variant(input: ParseStream, what: &str, table: &[(&'static str, &str)]) -> Result<Ident> {
    let span = input.span();
    let name = match input.parse::<Option<LitStr>>()? {
        Some(text) => text.value(),
        None => {
            Ident::parse_any(input).map_err(|_| Error::new(span, format!("expected the name of a {what}")))?.to_string()
        }
    };
    match table.iter().find(|(known, _)| *known == name) {
        Some((_, variant)) => Ok(Ident::new(variant, Span::mixed_site().located_at(span))),
        None => Err(unknown(span, what, &name, table.iter().map(|(known, _)| *known))),
    }
}
