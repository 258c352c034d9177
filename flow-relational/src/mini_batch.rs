//! Lets the many changes of a busy key share one update of its result.

use flow_core::{Computation, Data, Fallible, KeyContext, Setup, ValueState};

/// Its state is declared whether it is on or not, so that a job can resume with the other. No checkpoint holds any.
pub(crate) struct MiniBatch<T> {
    pub(crate) is_on: bool,
    /// The key's result as it was last emitted, while that is out of date.
    emitted: ValueState<Vec<T>>,
}

impl<T: Data> MiniBatch<T> {
    pub(crate) fn new<C: Computation>(setup: &mut Setup<C>, is_on: bool) -> Fallible<Self> {
        Ok(Self { is_on, emitted: setup.value("emitted")? })
    }

    /// Call it before the key's `result` changes. It says whether the update is left to `on_flush`.
    #[inline]
    pub(crate) fn puts_off(
        &self,
        ctx: &mut KeyContext,
        result: impl FnOnce(&mut KeyContext) -> Fallible<Vec<T>>,
    ) -> Fallible<bool> {
        if !self.is_on || self.emitted.get(ctx).is_some() {
            return Ok(self.is_on);
        }
        if !ctx.flush_later() {
            return Ok(false);
        }
        let result = result(ctx)?;
        self.emitted.set(ctx, result);
        Ok(true)
    }

    /// The result that was last emitted, if an update has been put off.
    pub(crate) fn take(&self, ctx: &mut KeyContext) -> Option<Vec<T>> {
        self.emitted.take(ctx)
    }
}
