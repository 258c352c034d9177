//! Many messages at once.

use std::collections::VecDeque;

use crate::key::Keyed;
use crate::{Computation, Context, Error, ErrorKind, Fallible, Key, Result};

/// Keeps a loop that feeds back more than it takes from filling the memory before its last round.
const MAX_FED_BACK: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
enum Runaway {
    #[error("feedback for key {key} went past {limit} rounds; end the loop, or raise `max_iterations`")]
    Rounds { key: Key, limit: u32 },
    #[error("more than {MAX_FED_BACK} messages wait to be fed back for key {key}; feed back fewer")]
    Messages { key: Key },
}

/// Messages of one input stream that share a watermark, for [`Computation::on_batch`].
///
/// Look at them all with [`Batch::iter`], then go through them with their keys' state in [`Batch::for_each`].
pub struct Batch<'a, C: Computation> {
    pub(crate) ctx: Context<'a, C>,
    /// The batch is the first `*left` of these.
    pub(crate) queue: &'a mut VecDeque<Keyed<C::Input>>,
    pub(crate) left: &'a mut usize,
    /// Set when what is left should be offered again rather than counted as handled.
    pub(crate) paused: &'a mut bool,
    pub(crate) max_iterations: u32,
}

crate::debug_by_name!(<C: Computation> for Batch<'_, C>);

impl<C: Computation> Batch<'_, C> {
    /// The messages, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &C::Input> {
        self.queue.iter().take(*self.left).map(|keyed| &keyed.message.value)
    }

    /// Calls `handle` with each message in order and its key's context, and with what that feeds back.
    pub fn for_each(mut self, mut handle: impl FnMut(C::Input, &mut Context<C>) -> Fallible) -> Fallible {
        while self.handle_next(&mut handle)? {}
        Ok(())
    }

    /// Pauses wherever a timer should fire or outputs should be sent, so results do not depend on batch sizes.
    #[inline]
    pub(crate) fn one_by_one(mut self, computation: &mut C) -> Fallible {
        self.ctx.frame.goes_one_by_one = true;
        while self.handle_next(&mut |message, ctx| computation.on_message(message, ctx))? {
            if self.ctx.frame.timer_is_due
                || self.ctx.frame.emitted >= self.ctx.frame.output_slice
                || !computation.is_ready()
                || self.ctx.backend.is_crowded()
            {
                *self.paused = true;
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn handle_next(
        &mut self,
        handle: &mut impl FnMut(C::Input, &mut Context<C>) -> Fallible,
    ) -> Fallible<bool> {
        if *self.left == 0 {
            return Ok(false);
        }
        let Some(Keyed { key, message }) = self.queue.pop_front() else { return Ok(false) };
        *self.left -= 1;
        self.ctx.backend.select_for_message(key)?;
        self.ctx.frame.time = message.time;
        if let Err(error) = handle(message.value, &mut self.ctx) {
            self.ctx.reject_if_bad_row(error)?;
        }
        if !self.ctx.outbox.feedback.is_empty() {
            self.ctx.run_feedback(self.max_iterations, handle)?;
        }
        Ok(true)
    }
}

impl<C: Computation> Context<'_, C> {
    #[cold]
    pub(crate) fn run_feedback(
        &mut self,
        limit: u32,
        handle: &mut dyn FnMut(C::Input, &mut Context<C>) -> Fallible,
    ) -> Fallible {
        let input = self.frame.input.take();
        while let Some((message, round)) = self.outbox.feedback.pop_front() {
            self.check_feedback(round, limit)?;
            self.frame.time = message.time;
            self.frame.runtime.iteration = round;
            handle(message.value, self).or_else(|error| self.reject_if_bad_row(error))?;
        }
        self.frame.runtime.iteration = 0;
        self.frame.input = input;
        Ok(())
    }

    fn check_feedback(&self, round: u32, limit: u32) -> Result<()> {
        let key = || self.raw_key().clone();
        if round > limit {
            Err(Error::new(ErrorKind::Failed, Runaway::Rounds { key: key(), limit }))
        } else if self.outbox.feedback.len() > MAX_FED_BACK {
            Err(Error::new(ErrorKind::Failed, Runaway::Messages { key: key() }))
        } else {
            Ok(())
        }
    }
}
