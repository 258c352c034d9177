//! Functions of text. They count in code points, from 1.

use std::collections::HashMap;

use either::Either;
use flow_core::Value;

use super::Body::*;
use super::like::like;
use super::printf::printf;
use crate::call::{Arguments, text};
use crate::error::{Outcome, bad_argument};

functions! {
    "upper(s string) -> string": "", "upper('straße')" => "STRASSE", Strict(|of| Ok(of.text(0).to_uppercase().into()));
    "lower(s string) -> string": "", "lower('ÉTÉ')" => "été", Strict(|of| Ok(of.text(0).to_lowercase().into()));
    "initcap(s string) -> string": "Each word with a capital, and the rest in lower case", "initcap('new YORK')" => "New York", Strict(initcap);
    "length|char_length|character_length(s string) -> int": "Its code points", "length('東京')" => "2",
        Strict(|of| Ok(count(of.text(0).chars().count())));
    "length(bytes bytes) -> int": "", "length(X'CAFE')" => "2", Strict(|of| Ok(count(of.bytes(0).len())));
    "reverse(s string) -> string": "", "reverse('abc')" => "cba", Strict(|of| Ok(Value::String(of.text(0).chars().rev().collect())));
    "ascii(s string) -> int": "The code of its first character, or 0", "ascii('A')" => "65", Strict(ascii);
    "chr(code integer) -> string": "The character of that code", "chr(65)" => "A", Strict(chr);
    "trim(s string) -> string": "Without spaces at its ends. Also `trim(BOTH 'x' FROM s)`, with `LEADING` or `TRAILING`",
        "trim(LEADING '0' FROM '007')" => "7", Strict(|of| Ok(of.text(0).trim_matches(' ').into()));
    "btrim(s string, characters? string) -> string": "Without any of the characters, or else spaces, at its ends", "btrim('[a]', '][')" => "a",
        Strict(|of| Ok(of.text(0).trim_matches(among(of)).into()));
    "ltrim(s string, characters? string) -> string": "The same at its start", "ltrim('  a')" => "a",
        Strict(|of| Ok(of.text(0).trim_start_matches(among(of)).into()));
    "rtrim(s string, characters? string) -> string": "The same at its end", "rtrim('12ms', 'ms')" => "12",
        Strict(|of| Ok(of.text(0).trim_end_matches(among(of)).into()));
    "substring|substr(s string, start integer, length? integer) -> string":
        "A start of 0 counts as 1, and a negative one from the end. Also `substring(s FROM 2 FOR 3)`", "substring('hello', -3, 2)" => "ll",
        Strict(substring);
    "left(s string, length integer) -> string": "Its first characters", "left('hello', 2)" => "he",
        Strict(|of| Ok(split(of.text(0), of.count(1)).0.into()));
    "right(s string, length integer) -> string": "Its last characters", "right('hello', 2)" => "lo",
        Strict(|of| Ok(split(of.text(0), of.text(0).chars().count().saturating_sub(of.count(1))).1.into()));
    "overlay(s string, new string, start integer, length? integer) -> string": "With so many characters replaced",
        "overlay('secret' PLACING '***' FROM 2 FOR 4)" => "s***t", Strict(overlay);
    "locate(part string, s string, start? integer) -> int": "Where `part` is, or 0. Also `position(part IN s)`", "locate('l', 'hello', 4)" => "4",
        Strict(|of| Ok(locate(of.text(0), of.text(1), of.int_or(2, 1))));
    "instr(s string, part string) -> int": "The same", "instr('hello', 'x')" => "0", Strict(|of| Ok(locate(of.text(1), of.text(0), 1)));
    "startswith(s string|bytes, start string|bytes) -> boolean": "", "startswith('hello', 'he')" => "true",
        Strict(|of| Ok(of.bytes(0).starts_with(of.bytes(1)).into()));
    "endswith(s string|bytes, end string|bytes) -> boolean": "", "endswith('a.com', '.org')" => "false",
        Strict(|of| Ok(of.bytes(0).ends_with(of.bytes(1)).into()));
    "concat(first string, others... string) -> string": "Null if any is", "concat('a', 'b')" => "ab", Strict(|of| of.concat(of.all().map(text)));
    "concat_ws(separator string, parts... string) -> string": "Those that are not null, with the separator between them",
        "concat_ws('/', 'a', NULL, 'b')" => "a/b", WithNulls(concat_ws);
    "repeat(s string, times integer) -> string": "", "repeat('ab', 2)" => "abab",
        Strict(|of| of.room_for(of.text(0).len().saturating_mul(of.count(1))).map(|()| of.text(0).repeat(of.count(1)).into()));
    "lpad(s string, length integer, pad string) -> string": "Filled up at its start, or cut at its end", "lpad('7', 3, '0')" => "007",
        Strict(|of| pad(of, true));
    "rpad(s string, length integer, pad string) -> string": "Filled up or cut at its end", "rpad('a', 4, '.-')" => "a.-.", Strict(|of| pad(of, false));
    "replace(s string, old string, new string) -> string": "Every `old` replaced, literally", "replace('a-b-c', '-', '')" => "abc", Strict(replace);
    "translate(s string, old string, new string) -> string": "Each character of `old` replaced by the one at its place in `new`, or removed",
        "translate('a,b;c', ',;', '+')" => "a+bc", WithNulls(translate);
    "split(s string, separator string) -> list<string>": "An empty text has no parts", "split('a,,b', ',')" => r#"["a","","b"]"#,
        Strict(|of| of.collect(parts(of.text(0), of.text(1)).map(Value::from)));
    "split_index(s string, separator string, index integer) -> string": "One part, counted from 0", "split_index('a@b', '@', 1)" => "b",
        Strict(|of| Ok(usize::try_from(of.int(2)).ok().and_then(|index| parts(of.text(0), of.text(1)).nth(index)).into()));
    "printf(format string, values... any) -> string": "As Java formats `%s`, `%b`, `%d`, `%x`, `%f` and `%%`, with flags, width and precision",
        "printf('%-3s|%05d|%.2f', 'a', 42, 2.675)" => "a  |00042|2.68", Bound(printf);
    "is_digit(s string) -> boolean": "Whether it is all digits. Never null", "is_digit('42')" => "true",
        WithNulls(|of| Ok(is_all(of.text(0), char::is_numeric)));
    "is_alpha(s string) -> boolean": "Whether it is all letters. Never null", "is_alpha('')" => "false",
        WithNulls(|of| Ok(is_all(of.text(0), char::is_alphabetic)));
    "is_decimal(s string) -> boolean": "Whether it is a number. Never null", "is_decimal('-1e3')" => "true",
        WithNulls(|of| Ok((of.text(0).contains(|c: char| c.is_ascii_digit()) && of.text(0).trim().parse::<f64>().is_ok()).into()));
    "$concatenation(first string, others... string) -> string": "", "" => "", Strict(|of| of.concat(of.all().map(text)));
    "$like(s string, pattern string, escape? string) -> boolean": "", "" => "", Strict(like);
}

