//! Runs a Kafka broker on empty storage until it is interrupted: `cargo xtask broker --port N`.

use flow_testkit::KafkaBroker;

fn main() -> flow_core::Fallible {
    let broker = KafkaBroker::start(std::env::args().nth(1).map_or(Ok(9092), |port| port.parse())?)?;
    println!(
        "Kafka is listening on {}. It makes a topic when a client asks it to; Ctrl-C ends it.",
        broker.address()
    );
    loop {
        std::thread::park();
    }
}
