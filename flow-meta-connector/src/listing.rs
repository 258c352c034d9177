//! The identities that exist now: one by its UID, or all in pages. Neither commits nor sends anything.
//!
//! A manager deprovisions whoever it does not find, so "not there" is said only where the topic shows it.

use std::collections::BTreeMap;

use flow_core::Fallible;

use crate::error::Fault;
use crate::extent::Gap;
use crate::index::{Index, Version, View};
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

pub(crate) struct Identities<'a> {
    settings: &'a Settings,
    view: View,
}

impl<'a> Identities<'a> {
    pub(crate) fn now(settings: &'a Settings, index: &Index) -> Result<Self> {
        Ok(Self { settings, view: index.current(settings)? })
    }

    pub(crate) fn lookup(&self, uid: &str) -> Result<Option<ConnectorObject>> {
        let versions = self.view.snapshot.at_or_after(uid)?.filter(|(found, _)| found == uid);
        match versions.and_then(|(_, versions)| self.latest(versions)) {
            Some(version) => self.object_of(version),
            None => self.check_is_whole().map(|()| None),
        }
    }

    /// Returns the page that comes next, unless this was the last.
    pub(crate) fn list(
        &self,
        filter: Option<&Filter>,
        page: &Page,
        mut handler: impl FnMut(ConnectorObject) -> Fallible<bool>,
    ) -> Result<Option<Page>> {
        let named = filter.and_then(Filter::named_uids);
        if named.is_none() {
            self.check_is_whole()?;
        }
        let mut next_page = page.clone();
        let mut left = page.size.unwrap_or(usize::MAX);
        let mut last_seen = page.after.clone();
        loop {
            // No text comes between a UID and the same with a zero byte after it.
            let from = last_seen.map_or(String::new(), |uid| uid + "\0");
            let found = match &named {
                Some(uids) => uids
                    .range(from..)
                    .next()
                    .map(|uid| self.lookup(uid).map(|object| (uid.clone(), object)))
                    .transpose()?,
                None => self.at_or_after(&from)?,
            };
            let Some((uid, object)) = found else { return Ok(None) };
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
    }

    /// The next UID that the topic has had, and its object unless it is deleted.
    fn at_or_after(&self, uid: &str) -> Result<Option<(String, Option<ConnectorObject>)>> {
        let Some((uid, versions)) = self.view.snapshot.at_or_after(uid)? else { return Ok(None) };
        let object = self.latest(versions).map_or(Ok(None), |version| self.object_of(version))?;
        Ok(Some((uid, object)))
    }

    /// Offsets order the records of one partition. Between partitions, Kafka has nothing but timestamps.
    fn latest(&self, mut versions: Vec<Version>) -> Option<Version> {
        versions.retain(|version| !version.is_tombstone || self.view.foreign_key.is_none());
        versions.sort_by_key(|version| version.offset);
        let by_partition: BTreeMap<_, _> =
            versions.into_iter().map(|version| (version.partition, version)).collect();
        by_partition.into_values().max_by_key(|version| version.timestamp)
    }

    fn object_of(&self, version: Version) -> Result<Option<ConnectorObject>> {
        let Some(value) = version.value else { return Ok(None) };
        let identity = Parsed::of(&value).and_then(|parsed| self.settings.validator.identify(parsed.record));
        let identity = identity.map_err(|damage| Fault::Index { source: damage.into() })?;
        let place =
            Place { topic: self.settings.topic(), partition: version.partition, offset: version.offset };
        Ok(Some(self.settings.object(identity, place)))
    }

    fn check_is_whole(&self) -> Result<()> {
        match self.view.gap.filter(|_| !self.settings.configuration.allow_partial_topic) {
            Some(Gap { partition, first, .. }) => {
                Err(Fault::PartialTopic { topic: self.settings.topic().to_owned(), partition, first }.into())
            }
            None => Ok(()),
        }
    }
}
