//! Bytes as text, hashes, and the parts of a URL.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use flow_core::Value;
use regex::Regex;
use sha2::Digest;

use super::Body::*;
use crate::call::Arguments;
use crate::error::{Outcome, bad_argument};

functions! {
    "md5(s string|bytes) -> string": "In hexadecimal, as are all hashes", "left(md5('a'), 8)" => "0cc175b9", Strict(hash::<md5::Md5>);
    "sha1(s string|bytes) -> string": "", "left(sha1('a'), 8)" => "86f7e437", Strict(hash::<sha1::Sha1>);
    "sha224(s string|bytes) -> string": "", "left(sha224('a'), 8)" => "abd37534", Strict(hash::<sha2::Sha224>);
    "sha256(s string|bytes) -> string": "", "left(sha256('a'), 8)" => "ca978112", Strict(hash::<sha2::Sha256>);
    "sha384(s string|bytes) -> string": "", "left(sha384('a'), 8)" => "54a59b9f", Strict(hash::<sha2::Sha384>);
    "sha512(s string|bytes) -> string": "", "left(sha512('a'), 8)" => "1f40fc92", Strict(hash::<sha2::Sha512>);
    "sha2(s string|bytes, bits integer) -> string": "One of those four", "sha2('a', 256) = sha256('a')" => "true", Strict(sha2);
    "to_base64(s string|bytes) -> string": "", "to_base64('hi')" => "aGk=",
        Strict(|of| of.room_for(of.bytes(0).len() / 3 * 4).map(|()| BASE64_STANDARD.encode(of.bytes(0)).into()));
    "from_base64(s string) -> string": "The text that it encodes", "from_base64('aGk')" => "hi", Strict(from_base64);
    "hex(n integer) -> string": "", "hex(255)" => "FF", Strict(|of| Ok(format!("{:X}", bits(of)).into()));
    "hex(s string|bytes) -> string": "", "hex('ab')" => "6162",
        Strict(|of| of.room_for(of.bytes(0).len() * 2).map(|()| hex::encode_upper(of.bytes(0)).into()));
    "unhex(digits string) -> bytes": "Null unless it is hexadecimal", "decode(unhex('6162'), 'UTF-8')" => "ab", Strict(unhex);
    "bin(n integer) -> string": "In binary", "bin(5)" => "101", Strict(|of| Ok(format!("{:b}", bits(of)).into()));
    "encode(s string, charset string) -> bytes": "In `UTF-8`, `US-ASCII`, `ISO-8859-1`, `UTF-16`, `UTF-16BE` or `UTF-16LE`",
        "hex(encode('é', 'ISO-8859-1'))" => "E9", Strict(encode);
    "decode(bytes bytes, charset string) -> string": "The reverse. What is not valid becomes U+FFFD", "decode(X'00E9', 'UTF-16BE')" => "é", Strict(decode);
    "parse_url(url string, part string, key? string) -> string":
        "Its `PROTOCOL`, `AUTHORITY`, `USERINFO`, `HOST`, `PATH`, `FILE`, `QUERY` or `REF`, or one key of its query, as it is written",
        "parse_url('https://example.com/a?lang=de', 'QUERY', 'lang')" => "de", Strict(parse_url);
    "url_encode(s string) -> string": "As in a form", "url_encode('a b&c')" => "a+b%26c",
        Strict(|of| of.concat(form_urlencoded::byte_serialize(of.bytes(0))));
    "url_decode(s string) -> string": "The reverse, or null after a bad `%`", "url_decode('a+b%26c')" => "a b&c", Strict(url_decode);
}

fn hash<D: Digest>(of: &Arguments<'_>) -> Outcome {
    Ok(hex::encode(D::digest(of.bytes(0))).into())
}

fn sha2(of: &Arguments<'_>) -> Outcome {
    match of.int(1) {
        224 => hash::<sha2::Sha224>(of),
        256 => hash::<sha2::Sha256>(of),
        384 => hash::<sha2::Sha384>(of),
        512 => hash::<sha2::Sha512>(of),
        _ => Err(bad_argument("`sha2` takes 224, 256, 384 or 512 bits")),
    }
}

/// A negative number is its two's complement.
fn bits(of: &Arguments<'_>) -> u64 {
    if let Value::UInt64(number) = of.value(0) { *number } else { of.int(0) as u64 }
}

fn from_base64(of: &Arguments<'_>) -> Outcome {
    let config = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let bytes = GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(of.text(0));
    match String::from_utf8(bytes.map_err(|_| bad_argument("the text in `from_base64` is not base64"))?) {
        Ok(text) => Ok(text.into()),
        Err(other) if of.settings.is_flink() => {
            Ok(String::from_utf8_lossy(other.as_bytes()).into_owned().into())
        }
        Err(_) => Err(bad_argument("what `from_base64` has decoded is not UTF-8")),
    }
}

