//! Prints the manual's page of functions: `cargo run -p flow-expr --example reference > docs/functions.md`.

use std::io::Write;

fn main() -> std::io::Result<()> {
    std::io::stdout().write_all(flow_expr::engine::reference_page().as_bytes())
}
