//! A key's matching as it is stored. Shared events and links are written once and referred to by index. Counts of
//! references are not written: reading the references makes them again.

use std::collections::HashMap;
use std::sync::Arc;

use flow_core::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::buffer::{Event, Latest, Link, Trail};
use crate::partial::{OpenWays, Partial};
use crate::run::{PartialMatches, Queued};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stored<T, S> {
    /// Number, time and value.
    events: Vec<(u64, Timestamp, T)>,
    /// Event, step and the link before, which always comes earlier.
    links: Vec<(usize, usize, Option<usize>)>,
    partials: Vec<StoredPartial<S>>,
    /// Last link, time and moment of completion.
    queue: Vec<(usize, Timestamp, u64)>,
    moment: u64,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredPartial<S> {
    link: usize,
    /// Step, count and last event.
    latest: Vec<(usize, u64, usize)>,
    summary: S,
    ways: OpenWays,
    vetoes: Vec<usize>,
    fresh: bool,
}

struct Writer<'a, T, S> {
    stored: Stored<&'a T, &'a S>,
    events: HashMap<u64, usize>,
    links: HashMap<*const Link<T>, usize>,
}

impl<'a, T, S> Writer<'a, T, S> {
    fn event(&mut self, event: &'a Event<T>) -> usize {
        *self.events.entry(event.number).or_insert_with(|| {
            self.stored.events.push((event.number, event.time, &event.value));
            self.stored.events.len() - 1
        })
    }

    fn trail(&mut self, trail: &'a Trail<T>) -> usize {
        let unwritten: Vec<_> = trail
            .backwards()
            .take_while(|&link| !self.links.contains_key(&std::ptr::from_ref(link)))
            .collect();
        for link in unwritten.into_iter().rev() {
            let previous = link.previous.as_ref().map(|previous| self.links[&Arc::as_ptr(previous)]);
            let event = self.event(&link.event);
            self.links.insert(link, self.stored.links.len());
            self.stored.links.push((event, link.step, previous));
        }
        self.links[&Arc::as_ptr(&trail.last)]
    }
}

impl<T: Serialize, S: Serialize> Serialize for PartialMatches<T, S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let (events, links, partials, queue) = Default::default();
        let stored = Stored { events, links, partials, queue, moment: self.moment };
        let mut writer = Writer { stored, events: HashMap::new(), links: HashMap::new() };
        for Partial { trail, latest, summary, ways, vetoes, fresh } in &self.partials {
            let link = writer.trail(trail);
            let latest = latest.iter().map(|one| (one.step, one.count, writer.event(&one.event))).collect();
            writer.stored.partials.push(StoredPartial {
                link,
                latest,
                summary,
                ways: ways.clone(),
                vetoes: vetoes.to_vec(),
                fresh: *fresh,
            });
        }
        for queued in &self.queue {
            let link = writer.trail(&queued.trail);
            writer.stored.queue.push((link, queued.time, queued.moment));
        }
        writer.stored.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>, S: Deserialize<'de>> Deserialize<'de> for PartialMatches<T, S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Stored::deserialize(deserializer)?
            .link_up()
            .ok_or_else(|| de::Error::custom("a partial match refers to an event that is not stored"))
    }
}

impl<T, S> Stored<T, S> {
    pub(crate) fn map_events(self, convert: impl Fn(T) -> T) -> Self {
        let events = self.events.into_iter().map(|(number, time, value)| (number, time, convert(value)));
        Self { events: events.collect(), ..self }
    }
    fn link_up(self) -> Option<PartialMatches<T, S>> {
        let events: Vec<_> = self
            .events
            .into_iter()
            .map(|(number, time, value)| Arc::new(Event { value, time, number }))
            .collect();
        let mut trails: Vec<Trail<T>> = Vec::new();
        for (event, step, previous) in self.links {
            let before = previous.map_or(Some(None), |previous| trails.get(previous).map(Some))?;
            trails.push(Trail::extend(before, step, events.get(event)?));
        }
        let partial = |StoredPartial { link, latest, summary, ways, vetoes, fresh }| {
            let latest = latest
                .into_iter()
                .map(|(step, count, event)| Some(Latest { step, count, event: events.get(event)?.clone() }));
            Some(Partial {
                trail: trails.get(link)?.clone(),
                latest: latest.collect::<Option<_>>()?,
                summary,
                ways,
                vetoes: vetoes.into(),
                fresh,
            })
        };
        let queued = |(link, time, moment): (usize, _, _)| {
            Some(Queued { trail: trails.get(link)?.clone(), time, moment })
        };
        Some(PartialMatches {
            partials: self.partials.into_iter().map(partial).collect::<Option<_>>()?,
            queue: self.queue.into_iter().map(queued).collect::<Option<_>>()?,
            moment: self.moment,
        })
    }
}