/// Of an odd count of digits, Flink takes the first for a zero byte.
fn unhex(of: &Arguments<'_>) -> Outcome {
    let digits = match of.text(0) {
        even if even.len().is_multiple_of(2) => even.to_owned(),
        odd if of.settings.is_flink() => format!("00{}", odd.get(1..).unwrap_or("?")),
        odd => format!("0{odd}"),
    };
    Ok(hex::decode(digits).map_or(Value::Null, |bytes| Value::Bytes(bytes.into())))
}

const UNKNOWN_CHARSET: &str = "the charset is not UTF-8, US-ASCII, ISO-8859-1, UTF-16, UTF-16BE or UTF-16LE";

fn encode(of: &Arguments<'_>) -> Outcome {
    let text = of.text(0);
    let below = |end: u32| {
        text.chars().map(|letter| if u32::from(letter) < end { letter as u8 } else { b'?' }).collect()
    };
    let wide = |mark: &str, order: fn(u16) -> [u8; 2]| {
        of.room_for(2 * text.encode_utf16().count())
            .map(|()| mark.encode_utf16().chain(text.encode_utf16()).flat_map(order).collect())
    };
    Ok(Value::Bytes(match of.text(1).to_uppercase().as_str() {
        "UTF-8" | "UTF8" => text.as_bytes().into(),
        "US-ASCII" => below(0x80),
        "ISO-8859-1" => below(0x100),
        "UTF-16" => wide(if text.is_empty() { "" } else { "\u{feff}" }, u16::to_be_bytes)?,
        "UTF-16BE" => wide("", u16::to_be_bytes)?,
        "UTF-16LE" => wide("", u16::to_le_bytes)?,
        _ => return Err(bad_argument(UNKNOWN_CHARSET)),
    }))
}

fn decode(of: &Arguments<'_>) -> Outcome {
    let bytes = of.bytes(0);
    let wide = |bytes: &[u8], order: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(order)))
    };
    let text = match (of.text(1).to_uppercase().as_str(), bytes) {
        ("UTF-8" | "UTF8", _) => String::from_utf8_lossy(bytes).into_owned(),
        ("US-ASCII", _) => bytes
            .iter()
            .map(|&byte| if byte.is_ascii() { byte.into() } else { char::REPLACEMENT_CHARACTER })
            .collect(),
        ("ISO-8859-1", _) => bytes.iter().copied().map(char::from).collect(),
        ("UTF-16", [0xff, 0xfe, rest @ ..]) | ("UTF-16LE", rest) => wide(rest, u16::from_le_bytes),
        ("UTF-16", [0xfe, 0xff, rest @ ..]) | ("UTF-16" | "UTF-16BE", rest) => wide(rest, u16::from_be_bytes),
        _ => return Err(bad_argument(UNKNOWN_CHARSET)),
    };
    Ok(text.into())
}

/// A URL is only taken apart. A parser would also mend it, and Java's does not.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let authority = r"(?<AUTHORITY>(?:(?<USERINFO>[^/?#@]*)@)?(?<HOST>\[[^\]/]*\]|[^/?#:]*)(?::[0-9]*)?)";
    let file = r"(?<FILE>(?<PATH>(?:/[^?#]*)?)(?:\?(?<QUERY>[^#]*))?)";
    Regex::new(&format!("(?s)^(?<PROTOCOL>[A-Za-z][A-Za-z0-9+.-]*)://{authority}{file}(?:#(?<REF>.*))?$"))
        .unwrap_or_else(|_| unreachable!("the pattern is valid"))
});

fn parse_url(of: &Arguments<'_>) -> Outcome {
    let is_known_to_java =
        |protocol: &str| ["http", "https", "ftp", "file"].contains(&protocol.to_lowercase().as_str());
    let url = URL
        .captures(of.text(0).trim())
        .filter(|url| !of.settings.is_flink() || is_known_to_java(&url["PROTOCOL"]));
    let part = url.and_then(|url| url.name(of.text(1))).map(|part| part.as_str());
    Ok(match of.text(1) {
        "QUERY" if of.has(2) => part
            .and_then(|query| {
                query.split('&').find_map(|pair| pair.strip_prefix(of.text(2))?.strip_prefix('='))
            })
            .into(),
        _ if of.has(2) => Value::Null,
        "PROTOCOL" => part.map(str::to_lowercase).into(),
        _ => part.into(),
    })
}

fn url_decode(of: &Arguments<'_>) -> Outcome {
    let is_escape = |after: &str| {
        after.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit))
    };
    let decoded = || {
        percent_encoding::percent_decode_str(&of.text(0).replace('+', " ")).decode_utf8_lossy().into_owned()
    };
    Ok(of.text(0).split('%').skip(1).all(is_escape).then(decoded).into())
}
