use flow_meta_connector::{Configuration, MetaConnector, ObjectClass};

pub(crate) fn main() -> flow_core::Fallible {
    let brokers = std::env::var("BROKERS")?;
    let configuration = Configuration::new(&brokers, "identities", "idm", "identity.schema.json", "account")
        .producer_name_of_topic("identity-errors")
        .auto_commit(true);
    let connector = MetaConnector::new(configuration)?;
    connector.test()?;
    connector.execute_query(&ObjectClass::account(), None, |object| {
        if object.is_valid() {
            println!("{}: {:?}", object.uid(), object.attribute("event"));
        }
        Ok(true)
    })?;
    Ok(())
}