pub(super) fn count(count: usize) -> Value {
    Value::Int64(count as i64)
}

/// The first `length` characters, and the rest.
fn split(text: &str, length: usize) -> (&str, &str) {
    text.split_at(text.char_indices().nth(length).map_or(text.len(), |(at, _)| at))
}

fn among<'a>(of: &Arguments<'a>) -> impl Fn(char) -> bool + use<'a> {
    let mut characters: Vec<char> = of.text_or(1, " ").chars().collect();
    characters.sort_unstable();
    move |letter| characters.binary_search(&letter).is_ok()
}

fn is_all(text: &str, condition: fn(char) -> bool) -> Value {
    (!text.is_empty() && text.chars().all(condition)).into()
}

/// For Flink, only ASCII letters and digits make a word.
fn initcap(of: &Arguments<'_>) -> Outcome {
    let mut result = String::new();
    let mut is_in_word = false;
    for letter in of.text(0).chars() {
        let is_of_word = letter.is_alphanumeric() && (letter.is_ascii() || !of.settings.is_flink());
        match std::mem::replace(&mut is_in_word, is_of_word) {
            _ if !is_of_word => result.push(letter),
            true => result.extend(letter.to_lowercase()),
            false => result.extend(letter.to_uppercase()),
        }
    }
    Ok(result.into())
}

/// Flink gives the first byte, with a sign.
fn ascii(of: &Arguments<'_>) -> Outcome {
    let code = match of.settings.is_flink() {
        true => of.bytes(0).first().map(|&byte| i64::from(byte as i8)),
        false => of.text(0).chars().next().map(|letter| u32::from(letter).into()),
    };
    Ok(code.unwrap_or(0).into())
}

