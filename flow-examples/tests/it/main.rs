//! The examples' tests. Those of wait-click are the tutorial of the harness.

mod fraud;
mod identities;
mod manual;
mod own_sink;
mod payments;
mod real_jobs;
mod samples;
mod wait_click;
mod wait_click_protobuf;

fn pipeline(file: &str) -> String {
    format!("{}/pipelines/{file}", env!("CARGO_MANIFEST_DIR"))
}
