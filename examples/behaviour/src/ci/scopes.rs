//! What an agent's token lets it do in its workspace.

use retrial_cli::behave::Result;

use crate::proposal::is_plain;

/// Every agent may write here, whatever its token.
const OUTPUT_FOLDER: &str = "output/";

/// Whether a token with these scopes covers an op. One that is not named here is refused.
pub fn permit(scopes: &str, op: &str, args: &[String]) -> Result {
    let require = |scope: &str| match scopes.split(' ').any(|held| held == scope) {
        true => Ok(()),
        false => Err(format!("the token lacks `{scope}`").into()),
    };
    let path = args.first().map_or("", String::as_str);
    match op {
        "assert_env" => Ok(()),
        "url_get" => require("network"),
        "read_file" | "assert_file" | "assert_json" | "write_fixture" | "edit_file" if !is_plain(path) => {
            Err(format!("`{path}` is no plain path in the workspace").into())
        }
        "read_file" | "assert_file" | "assert_json" => Ok(()),
        "write_fixture" | "edit_file" if path.starts_with(OUTPUT_FOLDER) => Ok(()),
        "write_fixture" | "edit_file" => require("contents:write"),
        _ => Err(format!("no scope covers `{op}`").into()),
    }
}
