//! `flow savepoint`.

use flow_core::Result;
use flow_runtime::{Location, SavepointRequest};

use crate::arguments::SavepointArguments;
use crate::console::tell;

pub(crate) fn savepoint(arguments: &SavepointArguments) -> Result<()> {
    let (checkpoints, to) = (Location::parse(&arguments.checkpoints)?, Location::parse(&arguments.to)?);
    let request =
        SavepointRequest::new(checkpoints, to.clone()).stop(arguments.stop).time_limit(arguments.time_limit);
    let saved = request.wait()?;
    tell(format_args!(
        "saved checkpoint {} ({} bytes of state) to {to}; start from it with --from-savepoint",
        saved.checkpoint, saved.bytes
    ));
    if saved.output_was_pending {
        tell(
            "the job had output to commit at that checkpoint, which a savepoint does not hold: let the job run on or stop it cleanly before you delete its checkpoints",
        );
    }
    Ok(())
}
