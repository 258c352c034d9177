//! `flow savepoint`.

use flow_checkpoint::Location;
use flow_core::{Error, ErrorKind, Result};

use crate::console::tell;

pub(crate) fn savepoint(checkpoints: &str, to: &str) -> Result<()> {
    let (checkpoints, to) = (Location::parse(checkpoints)?, Location::parse(to)?);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
    let saved = runtime.block_on(flow_checkpoint::save(&checkpoints, &to))?;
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
