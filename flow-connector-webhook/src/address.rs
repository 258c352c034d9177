//! An address with placeholders. What fills one can change nothing around it.

use flow_core::Result;
use flow_net::reqwest::Url;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::error::WebhookError;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const LONGEST: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct Address {
    /// One more than there are placeholders, which stand between them.
    texts: Vec<String>,
    placeholders: Vec<String>,
    pub(crate) host: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let mut parts = url.trim().split('{');
        let start = parts.next().unwrap_or_default();
        let mut address =
            Self { texts: vec![start.to_owned()], placeholders: Vec::new(), host: String::new() };
        let has_whole_host = start
            .split_once("://")
            .is_some_and(|(_, rest)| rest.trim_start_matches(['/', '\\']).contains(['/', '?']));
        for part in parts {
            let (name, text) =
                part.split_once('}').filter(|_| has_whole_host).ok_or(WebhookError::Placeholder)?;
            address.placeholders.push(name.to_owned());
            address.texts.push(text.to_owned());
        }
        address.host = flow_net::parse_url(start)?.origin().ascii_serialization();
        Ok(address)
    }

    pub(crate) fn placeholders(&self) -> &[String] {
        &self.placeholders
    }

    /// None if a value would take a segment out of the path, as `..` and nothing at all do, or the whole is too long.
    pub(crate) fn fill(&self, values: &[String]) -> Option<Url> {
        let spell = |values: &mut dyn Iterator<Item = &str>| {
            let filled = values
                .zip(&self.texts[1..])
                .map(|(value, text)| format!("{}{text}", utf8_percent_encode(value, ESCAPED)));
            Some(self.texts[0].clone() + &filled.collect::<String>())
                .filter(|text| text.len() <= LONGEST)?
                .parse::<Url>()
                .ok()
        };
        let url = spell(&mut values.iter().map(String::as_str))?;
        let segments = |url: &Url| url.path().split('/').filter(|segment| !segment.is_empty()).count();
        (values.is_empty() || segments(&url) == segments(&spell(&mut std::iter::repeat("x"))?)).then_some(url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_in_its_place() -> Result<()> {
        let address = Address::parse("http://host/cards/{card}/alerts?why={why}")?;
        let fill = |card: &str, why: &str| address.fill(&[card.to_owned(), why.to_owned()]).map(String::from);
        assert_eq!(
            fill("a/../@b", "x&y=#\r\n").as_deref(),
            Some("http://host/cards/a%2F..%2F%40b/alerts?why=x%26y%3D%23%0D%0A")
        );
        assert_eq!([fill("..", ""), fill(".", ""), fill("", "")], [None, None, None]);
        for url in [
            "http://{host}/",
            "http://host{rest}",
            "http://host:{port}/",
            "http:///{host}",
            "{all}",
            "http://host/{open",
        ] {
            assert!(Address::parse(url).is_err(), "{url}");
        }
        Ok(())
    }
}
