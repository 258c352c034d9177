//! Tumbling and sliding windows, kept as panes: the stretches of time in which no window starts or ends.
//! A record is added to its one pane, and a window merges its panes when it fires.

use flow_core::{Aggregate, Data, Fallible, KeyType, MapState, Record, Span, Timer, TimerStream, Timestamp};

use super::kinds::Grid;
use super::{Window, WindowContext, WindowLogic};

pub(super) struct Panes<S> {
    pub(super) grid: Grid,
    /// By their starts.
    pub(super) panes: MapState<Timestamp, S>,
    pub(super) firings: TimerStream,
}

impl<S: Data> Panes<S> {
    #[inline]
    pub(super) fn add<K: KeyType, T: Data, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        record: T,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let (grid, time, watermark) = (self.grid, ctx.time(), ctx.watermark());
        let last_start = grid.last_start(time);
        let last_end = last_start + grid.size;
        if last_end <= time {
            logic.pass_over(record, ctx);
            return Ok(());
        }
        if logic.has_expired(last_end, watermark) {
            logic.late.emit(ctx, record);
            return Ok(());
        }
        let first_end = if grid.size == grid.every { last_end } else { grid.first_end(time) };
        let (pane, mut is_new) = (last_start.max(first_end - grid.every), false);
        let accumulator = self.panes.or_insert_with(ctx, pane, || {
            is_new = true;
            logic.aggregate.create()
        })?;
        if let Err(error) = logic.aggregate.add(accumulator, &record, time) {
            if is_new {
                self.panes.remove(ctx, &pane)?;
            }
            return ctx.reject_if_bad_row(error);
        }
        if logic.is_large(accumulator)
            && let Some(mut large) = self.panes.remove(ctx, &pane)?
        {
            logic.shed_if_large(&mut large, ctx)?;
            self.panes.insert(ctx, pane, large)?;
        }
        // Each firing sets the timer of the next, so a key needs only one.
        if is_new && watermark < last_end {
            let next_end = if watermark < first_end { first_end } else { grid.first_end(watermark) };
            self.firings.set_if_earlier(ctx, next_end);
        }
        if logic.lateness > Span::ZERO {
            if is_new {
                logic.expiry.set(ctx, last_end + logic.lateness);
            }
            for window in
                grid.windows(time, watermark - logic.lateness).take_while(|window| window.end <= watermark)
            {
                self.fire(logic, window, None, ctx)?;
            }
        }
        Ok(())
    }

    /// Like [`Self::add`] for the accumulator of some records of one pane. Says whether a window was still open for them.
    pub(super) fn add_combined<K: KeyType, T: Data, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        part: S,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible<bool> {
        let (grid, time, watermark) = (self.grid, ctx.time(), ctx.watermark());
        let Some(pane) = grid.pane(time).filter(|_| watermark < grid.last_start(time) + grid.size) else {
            return Ok(false);
        };
        let accumulator = self.panes.or_insert_with(ctx, pane, || logic.aggregate.create())?;
        logic.aggregate.merge(accumulator, &part)?;
        self.firings.set_if_earlier(ctx, grid.first_end(time.max(watermark)));
        Ok(true)
    }

    #[inline]
    pub(super) fn on_timer<K: KeyType, T: Data, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        timer: Timer,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let (Grid { size, every, .. }, now) = (self.grid, timer.trigger());
        let (is_firing, mut spent) = (timer.stream() != logic.expiry, None);
        // A pane has expired once the first window that is still kept starts after it.
        let first_kept =
            if is_firing { now - size + every } else { self.grid.first_end(now - logic.lateness) - size };
        if !is_firing || logic.lateness == Span::ZERO {
            while let Some((_, pane)) = self.panes.pop_first_if(ctx, |&start| start < first_kept)? {
                spent = if is_firing { Some(logic.merged(spent, pane)?) } else { None };
            }
        }
        if is_firing {
            self.fire(logic, Window::new(now - size, now), spent, ctx)?;
            if let Some((&start, _)) = self.panes.ceiling(ctx, &first_kept)? {
                let next_end = if start < now + every { now + every } else { self.grid.first_end(start) };
                self.firings.set_if_earlier(ctx, next_end);
            }
        }
        Ok(())
    }

    /// `total` holds the window's first panes, if they have been taken out already.
    #[inline]
    fn fire<K: KeyType, T: Data, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        window: Window,
        mut total: Option<S>,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let mut outcome = Ok(());
        self.panes.for_each(ctx, window.start..window.end, |_, pane| match &mut total {
            Some(total) if outcome.is_ok() => outcome = logic.aggregate.merge(total, pane),
            Some(_) => {}
            None => total = Some(pane.clone()),
        })?;
        outcome?;
        total.map_or(Ok(()), |total| logic.fire(window, total, ctx))
    }
}
