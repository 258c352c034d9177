//! The date of a record must be near the present.

use flow_core::{Span, Timestamp};
use flow_format::engine::{check_time_format, formatted_time};
use serde_json::Value as Json;

use super::{Field, Rules};
use crate::rejection::Violation;
use crate::{ConnectorError, Result};

pub(super) struct DateRule {
    field: Field,
    format: Option<String>,
    max_age: Option<u32>,
    max_future: u32,
}

impl DateRule {
    pub(super) fn new(rules: &Rules) -> Result<Option<Self>> {
        let Some(field) = &rules.date_field else {
            let is_meant =
                rules.date_format.is_some() || rules.date_max_age_sec.or(rules.date_max_future_sec).is_some();
            return if is_meant {
                Err(ConnectorError::setting(
                    "dateField",
                    "must be set for the other keys about dates to apply",
                ))
            } else {
                Ok(None)
            };
        };
        let format = rules
            .date_format
            .clone()
            .filter(|format| !format.replace(' ', "").eq_ignore_ascii_case("rfc3339"));
        format.as_deref().map_or(Ok(()), check_time_format).map_err(|advice| {
            ConnectorError::setting("dateFormat", format_args!("cannot be used; {advice}"))
        })?;
        Ok(Some(Self {
            field: Field::new("dateField", field)?,
            format,
            max_age: rules.date_max_age_sec,
            max_future: rules.date_max_future_sec.unwrap_or(300),
        }))
    }

    pub(super) fn violation(&self, record: &Json, now: Timestamp) -> Option<Violation> {
        let seconds = |count: u32| Span::seconds(count.into());
        let message =
            match self.field.of(record).filter(|value| !value.is_null()).map(|value| self.parse(value)) {
                None => "the date is missing".to_owned(),
                Some(None) => {
                    format!("the date does not fit {}", self.format.as_deref().unwrap_or("RFC 3339"))
                }
                Some(Some(date)) if date > now + seconds(self.max_future) => {
                    format!("the date is more than {} seconds ahead", self.max_future)
                }
                Some(Some(date)) => format!(
                    "the date is more than {} seconds old",
                    self.max_age.filter(|&age| date < now - seconds(age))?
                ),
            };
        Some(Violation::new(self.field.pointer(), message))
    }

    fn parse(&self, value: &Json) -> Option<Timestamp> {
        match (&self.format, value) {
            (None, _) => Some(Timestamp::from_millis(
                value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_millisecond(),
            )),
            (Some(format), Json::String(text)) => formatted_time(text, format),
            (Some(format), number) => formatted_time(&number.as_i64()?.to_string(), format),
        }
    }
}
