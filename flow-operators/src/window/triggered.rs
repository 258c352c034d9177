//! Windows of any kind under any trigger, each kept by itself.

use std::ops::RangeInclusive;
use std::sync::Arc;

use flow_core::{
    Aggregate, Computation, Data, Fallible, KeyContext, KeyType, MapState, Record, Setup, Span, TimeDomain,
    Timer, TimerStream, Timestamp,
};
use serde::{Deserialize, Serialize};

use super::kinds::Kind;
use super::trigger::TriggerState;
use super::{Fire, Firing, Trigger, TriggerContext, Window, WindowContext, WindowLogic, Windows};

pub(super) struct Triggered<T, S> {
    kind: Kind<T>,
    trigger: Arc<dyn Trigger<T>>,
    open: MapState<Window, Open<S>>,
    /// The triggers' own, by domain.
    timers: [TimerStream; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Open<S> {
    records: Option<S>,
    trigger: TriggerState,
}

impl<S> Open<S> {
    pub(super) fn map<N>(self, convert: impl FnOnce(S) -> N) -> Open<N> {
        Open { records: self.records.map(convert), trigger: self.trigger }
    }
    fn empty() -> Self {
        Self { records: None, trigger: TriggerState::default() }
    }
}

impl<T: Data, S: Data> Triggered<T, S> {
    pub(super) fn new<C: Computation>(setup: &mut Setup<C>, windows: Windows<T>) -> Fallible<Self> {
        Ok(Self {
            kind: windows.kind,
            trigger: windows.trigger.unwrap_or_else(|| Arc::new(Fire::at_end())),
            open: setup.map("windows")?,
            timers: [
                setup.timers("trigger", TimeDomain::EventTime)?,
                setup.timers("trigger by clock", TimeDomain::WallClock)?,
            ],
        })
    }

    pub(super) fn add<K: KeyType, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        record: T,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let (time, watermark, mut merging) = (ctx.time(), ctx.watermark(), Vec::new());
        let mut windows = match &self.kind {
            Kind::Sliding(grid) => grid.windows(time, time).collect(),
            Kind::Global => vec![Window::GLOBAL],
            Kind::Custom(_, assign) => assign(&record, time),
            Kind::Sessions(gap) => {
                let own = Window::new(time, time + *gap);
                let starts = self.last_start_by(own.start, ctx)?..=own.end;
                merging = self
                    .select(ctx, starts, |session, _| session.start <= own.end && own.start <= session.end)?;
                vec![
                    merging
                        .iter()
                        .fold(own, |all, one| Window::new(all.start.min(one.start), all.end.max(one.end))),
                ]
            }
        };
        if windows.is_empty() {
            logic.pass_over(record, ctx);
            return Ok(());
        }
        windows.retain(|window| !logic.has_expired(window.end, watermark));
        if windows.is_empty() {
            logic.late.emit(ctx, record);
            return Ok(());
        }
        let mut own = logic.aggregate.create();
        if let Err(error) = logic.aggregate.add(&mut own, &record, time) {
            return ctx.reject_if_bad_row(error);
        }
        for window in windows {
            let mut open = Open::empty();
            for part in merging.iter().chain([&window]) {
                let Some(Open { records, trigger }) = self.open.remove(ctx, part)? else { continue };
                if let Some(records) = records {
                    open.records = Some(logic.merged(open.records, records)?);
                }
                let earlier = |domain: usize| {
                    open.trigger.timers[domain].into_iter().chain(trigger.timers[domain]).min()
                };
                let (unfired, tally) = (
                    open.trigger.unfired + trigger.unfired,
                    open.trigger.tally.saturating_add(trigger.tally),
                );
                open.trigger = TriggerState { unfired, tally, timers: [earlier(0), earlier(1)] };
            }
            let mut records = logic.merged(open.records, own.clone())?;
            logic.shed_if_large(&mut records, ctx)?;
            open.records = Some(records);
            open.trigger.unfired += 1;
            if watermark < window.end {
                ctx.set_timer(window.end);
            }
            self.consult(logic, window, open, ctx, |view| self.trigger.on_record(&record, view))?;
        }
        Ok(())
    }

    pub(super) fn on_timer<K: KeyType, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        timer: Timer,
        ctx: &mut WindowContext<K, T, A, U>,
    ) -> Fallible {
        let (now, domain) = (timer.trigger(), timer.stream().domain());
        if self.timers.contains(&timer.stream()) {
            let at_end = ctx.watermark() == Timestamp::MAX;
            for window in self.select(ctx, Timestamp::MIN..=Timestamp::MAX, |_, open| {
                open.trigger.timers[domain as usize] == Some(now)
            })? {
                let Some(mut open) = self.open.remove(ctx, &window)? else { continue };
                open.trigger.timers[domain as usize] = None;
                self.consult(logic, window, open, ctx, |view| {
                    let firing = self.trigger.on_timer(domain, view);
                    view.state.timers[domain as usize].take_if(|_| at_end);
                    firing
                })?;
            }
            return Ok(());
        }
        let is_end = timer.stream() != logic.expiry;
        let (ending, shortest) = match self.kind {
            Kind::Sliding(grid) => (now - grid.size, grid.size),
            Kind::Sessions(gap) => (self.last_start_by(now, ctx)?, gap),
            Kind::Global | Kind::Custom(..) => (Timestamp::MIN, Span::ZERO),
        };
        for window in self.select(ctx, ending..=now - shortest, |window, _| is_end && window.end == now)? {
            let Some(open) = self.open.remove(ctx, &window)? else { continue };
            self.consult(logic, window, open, ctx, |view| self.trigger.on_end(view))?;
        }
        // A window whose end is now goes only once that has been handled.
        for window in self.select(ctx, Timestamp::MIN..=now - logic.lateness - shortest, |window, _| {
            logic.has_expired(window.end, now) && (is_end || window.end < now)
        })? {
            self.open.remove(ctx, &window)?;
        }
        Ok(())
    }

