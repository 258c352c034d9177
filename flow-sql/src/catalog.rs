//! What the statements so far have defined.

use std::collections::BTreeMap;
use std::sync::Arc;

use flow_core::Fallible;
use flow_expr::Functions;
use flow_expr::engine::Binder;

use crate::config::Config;
use crate::error::{invalid, unknown};
use crate::syntax::{Name, Query, Setting};
use crate::table::Table;

pub(crate) struct View {
    pub(crate) name: Name,
    pub(crate) columns: Vec<Name>,
    pub(crate) query: Arc<Query>,
}

#[derive(Clone)]
pub(crate) enum Object {
    Table(Arc<Table>),
    View(Arc<View>),
}

#[derive(Clone)]
pub(crate) struct Catalog {
    /// By name, and by whether they are temporary. A temporary one hides the other.
    pub(crate) objects: BTreeMap<(String, bool), Object>,
    registered: Functions,
    /// The names that `CREATE FUNCTION` has given.
    created: BTreeMap<String, flow_expr::Function>,
    pub(crate) settings: BTreeMap<String, Setting>,
    pub(crate) config: Config,
    /// It rises whenever a view may come to mean something else.
    pub(crate) version: usize,
}

impl Catalog {
    pub(crate) fn new(registered: &Functions) -> Self {
        Self {
            objects: BTreeMap::new(),
            registered: registered.clone(),
            created: BTreeMap::new(),
            settings: BTreeMap::new(),
            config: Config::default(),
            version: 0,
        }
    }

    pub(crate) fn binder(&self) -> Binder {
        Binder::new(
            self.config.settings(),
            self.created.values().cloned().fold(self.registered.clone(), Functions::with),
        )
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Object> {
        [true, false].into_iter().find_map(|is_temporary| self.objects.get(&(name.to_owned(), is_temporary)))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.objects.keys().map(|(name, _)| name.as_str())
    }

    pub(crate) fn table(&self, name: &Name) -> Fallible<&Arc<Table>> {
        match self.get(&name.value) {
            Some(Object::Table(table)) => Ok(table),
            Some(Object::View(_)) => {
                Err(invalid(name.at, format_args!("`{}`", name.value), "is a view, where a table is needed"))
            }
            None => Err(unknown(name.at, "table", &name.value, self.names())),
        }
    }

    /// Whether `name` is free to be created.
    pub(crate) fn is_free(&self, name: &Name, is_temporary: bool, if_not_exists: bool) -> Fallible<bool> {
        match self.objects.contains_key(&(name.value.clone(), is_temporary)) {
            true if !if_not_exists => Err(invalid(
                name.at,
                format_args!("`{}`", name.value),
                "exists already; drop it first, or choose another name",
            )),
            exists => Ok(!exists),
        }
    }

    pub(crate) fn create(&mut self, name: &Name, is_temporary: bool, object: Object) {
        self.version += usize::from(self.get(&name.value).is_some());
        self.objects.insert((name.value.clone(), is_temporary), object);
    }

    pub(crate) fn drop(
        &mut self,
        name: &Name,
        is_view: bool,
        is_temporary: bool,
        if_exists: bool,
    ) -> Fallible {
        let key = (name.value.clone(), is_temporary);
        if self.objects.get(&key).is_some_and(|object| matches!(object, Object::View(_)) == is_view) {
            self.objects.remove(&key);
            self.version += 1;
        } else if !if_exists {
            let what = [["table", "view"], ["temporary table", "temporary view"]][usize::from(is_temporary)]
                [usize::from(is_view)];
            return Err(unknown(
                name.at,
                what,
                &name.value,
                self.names().filter(|other| *other != name.value),
            ));
        }
        Ok(())
    }

    /// The function is the registered one that has this name, or that of the class without its package.
    pub(crate) fn create_function(&mut self, name: &Name, class: &str) -> Fallible {
        let candidates = [name.value.as_str(), class.rsplit(['.', '$']).next().unwrap_or(class)];
        let function = candidates.iter().find_map(|candidate| self.registered.get(&candidate.to_lowercase())).ok_or_else(|| {
            let rule = format!(
                "is not registered, and Flow runs no Java or Python. Write it in Rust, and run the script with a binary whose `main` is \
                 flow_cli::main(Registry::new().sql_function(Function::scalar(\"{}(x string) -> string\", ...)?))",
                name.value
            );
            invalid(name.at, format_args!("the function `{}`", name.value), rule)
        })?;
        self.created.insert(name.value.to_lowercase(), function.clone().named(&name.value));
        Ok(())
    }

    pub(crate) fn drop_function(&mut self, name: &Name) {
        self.version += usize::from(self.created.remove(&name.value.to_lowercase()).is_some());
    }

    pub(crate) fn set(&mut self, setting: &Setting) -> Fallible {
        let before = self.config.clone();
        self.config.set(setting)?;
        self.settings.insert(setting.key.clone(), setting.clone());
        self.version += usize::from(self.config != before);
        Ok(())
    }

    pub(crate) fn reset(&mut self, key: Option<&str>) -> Fallible {
        self.settings.retain(|own, _| key.is_some_and(|key| key != own));
        (self.config, self.version) = (Config::default(), self.version + 1);
        self.settings.values().try_for_each(|setting| self.config.set(setting))
    }
}
