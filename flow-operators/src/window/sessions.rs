//! Session windows. A key's kept sessions neither overlap nor touch.
//!
//! A session that grows keeps its timer, which sets a later one when it finds that it came too early.

use flow_core::{Aggregate, Data, Fallible, KeyType, MapState, Record, Span, Timer, Timestamp};

use super::{Window, WindowContext, WindowLogic};

pub(super) struct Sessions<S> {
    pub(super) gap: Span,
    /// Each with its end.
    pub(super) by_start: MapState<Timestamp, (Timestamp, S)>,
}

impl<S: Data> Sessions<S> {
    #[inline]
    pub(super) fn add<K: KeyType, T: Data, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        record: T,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let (time, watermark) = (ctx.time(), ctx.watermark());
        let mut window = Window::new(time, time + self.gap);
        let last_touched = self.last_touching(window, ctx)?;
        match last_touched {
            Some(open) if open.start <= time && watermark < open.end => {
                let Some((end, accumulator)) = self.by_start.get_mut(ctx, &open.start)? else {
                    return Ok(());
                };
                let added =
                    logic.aggregate.add(accumulator, &record, time).map(|()| *end = window.end.max(*end));
                if logic.is_large(accumulator)
                    && let Some(mut large) = self.by_start.remove(ctx, &open.start)?
                {
                    logic.shed_if_large(&mut large.1, ctx)?;
                    self.by_start.insert(ctx, open.start, large)?;
                }
                return added.or_else(|error| ctx.reject_if_bad_row(error));
            }
            None if logic.has_expired(window.end, watermark) => {
                logic.late.emit(ctx, record);
                return Ok(());
            }
            _ => {}
        }
        // A bad row must not join sessions, so it is found out before they are touched.
        let mut own = logic.aggregate.create();
        if let Err(error) = logic.aggregate.add(&mut own, &record, time) {
            return ctx.reject_if_bad_row(error);
        }
        let (mut next, mut others) = (last_touched, None);
        while let Some(session) = next
            && let Some((_, earlier)) = self.by_start.remove(ctx, &session.start)?
        {
            window = Window::new(window.start.min(session.start), window.end.max(session.end));
            others = Some(match others {
                Some(later) => logic.merged(Some(earlier), later)?,
                None => earlier,
            });
            next = self.last_touching(window, ctx)?;
        }
        let mut total = logic.merged(others, own)?;
        logic.shed_if_large(&mut total, ctx)?;
        if watermark < window.end {
            ctx.set_timer(window.end);
        } else {
            logic.expiry.set(ctx, window.end + logic.lateness);
            logic.fire(window, total.clone(), ctx)?;
        }
        self.by_start.insert(ctx, window.start, (window.end, total))?;
        Ok(())
    }

    #[inline]
    fn last_touching(&self, window: Window, ctx: &mut flow_core::KeyContext) -> Fallible<Option<Window>> {
        let last = self.by_start.floor(ctx, &window.end)?.map(|(&start, &(end, _))| Window::new(start, end));
        Ok(last.filter(|session| session.end >= window.start))
    }

    #[inline]
    pub(super) fn on_timer<K: KeyType, T: Data, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        timer: Timer,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let now = timer.trigger();
        if timer.stream() == logic.expiry {
            while self.by_start.first(ctx)?.is_some_and(|(_, &(end, _))| logic.has_expired(end, now)) {
                self.by_start.pop_first_if(ctx, |_| true)?;
            }
            return Ok(());
        }
        let Some(window) = self.last_touching(Window::new(now, now), ctx)? else { return Ok(()) };
        if window.end > now {
            ctx.set_timer(window.end);
            return Ok(());
        }
        let session = if logic.lateness == Span::ZERO {
            self.by_start.remove(ctx, &window.start)?
        } else {
            logic.expiry.set(ctx, now + logic.lateness);
            self.by_start.get(ctx, &window.start)?.cloned()
        };
        session.map_or(Ok(()), |(_, total)| logic.fire(window, total, ctx))
    }
}
