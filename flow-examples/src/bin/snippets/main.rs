//! The manual's programs that need files or a broker, so that tests can run them. The variable `SNIPPET` names one.
//! Each is exactly what the manual shows, which a test checks.

#[rustfmt::skip]
mod card_totals;
#[rustfmt::skip]
mod identities;
#[rustfmt::skip]
mod large_minutes;
#[rustfmt::skip]
mod large_payments;
#[rustfmt::skip]
mod own_functions;
#[rustfmt::skip]
mod own_sink;
#[rustfmt::skip]
mod spending;

use std::process::ExitCode;

fn main() -> flow_core::Fallible<ExitCode> {
    match std::env::var("SNIPPET")?.as_str() {
        "card_totals" => card_totals::main()?,
        "identities" => identities::main()?,
        "large_minutes" => return Ok(large_minutes::main()),
        "large_payments" => large_payments::main()?,
        "own_functions" => return Ok(own_functions::main()),
        "own_sink" => own_sink::main()?,
        "spending" => return Ok(spending::main()),
        other => return Err(format!("there is no snippet `{other}`").into()),
    }
    Ok(ExitCode::SUCCESS)
}
