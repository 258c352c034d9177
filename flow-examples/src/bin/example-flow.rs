//! `flow` with the examples' functions in it: `cargo run --bin example-flow -- run flow-examples/pipelines/word-count.yaml`.

fn main() -> std::process::ExitCode {
    flow_cli::main(flow_examples::registry())
}
