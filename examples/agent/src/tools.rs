//! The MCP server. retrial's attributes stack on `#[tool]`, in either order.

use retrial::{read, write};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, schemars, tool, tool_handler, tool_router};
use serde::{Deserialize, Serialize};

use crate::payments::Payments;

/// The shop's tools.
pub struct Tools {
    pub payments: Payments,
}

#[derive(Deserialize, Serialize, schemars::JsonSchema)]
struct Lookup {
    order: String,
}

#[derive(Deserialize, Serialize, schemars::JsonSchema)]
struct Refund {
    order: String,
    reason: String,
    /// The host fills this in, so it is kept from the model.
    #[schemars(skip)]
    key: Option<String>,
}

#[tool_router]
impl Tools {
    #[read]
    #[tool(description = "Says what became of an order")]
    async fn track(&self, Parameters(lookup): Parameters<Lookup>) -> Result<String, String> {
        Ok(format!("{} was damaged in transit", lookup.order))
    }

    #[tool(description = "Pays a goodwill refund for an order")]
    #[write(identity = refund.order, key = refund.key)]
    async fn refund(&self, Parameters(refund): Parameters<Refund>) -> Result<String, String> {
        self.payments.refund(&refund.order, refund.key.as_deref());
        Ok(format!("refunded {}", refund.order))
    }
}

#[tool_handler]
impl ServerHandler for Tools {}