/// Flink takes the lowest byte of the code.
fn chr(of: &Arguments<'_>) -> Outcome {
    if of.settings.is_flink() {
        return Ok(Value::String(
            (of.int(0) >= 0).then_some(char::from(of.int(0) as u8)).into_iter().collect(),
        ));
    }
    Ok(u32::try_from(of.int(0)).ok().and_then(char::from_u32).map(String::from).into())
}

fn substring(of: &Arguments<'_>) -> Outcome {
    let whole = of.text(0);
    let skipped = match of.int(1) {
        start @ ..0 => (whole.chars().count() as i64).saturating_add(start),
        start => (start - 1).max(0),
    };
    match usize::try_from(of.int_or(2, i64::MAX)) {
        Ok(length) => Ok(split(split(whole, skipped.try_into().unwrap_or(usize::MAX)).1, length).0.into()),
        Err(_) if of.settings.is_flink() => Ok(Value::Null),
        Err(_) => Err(bad_argument("the length in `substring` is negative")),
    }
}

fn overlay(of: &Arguments<'_>) -> Outcome {
    let (before, rest) = split(of.text(0), of.count(2).saturating_sub(1));
    if of.int(2) < 1 || rest.is_empty() {
        return Ok(of.value(0).clone());
    }
    let length = if of.has(3) { of.count(3) } else { of.text(1).chars().count() };
    // Asked to replace nothing, Flink drops the rest.
    of.concat([
        before,
        of.text(1),
        if length == 0 && of.settings.is_flink() { "" } else { split(rest, length).1 },
    ])
}

fn locate(part: &str, whole: &str, start: i64) -> Value {
    let rest = split(whole, usize::try_from(start).unwrap_or(0).saturating_sub(1)).1;
    count(rest.find(part).map_or(0, |at| whole[..whole.len() - rest.len() + at].chars().count() + 1))
}

fn concat_ws(of: &Arguments<'_>) -> Outcome {
    let parts = of.all().skip(1).filter(|part| !part.is_null()).flat_map(|part| [of.text(0), text(part)]);
    if of.has(0) { of.concat(parts.skip(1)) } else { Ok(Value::Null) }
}

fn pad(of: &Arguments<'_>, is_at_start: bool) -> Outcome {
    if of.int(1) < 0 || of.text(2).is_empty() {
        return Ok(Value::Null);
    }
    let kept = split(of.text(0), of.count(1)).0;
    let missing = of.count(1) - kept.chars().count();
    let pad_length = of.text(2).chars().count();
    of.room_for((missing / pad_length).saturating_mul(of.text(2).len()))?;
    let filling = of.text(2).repeat(missing / pad_length) + split(of.text(2), missing % pad_length).0;
    of.concat(if is_at_start { [&filling, kept] } else { [kept, &filling] })
}

/// Flink finds an empty text between every two characters.
fn replace(of: &Arguments<'_>) -> Outcome {
    if of.text(1).is_empty() && !of.settings.is_flink() {
        return Ok(of.value(0).clone());
    }
    let (whole, new) = (of.text(0), of.text(2));
    let mut result = String::with_capacity(whole.len());
    for (index, kept) in pieces(whole, of.text(1)).enumerate() {
        let before = if index == 0 { "" } else { new };
        of.room_for(result.len() + before.len() + kept.len())?;
        result += before;
        result += kept;
    }
    Ok(result.into())
}

fn translate(of: &Arguments<'_>) -> Outcome {
    let mut replacements = HashMap::new();
    let mut new = of.text(2).split_inclusive(|_| true);
    for old in of.text(1).split_inclusive(|_| true) {
        let new = new.next().unwrap_or("");
        replacements.entry(old).or_insert(new);
    }
    let translated = of
        .text(0)
        .split_inclusive(|_| true)
        .map(|letter| replacements.get(letter).copied().unwrap_or(letter));
    if of.has(0) { of.concat(translated) } else { Ok(Value::Null) }
}

/// With no separator, each character is a part.
fn parts<'a>(whole: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    pieces(whole, separator)
        .filter(move |part| !whole.is_empty() && (!separator.is_empty() || !part.is_empty()))
}

/// Splits as `str::split` does. That takes long to set its search up, which a separator of one byte does not need.
fn pieces<'a>(whole: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let [letter] = *separator.as_bytes() else { return Either::Right(whole.split(separator)) };
    let (mut rest, mut start) = (whole.as_bytes().split(move |byte| *byte == letter), 0);
    Either::Left(std::iter::from_fn(move || {
        let end = start + rest.next()?.len();
        whole.get(std::mem::replace(&mut start, end + 1)..end)
    }))
}
