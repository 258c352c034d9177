//! A key's matching as it is stored. Shared events and links are written once and referred to by index. Counts of
//! references are not written: reading the references makes them again.

use std::collections::HashMap;
use std::sync::Arc;

use flow_core::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::buffer::{Event, Latest, Link, Trail};
use crate::partial::{OpenWays, Partial};
use crate::run::{PartialMatches, Queued};

/// Number, time and value.
pub(crate) type StoredEvent<T> = (u64, Timestamp, T);
/// Event, step and the link before, which always comes earlier.
pub(crate) type StoredLink = (usize, usize, Option<usize>);
/// Last link, time and moment of completion.
pub(crate) type StoredQueued = (usize, Timestamp, u64);

pub(crate) const DANGLING: &str = "a partial match refers to an event that is not stored";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stored<T, S> {
    events: Vec<StoredEvent<T>>,
    links: Vec<StoredLink>,
    partials: Vec<StoredPartial<S>>,
    queue: Vec<StoredQueued>,
    moment: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredPartial<S> {
    link: usize,
    /// Step, count and last event.
    latest: Vec<(usize, u64, usize)>,
    summary: S,
    ways: OpenWays,
    vetoes: Vec<usize>,
    fresh: bool,
}

/// Collects the events and links of any number of runs.
pub(crate) struct Writer<'a, T> {
    pub(crate) events: Vec<StoredEvent<&'a T>>,
    pub(crate) links: Vec<StoredLink>,
    event_indexes: HashMap<u64, usize>,
    link_indexes: HashMap<*const Link<T>, usize>,
}

impl<'a, T> Writer<'a, T> {
    pub(crate) fn new() -> Self {
        Self {
            events: Vec::new(),
            links: Vec::new(),
            event_indexes: HashMap::new(),
            link_indexes: HashMap::new(),
        }
    }

    pub(crate) fn run<S>(
        &mut self,
        run: &'a PartialMatches<T, S>,
    ) -> (Vec<StoredPartial<&'a S>>, Vec<StoredQueued>) {
        let partial =
            |Partial { trail, latest, summary, ways, vetoes, fresh }: &'a Partial<T, S>| StoredPartial {
                link: self.trail(trail),
                latest: latest.iter().map(|one| (one.step, one.count, self.event(&one.event))).collect(),
                summary,
                ways: ways.clone(),
                vetoes: vetoes.to_vec(),
                fresh: *fresh,
            };
        let partials = run.partials.iter().map(partial).collect();
        (
            partials,
            run.queue.iter().map(|queued| (self.trail(&queued.trail), queued.time, queued.moment)).collect(),
        )
    }

    fn event(&mut self, event: &'a Event<T>) -> usize {
        *self.event_indexes.entry(event.number).or_insert_with(|| {
            self.events.push((event.number, event.time, &event.value));
            self.events.len() - 1
        })
    }

    fn trail(&mut self, trail: &'a Trail<T>) -> usize {
        let unwritten: Vec<_> = trail
            .backwards()
            .take_while(|&link| !self.link_indexes.contains_key(&std::ptr::from_ref(link)))
            .collect();
        for link in unwritten.into_iter().rev() {
            let previous = link.previous.as_ref().map(|previous| self.link_indexes[&Arc::as_ptr(previous)]);
            let event = self.event(&link.event);
            self.link_indexes.insert(link, self.links.len());
            self.links.push((event, link.step, previous));
        }
        self.link_indexes[&Arc::as_ptr(&trail.last)]
    }
}

/// The events and links that a [`Writer`] has collected, linked up again.
pub(crate) struct Reader<T> {
    events: Vec<Arc<Event<T>>>,
    trails: Vec<Trail<T>>,
}

impl<T> Reader<T> {
    pub(crate) fn new(events: Vec<StoredEvent<T>>, links: Vec<StoredLink>) -> Option<Self> {
        let events: Vec<_> =
            events.into_iter().map(|(number, time, value)| Arc::new(Event { value, time, number })).collect();
        let mut trails: Vec<Trail<T>> = Vec::new();
        for (event, step, previous) in links {
            let before = previous.map_or(Some(None), |previous| trails.get(previous).map(Some))?;
            trails.push(Trail::extend(before, step, events.get(event)?));
        }
        Some(Self { events, trails })
    }

    pub(crate) fn run<S>(
        &self,
        partials: Vec<StoredPartial<S>>,
        queue: Vec<StoredQueued>,
        moment: u64,
    ) -> Option<PartialMatches<T, S>> {
        let partial = |StoredPartial { link, latest, summary, ways, vetoes, fresh }| {
            let latest = latest.into_iter().map(|(step, count, event)| {
                Some(Latest { step, count, event: self.events.get(event)?.clone() })
            });
            Some(Partial {
                trail: self.trails.get(link)?.clone(),
                latest: latest.collect::<Option<_>>()?,
                summary,
                ways,
                vetoes: vetoes.into(),
                fresh,
            })
        };
        let queued = |(link, time, moment): StoredQueued| {
            Some(Queued { trail: self.trails.get(link)?.clone(), time, moment })
        };
        Some(PartialMatches {
            partials: partials.into_iter().map(partial).collect::<Option<_>>()?,
            queue: queue.into_iter().map(queued).collect::<Option<_>>()?,
            moment,
        })
    }
}

pub(crate) fn map_events<T>(events: Vec<StoredEvent<T>>, convert: impl Fn(T) -> T) -> Vec<StoredEvent<T>> {
    events.into_iter().map(|(number, time, value)| (number, time, convert(value))).collect()
}

impl<T: Serialize, S: Serialize> Serialize for PartialMatches<T, S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        let mut writer = Writer::new();
        let (partials, queue) = writer.run(self);
        Stored { events: writer.events, links: writer.links, partials, queue, moment: self.moment }
            .serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>, S: Deserialize<'de>> Deserialize<'de> for PartialMatches<T, S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { events, links, partials, queue, moment } = Stored::deserialize(deserializer)?;
        let run = Reader::new(events, links).and_then(|reader| reader.run(partials, queue, moment));
        run.ok_or_else(|| de::Error::custom(DANGLING))
    }
}

impl<T, S> Stored<T, S> {
    pub(crate) fn map_events(self, convert: impl Fn(T) -> T) -> Self {
        Self { events: map_events(self.events, convert), ..self }
    }
}
