//! The values that the workers of one step share.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::locking::Locking;

/// One value of each type. Clones have the same values.
#[derive(Debug, Clone, Default)]
pub struct SharedValues(Arc<Mutex<BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>>>);

impl SharedValues {
    pub fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let value =
            self.0.locked().entry(TypeId::of::<T>()).or_insert_with(|| Arc::new(T::default())).clone();
        value.downcast().unwrap_or_else(|_| unreachable!("it is kept under its own type"))
    }
}
