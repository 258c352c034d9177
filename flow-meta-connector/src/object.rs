//! What a handler gets.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value as Json;
use smallvec::SmallVec;

use crate::Identity;
use crate::rejection::Rejection;
use crate::schema::{ERROR_CODE, ERRORS, Layout, OFFSET, PARTITION, RESERVED, TOPIC, VALID};

/// The kind of an object, such as an account or a group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct ObjectClass(Arc<str>);

impl ObjectClass {
    /// `__ACCOUNT__`.
    pub fn account() -> Self {
        Self::new("__ACCOUNT__")
    }

    /// The class of this name.
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0
    }
}

impl From<String> for ObjectClass {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl From<ObjectClass> for String {
    fn from(class: ObjectClass) -> Self {
        class.name().to_owned()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub(crate) topic: &'a str,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.topic, self.partition, self.offset)
    }
}

type Attribute = (Cow<'static, str>, SmallVec<[Json; 1]>);

/// A record as an identity manager sees it. Nested fields have dotted names, an array gives several values, and null
/// gives none. It serializes as `{"objectClass", "uid", "name", "attributes": {NAME: [VALUES]}}`.
#[derive(Debug, Clone, PartialEq)]
pub struct ConnectorObject {
    class: ObjectClass,
    uid: String,
    name: String,
    /// Sorted by name.
    attributes: Vec<Attribute>,
}

impl ConnectorObject {
    pub(crate) fn valid(
        class: &ObjectClass,
        Identity { uid, name, fields }: Identity,
        layout: &Layout,
        place: Place<'_>,
    ) -> Self {
        let mut attributes = Vec::with_capacity(2 * fields.len() + RESERVED.len());
        fields.into_iter().for_each(|(name, value)| flatten(name, value, layout, &mut attributes));
        attributes.retain(|(name, _)| {
            !name.starts_with("meta.") || RESERVED.iter().all(|(reserved, _)| name != reserved)
        });
        Self { class: class.clone(), uid, name, attributes }.completed(true, place)
    }

    /// It has none of the payload, so that it cannot overwrite a real identity.
    pub(crate) fn invalid(class: &ObjectClass, rejection: &Rejection, place: Place<'_>) -> Self {
        let errors = rejection.violations().iter().map(|violation| violation.to_string().into()).collect();
        let (uid, attributes) = (
            format!("invalid:{place}"),
            vec![single(ERROR_CODE, rejection.code().as_str()), (ERRORS.into(), errors)],
        );
        Self { class: class.clone(), name: uid.clone(), uid, attributes }.completed(false, place)
    }

    /// It is not valid, so that nothing takes it for a version with no attributes.
    pub(crate) fn deleted(class: &ObjectClass, uid: String, place: Place<'_>) -> Self {
        Self { class: class.clone(), name: uid.clone(), uid, attributes: Vec::new() }.completed(false, place)
    }

    fn completed(mut self, is_valid: bool, place: Place<'_>) -> Self {
        self.attributes.extend([
            single(OFFSET, place.offset),
            single(PARTITION, place.partition),
            single(TOPIC, place.topic),
            single(VALID, is_valid),
        ]);
        self.attributes.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.attributes.dedup_by(|(name, values), (earlier, all)| {
            let is_same = name == earlier;
            if is_same {
                all.append(values);
            }
            is_same
        });
        self
    }

    /// Its class.
    pub fn object_class(&self) -> &ObjectClass {
        &self.class
    }

    /// Its `__UID__`.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Its `__NAME__`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its record passed every check. If not, `meta.errorCode` and `meta.errors` say why.
    pub fn is_valid(&self) -> bool {
        self.attribute(VALID) == Some(&[Json::Bool(true)])
    }

    /// The values of one attribute: strings, numbers and booleans.
    pub fn attribute(&self, name: &str) -> Option<&[Json]> {
        self.attributes
            .binary_search_by(|(other, _)| (**other).cmp(name))
            .ok()
            .map(|found| &self.attributes[found].1[..])
    }

    /// All attributes, by name.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &[Json])> {
        self.attributes.iter().map(|(name, values)| (&**name, &values[..]))
    }
}

fn single(name: &'static str, value: impl Into<Json>) -> Attribute {
    (name.into(), [value.into()].into())
}

/// The parser has bounded the depth.
fn flatten(name: String, value: Json, layout: &Layout, out: &mut Vec<Attribute>) {
    // An array or a null says all that there is below its name. A manager takes an attribute that is left out as unchanged.
    if value.is_null() || value.is_array() {
        out.extend(layout.declared_below(&name).map(|inner| (inner.to_owned().into(), SmallVec::new())));
    }
    match value {
        Json::Object(fields) => fields
            .into_iter()
            .for_each(|(inner, value)| flatten([&name, ".", &inner].concat(), value, layout, out)),
        value => flatten_element(name, value, layout, out),
    }
}

/// For all but an object that is outside any array.
fn flatten_element(name: String, value: Json, layout: &Layout, out: &mut Vec<Attribute>) {
    match value {
        Json::Null if layout.is_only_a_parent(&name) => {}
        Json::Null => out.push((name.into(), SmallVec::new())),
        Json::Array(items)
            if items.iter().any(|item| item.is_object() || item.is_array() || item.is_null()) =>
        {
            let is_declared = layout.is_declared(&name);
            for mut item in items {
                // The attributes of its fields cannot tell which values belong together.
                if item.is_object() && is_declared {
                    item.sort_all_objects();
                    out.push((name.clone().into(), [item.to_string().into()].into()));
                }
                flatten_element(name.clone(), item, layout, out);
            }
        }
        Json::Array(scalars) => out.push((name.into(), scalars.into())),
        Json::Object(fields) => fields
            .into_iter()
            .for_each(|(inner, value)| flatten_element([&name, ".", &inner].concat(), value, layout, out)),
        scalar => out.push((name.into(), [scalar].into())),
    }
}

impl Serialize for ConnectorObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Attributes<'a>(&'a ConnectorObject);

        impl Serialize for Attributes<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.attributes())
            }
        }

        let mut object = serializer.serialize_struct("ConnectorObject", 4)?;
        object.serialize_field("objectClass", self.class.name())?;
        object.serialize_field("uid", &self.uid)?;
        object.serialize_field("name", &self.name)?;
        object.serialize_field("attributes", &Attributes(self))?;
        object.end()
    }
}

/// The attributes of a class of objects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectClassInfo {
    /// The class.
    pub object_class: ObjectClass,
    /// Those that the schema names, `__UID__`, `__NAME__`, and the connector's own.
    pub attributes: std::collections::BTreeMap<String, crate::schema::AttributeInfo>,
}
