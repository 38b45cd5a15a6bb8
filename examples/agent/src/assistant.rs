//! The rig agent, and its connection to the MCP server.

use anyhow::{Result, ensure};
use rig::providers::openai::OpenAIConfig;
use rig::tool::DynamicTool;
use rig::tool::rmcp::tools_from_server;
use rig::{Agent, AgentBuilder};
use rmcp::service::RunningService;
use rmcp::{RoleClient, RoleServer, ServiceExt};

use crate::payments::Payments;
use crate::tools::Tools;

/// How many times a run may call the model.
pub const MAX_TURNS: usize = 8;

/// A customer's complaint.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub id: &'static str,
    pub order: &'static str,
}

/// An agent with a live MCP session.
pub struct Assistant {
    pub agent: Agent,
    _client: RunningService<RoleClient, ()>,
    _server: RunningService<RoleServer, Tools>,
}

impl Assistant {
    /// Serves the tools in this process, and gives them to an agent whose model is at `model_url`.
    pub async fn start(model_url: &str, payments: Payments) -> Result<Self> {
        let (client_end, server_end) = tokio::io::duplex(4096);
        let (client, server) = tokio::join!(().serve(client_end), Tools { payments }.serve(server_end));
        let (client, server) = (client?, server?);

        let tools = tools_from_server(client.list_all_tools().await?, client.peer());
        let model = OpenAIConfig::new("unused").with_base_url(model_url).client().chat("scripted");
        let agent = AgentBuilder::new(model)
            .preamble("You handle complaints. Track the order that you are given, and refund it if it was damaged.")
            .default_max_turns(MAX_TURNS)
            .dynamic_tools(tools.into_iter().map(DynamicTool::try_from).collect::<Result<_, _>>()?)
            .build();
        Ok(Self { agent, _client: client, _server: server })
    }
}

/// Asks the provider whether the ticket's refund was made, whatever the model says.
#[retrial::read(skip(payments))]
pub fn confirm_refund(payments: &Payments, order: &str) -> Result<()> {
    ensure!(payments.refunds_of(order) > 0, "the model is done, but {order} has no refund");
    Ok(())
}
