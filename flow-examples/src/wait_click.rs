//! Joins each hit with the show and the click that follow it within a wait.

use flow_core::{Computation, Context, ExternalState, Fallible, Setup, Span, Timer, Timestamp};
use serde::{Deserialize, Serialize};

/// A page was served. All times here are milliseconds since 1970.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hit {
    /// With `hit_time`, the key.
    pub hit_id: String,
    /// When.
    pub hit_time: u64,
    /// What was served.
    pub hit_payload: String,
}

/// A hit was shown, or clicked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// That of the hit.
    pub hit_id: String,
    /// That of the hit.
    pub hit_time: u64,
    /// A click, or else a show.
    pub is_click: bool,
    /// When.
    pub action_time: u64,
}

/// A hit that was shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JoinedAction {
    /// That of the hit.
    pub hit_id: String,
    /// That of the hit.
    pub hit_time: u64,
    /// Whether it was also clicked.
    pub is_click: bool,
    /// When it was shown.
    pub show_time: u64,
    /// When it was clicked.
    pub click_time: Option<u64>,
    /// That of the hit.
    pub hit_payload: String,
}

/// A message of either input.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Event {
    /// One of the stream `hit`.
    Hit(Hit),
    /// One of the stream `action`.
    Action(Action),
}

/// The computation. Its state is external, so that the joins under way can be read from outside.
pub struct WaitClick {
    wait: Span,
    joins: ExternalState<(String, u64)>,
}

impl WaitClick {
    /// Declares its inputs and state, and reads `wait_for_actions`.
    pub fn new(setup: &mut Setup<Self>) -> Fallible<Self> {
        setup.input("hit", Event::Hit);
        setup.input("action", Event::Action);
        Ok(Self { wait: setup.parameter("wait_for_actions")?, joins: setup.external("join-state")? })
    }
}

impl Computation for WaitClick {
    type Key = (String, u64);
    type Input = Event;
    type Output = JoinedAction;

    fn on_message(&mut self, event: Event, ctx: &mut Context<Self>) -> Fallible {
        let (_, hit_time) = ctx.key()?;
        let closes_at = Timestamp::from_millis(hit_time.try_into()?) + self.wait;
        if ctx.is_late() || ctx.time() >= closes_at {
            return Ok(());
        }
        self.joins.update(ctx, |join| match event {
            Event::Hit(hit) => join.set("hit_payload", hit.hit_payload),
            Event::Action(click) if click.is_click => join.set("click_time", click.action_time),
            Event::Action(show) => join.set("show_time", show.action_time),
        })?;
        ctx.set_timer(closes_at);
        Ok(())
    }

    fn on_timer(&mut self, _: Timer, ctx: &mut Context<Self>) -> Fallible {
        let Some(join) = self.joins.take(ctx)? else { return Ok(()) };
        if let (Some(hit_payload), Some(show_time)) = (join.get("hit_payload")?, join.get("show_time")?) {
            let ((hit_id, hit_time), click_time): (_, Option<u64>) = (ctx.key()?, join.get("click_time")?);
            ctx.emit(JoinedAction {
                hit_id,
                hit_time,
                is_click: click_time.is_some(),
                show_time,
                click_time,
                hit_payload,
            });
        }
        Ok(())
    }
}
