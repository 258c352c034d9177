//! The identities that exist now: one by its UID, or all in pages. Neither commits nor sends anything.
//!
//! A manager deprovisions whoever it does not find, so "not there" is said only where the topic shows it.

use std::collections::BTreeMap;

use flow_core::Fallible;

use crate::error::{Fault, TopicLoss};
use crate::extent::Gap;
use crate::index::{Index, Kind, Version, View};
use crate::object::Place;
use crate::settings::Settings;
use crate::validation::Parsed;
use crate::{ConnectorObject, Filter, Result};

/// A part of a listing, which goes by the order of UIDs as bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Page {
    after: Option<String>,
    size: Option<usize>,
}

impl Page {
    /// All identities at once.
    pub fn all() -> Self {
        Self::default()
    }

    /// The first so many, and at least one.
    pub fn of_size(size: usize) -> Self {
        Self { after: None, size: Some(size.max(1)) }
    }

    /// The same, of those that come after `uid`. That identity need not exist.
    pub fn after(self, uid: impl Into<String>) -> Self {
        Self { after: Some(uid.into()), ..self }
    }

    /// What [`Self::after`] was given. With that, any process can go on with the listing.
    pub fn cookie(&self) -> Option<&str> {
        self.after.as_deref()
    }
}

pub(crate) fn lookup(settings: &Settings, index: &Index, uid: &str) -> Result<Option<ConnectorObject>> {
    let known = Identities { settings, view: index.current(settings)? };
    if let Ok(Some(object)) = known.object_of(uid, known.view.snapshot.versions_of(uid)?) {
        return Ok(Some(object));
    }
    // Finding somebody needs less certainty than finding nobody.
    let all = Identities::complete(settings, index)?;
    let versions = all.view.snapshot.versions_of(uid)?;
    if versions.iter().all(|version| version.kind == Kind::Invalid) {
        all.check_is_whole()?;
    }
    all.object_of(uid, versions)
}

/// Returns the page that comes next, unless this was the last.
pub(crate) fn list(
    settings: &Settings,
    index: &Index,
    filter: Option<&Filter>,
    page: &Page,
    handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
) -> Result<Option<Page>> {
    if let Some(uids) = filter.and_then(Filter::named_uids) {
        let look_up = |uid: &String| Ok((uid.clone(), lookup(settings, index, uid)?));
        return fill(page, filter, handler, |from| uids.range(from..).next().map(look_up).transpose());
    }
    let all = Identities::complete(settings, index)?;
    all.check_is_whole()?;
    fill(page, filter, handler, |from| {
        let Some((uid, versions)) = all.view.snapshot.at_or_after(&from)? else { return Ok(None) };
        all.object_of(&uid, versions).map(|object| Some((uid, object)))
    })
}

/// `at_or_after` gives the next UID, and its object unless there is none.
fn fill(
    page: &Page,
    filter: Option<&Filter>,
    mut handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
    at_or_after: impl Fn(String) -> Result<Option<(String, Option<ConnectorObject>)>>,
) -> Result<Option<Page>> {
    let mut next_page = page.clone();
    let mut left = page.size.unwrap_or(usize::MAX);
    let mut last_seen = page.after.clone();
    // No text comes between a UID and the same with a zero byte after it.
    while let Some((uid, object)) = at_or_after(last_seen.map_or(String::new(), |uid| uid + "\0"))? {
        if let Some(object) = object.filter(|object| filter.is_none_or(|filter| filter.accepts(object))) {
            let failed = |source| Fault::Handler { place: format!("the UID {uid:.80?}"), source };
            if left == 0 || !handler(object).map_err(failed)? {
                return Ok(Some(next_page));
            }
            next_page.after = Some(uid.clone());
            left -= 1;
        }
        last_seen = Some(uid);
    }
    Ok(None)
}

struct Identities<'a> {
    settings: &'a Settings,
    view: View,
}

impl<'a> Identities<'a> {
    /// With all that was written before this call.
    fn complete(settings: &'a Settings, index: &Index) -> Result<Self> {
        let inquirer = settings.inquirer()?;
        if !inquirer.wait_for_open_transactions(&settings.partitions.list(&inquirer)?)? {
            return Err(Fault::OpenTransaction { topic: settings.topic().to_owned() }.into());
        }
        Ok(Self { settings, view: index.current(settings)? })
    }

    fn object_of(&self, uid: &str, mut versions: Vec<Version>) -> Result<Option<ConnectorObject>> {
        let invalid = versions.extract_if(.., |version| version.kind == Kind::Invalid).last();
        let last_change = match (latest(versions.iter()), invalid) {
            (Some(version), _) => version,
            (None, Some(invalid)) if self.view.is_compacted => {
                let place = self.place_of(&invalid).to_string();
                return self.refuse(TopicLoss::OnlyInvalid { uid: uid.to_owned(), place }).map(|()| None);
            }
            (None, _) => return Ok(None),
        };
        let last_event = latest(versions.iter().filter(|version| version.kind == Kind::Event));
        let Some((event, value)) = last_event.and_then(|event| Some((event, event.value.as_ref()?))) else {
            return Ok(None);
        };
        match &self.view.doubt_about_keys {
            _ if last_change.kind == Kind::Event => {}
            None => return Ok(None),
            // This identity's records have another key, so the tombstone is somebody else's.
            Some(_) if event.has_other_key => {}
            Some(doubt) => {
                let place = self.place_of(last_change).to_string();
                return Err(
                    Fault::DoubtfulTombstone { uid: uid.to_owned(), place, doubt: doubt.clone() }.into()
                );
            }
        }
        let identity = Parsed::of(value).and_then(|parsed| self.settings.validator.identify(parsed.record));
        let identity = identity.map_err(|damage| Fault::Index { source: damage.into() })?;
        Ok(Some(self.settings.object(identity, self.place_of(event))))
    }

    fn place_of(&self, version: &Version) -> Place<'a> {
        Place { topic: self.settings.topic(), partition: version.partition, offset: version.offset }
    }

    /// Fails if the topic may have lost all the records of an identity.
    fn check_is_whole(&self) -> Result<()> {
        match (self.view.gap, &self.view.foreign_key) {
            (Some(Gap { partition, first, .. }), _) => self.refuse(TopicLoss::Retention {
                topic: self.settings.topic().to_owned(),
                partition,
                first,
            }),
            (None, Some(place)) if self.view.is_compacted => {
                self.refuse(TopicLoss::SharedKeys { place: place.clone() })
            }
            _ => Ok(()),
        }
    }

    fn refuse(&self, loss: TopicLoss) -> Result<()> {
        if self.settings.configuration.allow_partial_topic {
            Ok(())
        } else {
            Err(Fault::PartialTopic { loss }.into())
        }
    }
}

/// Offsets order the records of one partition. Between partitions, Kafka has nothing but timestamps.
fn latest<'a>(versions: impl Iterator<Item = &'a Version>) -> Option<&'a Version> {
    let mut versions: Vec<_> = versions.collect();
    versions.sort_by_key(|version| version.offset);
    let by_partition: BTreeMap<_, _> =
        versions.into_iter().map(|version| (version.partition, version)).collect();
    by_partition.into_values().max_by_key(|version| version.timestamp)
}
