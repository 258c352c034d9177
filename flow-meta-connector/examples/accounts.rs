//! Prints the accounts in the topic `accounts` that no earlier run has seen. The variable `BROKERS` names the cluster.

use flow_core::Fallible;
use flow_meta_connector::{Configuration, MetaConnector, ObjectClass};

fn main() -> Fallible {
    let schema = serde_json::json!({
        "type": "object",
        "required": ["id", "email"],
        "properties": { "id": { "type": "string" }, "email": { "type": "string" } },
    });
    let brokers = std::env::var("BROKERS")?;
    let configuration = Configuration::new(&brokers, "accounts", "directory", schema, "id").auto_commit(true);

    MetaConnector::new(configuration)?.execute_query(&ObjectClass::account(), None, |account| {
        println!("{} is {}", account.uid(), if account.is_valid() { "valid" } else { "invalid" });
        Ok(true)
    })?;
    Ok(())
}
