//! Partitions that are closed, and cost a fetch nothing, until their source says that they have changed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use flow_core::Timestamp;

use super::partitions::Reading;

pub(super) struct Resting<T> {
    /// Each with when it goes idle, if it will.
    by_name: BTreeMap<String, (Reading<T>, Option<Timestamp>)>,
    /// The latest event times of those that are not idle, and how many have each.
    active: BTreeMap<i64, usize>,
    going_idle: BTreeSet<(Timestamp, String)>,
    /// They rest on until there is time for them, so that very many that change at once are not all looked at for each fetch.
    woken: VecDeque<String>,
}

impl<T> Resting<T> {
    pub(super) fn new() -> Self {
        let (by_name, active, going_idle, woken) = Default::default();
        Self { by_name, active, going_idle, woken }
    }

    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(super) fn woken(&self) -> usize {
        self.woken.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Reading<T>> {
        self.by_name.values().map(|(reading, _)| reading)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Reading<T>> {
        self.by_name.values_mut().map(|(reading, _)| reading)
    }

    /// The least event time that any of those that are not idle has reached.
    pub(super) fn furthest_behind(&self) -> Option<Timestamp> {
        self.active.keys().next().copied().map(Timestamp::from_millis)
    }

    pub(super) fn add(&mut self, reading: Reading<T>, idle_at: Option<Timestamp>) {
        let (name, idle_at) = (reading.stored.name.clone(), idle_at.filter(|_| !reading.stored.idle));
        if !reading.stored.idle {
            *self.active.entry(reading.stored.latest).or_default() += 1;
        }
        self.going_idle.extend(idle_at.map(|time| (time, name.clone())));
        self.by_name.insert(name, (reading, idle_at));
    }

    fn remove(&mut self, name: &str) -> Option<Reading<T>> {
        let (reading, idle_at) = self.by_name.remove(name)?;
        idle_at.map(|time| self.going_idle.remove(&(time, name.to_owned())));
        if let Some(count) = self.active.get_mut(&reading.stored.latest).filter(|_| !reading.stored.idle) {
            *count -= 1;
            if *count == 0 {
                self.active.remove(&reading.stored.latest);
            }
        }
        Some(reading)
    }

    pub(super) fn wake(&mut self, name: String) {
        if let Some(mut reading) = self.remove(&name) {
            let was_woken = std::mem::replace(&mut reading.poll_at, Timestamp::MIN) == Timestamp::MIN;
            // It may have rows, so it must not go idle while it waits.
            self.add(reading, None);
            self.woken.extend((!was_woken).then_some(name));
        }
    }

    pub(super) fn next_woken(&mut self) -> Option<Reading<T>> {
        self.woken.pop_front().and_then(|name| self.remove(&name))
    }

    /// Wakes those that are due to go idle. Only a poll can tell that one really has nothing.
    pub(super) fn wake_the_overdue(&mut self, now: Timestamp) {
        while let Some((_, name)) = self.going_idle.first().filter(|(time, _)| *time <= now).cloned() {
            self.wake(name);
        }
    }
}
