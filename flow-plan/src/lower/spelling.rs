//! Gives equal JSON values one key, whatever the order of their fields or their escapes.
//!
//! The first release keyed JSON by its text. A job that resumes with such keys goes on sending their rows to them.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use flow_core::engine::{KeyScan, KeySpelling};
use flow_core::{Key, Result, Type, Value};
use flow_expr::engine::{canonical, has_json};

/// The most memory for the keys that are stored in other spellings.
const MAX_ALIAS_BYTES: usize = 64 << 20;

pub(super) struct JsonKeys {
    types: Vec<Type>,
    spelling: RwLock<Spelling>,
}

enum Spelling {
    /// Each key in another spelling than its value's leads to itself, and the value's own key leads to one of them unless it
    /// has state too. It is usually empty.
    ByValue(HashMap<Key, Key>),
    /// The stored keys are not all known, so only a row's own text is sure to find its state.
    AsWritten,
}

fn by_value(values: &[Value]) -> Key {
    Key::of_values(values.iter().map(canonical).collect::<Vec<_>>().iter())
}

impl JsonKeys {
    /// None for a key with no JSON in it.
    pub(super) fn of(types: &[Type]) -> Option<Arc<Self>> {
        let spelling = RwLock::new(Spelling::ByValue(HashMap::new()));
        types.iter().any(has_json).then(|| Arc::new(Self { types: types.to_vec(), spelling }))
    }

    pub(super) fn key(&self, values: &[Value]) -> Key {
        match &*self.spelling.read().unwrap_or_else(PoisonError::into_inner) {
            Spelling::AsWritten => Key::of_values(values.iter()),
            Spelling::ByValue(aliases) if aliases.is_empty() => by_value(values),
            Spelling::ByValue(aliases) => {
                let own = by_value(values);
                aliases.get(&Key::of_values(values.iter())).or(aliases.get(&own)).cloned().unwrap_or(own)
            }
        }
    }

    fn spelling_of(&self, scan: KeyScan<'_>) -> Result<Spelling> {
        let (mut aliases, mut bytes) = (HashMap::new(), 0);
        scan(&mut |stored| {
            let own = stored.to_values(&self.types).map(|values| by_value(&values));
            if let Some(own) = own.ok().filter(|own| *own != stored && bytes <= MAX_ALIAS_BYTES) {
                bytes += 4 * (size_of::<Key>() + stored.as_bytes().len());
                aliases.entry(own).or_insert_with(|| stored.clone());
                aliases.insert(stored.clone(), stored);
            }
        })?;
        if !aliases.is_empty() {
            scan(&mut |stored| {
                aliases.get_mut(&stored).into_iter().for_each(|alias| alias.clone_from(&stored))
            })?;
        }
        Ok(if bytes > MAX_ALIAS_BYTES { Spelling::AsWritten } else { Spelling::ByValue(aliases) })
    }
}

impl KeySpelling for JsonKeys {
    fn resume(&self, scan: Option<KeyScan<'_>>) -> Result<()> {
        let spelling = scan.map_or(Ok(Spelling::AsWritten), |scan| self.spelling_of(scan))?;
        *self.spelling.write().unwrap_or_else(PoisonError::into_inner) = spelling;
        Ok(())
    }

    fn is_uniform(&self) -> bool {
        matches!(&*self.spelling.read().unwrap_or_else(PoisonError::into_inner), Spelling::ByValue(aliases) if aliases.is_empty())
    }
}
