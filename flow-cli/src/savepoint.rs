//! `flow savepoint`.

use flow_core::Result;
use flow_runtime::Location;

use crate::console::tell;

pub(crate) async fn savepoint(checkpoints: &str, to: &str) -> Result<()> {
    let (checkpoints, to) = (Location::parse(checkpoints)?, Location::parse(to)?);
    let saved = flow_runtime::savepoint(&checkpoints, &to).await?;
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
