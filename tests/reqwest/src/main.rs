//! The same targets for each release of reqwest. None of them makes a request.

macro_rules! targets {
    ($module:ident, $reqwest:ident) => {
        mod $module {
            use retrial::{agent_target, event, write};

            #[write(identity = 1, key = 1)]
            fn post() -> $reqwest::Result<()> {
                Ok(())
            }

            #[agent_target]
            fn blocking() -> $reqwest::Result<()> {
                post()
                    .inspect_err(|error| event!("error", (error.is_connect(), error.is_timeout(), error.is_request())))
            }

            #[agent_target]
            async fn in_runtime() -> $reqwest::Result<()> {
                blocking()
            }

            #[agent_target]
            fn builds_a_client() -> $reqwest::Result<()> {
                $reqwest::Client::builder().build().map(drop)
            }
        }
    };
}

targets!(v0_12, reqwest_0_12);
targets!(v0_13, reqwest);

fn main() -> std::process::ExitCode {
    retrial_cli::main()
}