    pub(super) fn for_each_accumulator(
        &self,
        ctx: &mut KeyContext,
        mut visit: impl FnMut(&S),
    ) -> flow_core::Result<()> {
        self.open.for_each(ctx, .., |_, open| open.records.iter().for_each(&mut visit))
    }

    /// The start of the last window that starts at or before `time`.
    fn last_start_by(&self, time: Timestamp, ctx: &mut KeyContext) -> Fallible<Timestamp> {
        Ok(self.open.floor(ctx, &Window::new(time, Timestamp::MAX))?.map_or(time, |(window, _)| window.start))
    }

    fn select(
        &self,
        ctx: &mut KeyContext,
        starts: RangeInclusive<Timestamp>,
        wanted: impl Fn(Window, &Open<S>) -> bool,
    ) -> Fallible<Vec<Window>> {
        let mut found = Vec::new();
        let range = Window::new(*starts.start(), Timestamp::MIN)..=Window::new(*starts.end(), Timestamp::MAX);
        self.open
            .for_each(ctx, range, |&window, open| found.extend(wanted(window, open).then_some(window)))?;
        Ok(found)
    }

    /// Does what the trigger says with a window that has been taken out, and puts back what is left of it.
    fn consult<K: KeyType, A: Aggregate<T, Accumulator = S>, U: Record>(
        &self,
        logic: &WindowLogic<K, T, A, U>,
        window: Window,
        mut open: Open<S>,
        ctx: &mut WindowContext<K, T, A, U>,
        ask: impl FnOnce(&mut TriggerContext<'_>) -> Firing,
    ) -> Fallible {
        let firing = ask(&mut TriggerContext {
            window,
            watermark: ctx.watermark(),
            now: ctx.now(),
            state: &mut open.trigger,
        });
        let fired = match firing {
            Firing::Wait => None,
            Firing::Fire => open.records.clone(),
            Firing::FireAndPurge | Firing::Purge => open.records.take().filter(|_| firing != Firing::Purge),
        };
        if firing != Firing::Wait {
            open.trigger.unfired = 0;
        }
        fired.map_or(Ok(()), |records| logic.fire(window, records, ctx))?;
        if window == Window::GLOBAL && open.records.is_none() && open.trigger == TriggerState::default() {
            ctx.cancel_timer(window.end);
            return Ok(());
        }
        for (stream, time) in self.timers.iter().zip(open.trigger.timers) {
            time.into_iter().for_each(|time| stream.set(ctx, time));
        }
        if window.end <= ctx.watermark() && window.end < window.end + logic.lateness {
            logic.expiry.set(ctx, window.end + logic.lateness);
        }
        self.open.insert(ctx, window, open)?;
        Ok(())
    }
}
