//! What a computation had declared when its state was stored, so that a later one can tell whether it would misread it.

use std::collections::BTreeMap;

use flow_core::engine::codec::CodecError;
use flow_core::engine::shape::Shape;
use flow_core::engine::{BroadcastDeclaration, Declarations, Driver, Replica, stable_hash};
use flow_core::{Computation, TimeDomain, Upgrade};

const WORKER_STATE: &str = "worker";

/// A state or a timer stream.
#[derive(Clone, PartialEq, prost::Message)]
pub struct StoredState {
    #[prost(string, tag = "1")]
    pub name: String,
    /// What marks its values in the files; zero for a worker's state.
    #[prost(fixed32, tag = "2")]
    pub id: u32,
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(uint32, tag = "4")]
    pub version: u32,
    /// A `Shape`, as JSON.
    #[prost(string, tag = "5")]
    pub shape: String,
}

impl StoredState {
    pub fn all_of(declared: &Declarations) -> Vec<Self> {
        let mut all = Vec::new();
        for state in &declared.states {
            all.push(Self::new(&state.name, state.id, state.kind, state.version, &state.shape));
        }
        for timers in &declared.timers {
            let by_event_time = timers.stream.domain() == TimeDomain::EventTime;
            let kind = if by_event_time { "event-time timers" } else { "wall-clock timers" };
            all.push(Self::new(&timers.name, timers.id(), kind, 1, &Shape::Any));
        }
        for state in &declared.worker_states {
            all.push(Self::new(&state.name, 0, WORKER_STATE, 1, &state.shape));
        }
        all
    }

    fn new(name: &str, id: u32, kind: impl ToString, version: u32, shape: &Shape) -> Self {
        let shape = serde_json::to_string(shape).unwrap_or_default();
        Self { name: name.to_owned(), id, kind: kind.to_string(), version, shape }
    }

    pub fn shape(&self) -> Shape {
        serde_json::from_str(&self.shape).unwrap_or_default()
    }

    pub fn is_timers(&self) -> bool {
        self.kind.ends_with("timers")
    }

    pub fn is_of_worker(&self) -> bool {
        self.kind == WORKER_STATE
    }

    pub fn is_keyed(&self) -> bool {
        !self.is_of_worker() && !self.is_timers()
    }

    pub fn describe(&self) -> String {
        match self.shape() {
            Shape::Any if self.is_timers() => self.kind.clone(),
            shape => format!("{} state of {shape}, version {}", self.kind, self.version),
        }
    }

    /// Whether one of `upgrades` converts its values, so that their old type does not matter.
    pub fn is_rewritten_by(&self, upgrades: &[Upgrade]) -> bool {
        upgrades.iter().flat_map(Upgrade::rewritten_states).any(|id| id == self.id)
    }

    /// The same state among those of a later computation.
    pub fn among<'a>(&self, later: &'a [Self]) -> Option<&'a Self> {
        later.iter().find(|new| (new.id, &new.name) == (self.id, &self.name))
    }

    /// None if `new` may read what this has stored. Otherwise, what a message should add to the two descriptions.
    ///
    /// Other changes of type are left to the restore, which decodes every value. With `any_change_counts` the user has
    /// chosen to drop it, and that must not depend on which values a worker happens to have.
    pub fn conflict_with(&self, new: &Self, any_change_counts: bool) -> Option<String> {
        let old_shape = self.shape();
        let new_shape = new.shape();
        if let Some(field) = old_shape.field_lost_in(&new_shape) {
            return Some(format!(", which would lose the field `{field}`"));
        }
        // Rows carry their own schema and so always decode, whatever has become of their columns.
        let column_changed = match (&old_shape, &new_shape) {
            (Shape::Struct(old_columns), Shape::Struct(columns)) if self.kind == "external" => {
                old_columns.iter().any(|column| !columns.contains(column))
            }
            _ => false,
        };
        let kind_changed = (&self.kind, self.version) != (&new.kind, new.version);
        (kind_changed || column_changed || (any_change_counts && old_shape != new_shape)).then(String::new)
    }
}

/// The one copy of a broadcast state that is stored.
#[derive(Clone, PartialEq, prost::Message)]
pub struct StoredBroadcast {
    #[prost(message, required, tag = "1")]
    pub state: StoredState,
    #[prost(bytes = "vec", tag = "2")]
    pub entries: Vec<u8>,
}

impl StoredBroadcast {
    pub fn all_of<C: Computation>(driver: &mut Driver<C>) -> Result<Vec<Self>, CodecError> {
        let stored = |(declared, replica): (_, &mut Box<dyn Replica>)| {
            Ok(Self { state: Self::outline(declared), entries: replica.encode()? })
        };
        driver.broadcasts().map(stored).collect()
    }

    fn outline(declared: &BroadcastDeclaration) -> StoredState {
        StoredState::new(&declared.name, 0, "broadcast", 1, &declared.shape)
    }

    /// None if the computation that has `declared` can read it. Otherwise, what that has in its place, and what a message
    /// should add.
    pub fn conflict_with(&self, declared: &Declarations) -> Option<(String, String)> {
        let Some(new) = declared.broadcasts.iter().find(|new| new.name == self.state.name) else {
            return Some(("missing".to_owned(), String::new()));
        };
        let unreadable =
            || (new.new_replica)().restore(&self.entries).err().map(|error| format!(", and {error}"));
        let outline = Self::outline(new);
        self.state
            .conflict_with(&outline, false)
            .or_else(unreadable)
            .map(|detail| (outline.describe(), detail))
    }

    pub fn restore_into<C: Computation>(&self, driver: &mut Driver<C>) -> Result<(), CodecError> {
        let mut own = driver.broadcasts().filter(|(declared, _)| declared.name == self.state.name);
        own.try_for_each(|(_, replica)| replica.restore(&self.entries))
    }
}

/// The settings that the state depends on, without their secrets.
pub fn stored_settings(declared: &Declarations) -> BTreeMap<String, String> {
    let stored = |(name, value): (&String, &String)| match declared.shown_settings.get(name) {
        Some(shown) => (name.clone(), format!("{shown}{}", mark_of_secret(value))),
        None => (name.clone(), value.clone()),
    };
    declared.settings.iter().map(stored).collect()
}

/// An upgrade for each setting that `declared` has another value for. If one has none, or not `may_upgrade`, it gives that
/// setting's name, and both values as a message shows them.
pub fn upgrades_from(
    stored: &BTreeMap<String, String>,
    declared: &Declarations,
    may_upgrade: bool,
) -> Result<Vec<Upgrade>, [String; 3]> {
    let differs = |name: &&String| match (stored.get(*name), declared.settings.get(*name)) {
        (Some(stored), Some(now)) => stored != now && !stored.ends_with(&mark_of_secret(now)),
        _ => true,
    };
    let upgrade = |name: &String| {
        let judge = declared.upgrades.get(name).filter(|_| may_upgrade);
        judge.and_then(|judge| judge(stored.get(name)?)).ok_or_else(|| {
            let shown =
                |value: Option<&String>| value.map_or("not set".to_owned(), |value| format!("`{value}`"));
            [name.clone(), shown(stored.get(name)), shown(stored_settings(declared).get(name))]
        })
    };
    let only_new = declared.settings.keys().filter(|name| !stored.contains_key(*name));
    stored.keys().chain(only_new).filter(differs).map(upgrade).collect()
}

/// Ends a setting that is stored without its secrets, so that a change of those is still noticed.
fn mark_of_secret(value: &str) -> String {
    format!(" #{:08x}", stable_hash(value) as u32)
}
