use flow_examples::word_count::WordCount;

pub(crate) fn main() -> std::process::ExitCode {
    flow_cli::main(flow_cli::Registry::new().function("word_count", WordCount::new))
}
