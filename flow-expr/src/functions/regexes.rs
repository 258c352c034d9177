//! Regular expressions, in Java's syntax, each with a bound on its time.
//!
//! Most run on an automaton, in time that is linear in the text. One with look-around or a back-reference has to backtrack,
//! and gets a limit on its steps and on the length of its text.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use flow_core::Value;
use thread_local::ThreadLocal;

use super::Body::*;
use super::text::count;
use crate::call::{Arguments, Prepared};
use crate::error::{Outcome, bad_argument, bad_pattern};
use crate::settings::Settings;

const COMPILED_BYTES: usize = 4 << 20;
const BACKTRACKS: usize = 200_000;
const LONGEST_FOR_BACKTRACKING: usize = 64 << 10;
/// A search may read all the rest of the text before it settles on a short match. So that many such searches cannot take
/// hours, the rests of one text may add up to this many bytes.
const SEARCHED_BYTES: usize = 1 << 33;

functions! {
    "regexp(s string, pattern string) -> boolean": "Whether it matches anywhere", r"regexp('GET 404', '\s4\d\d')" => "true",
        Pattern(1, compile, |of| with_regex(of, |regex| Ok(regex.group(of.text(0), 0, 0)?.is_some().into())));
    "regexp_extract|regexp_substr(s string, pattern string, group? integer) -> string": "A group of the first match, or else all of that match",
        r"regexp_extract('took 12ms', '(\d+)ms', 1)" => "12", Pattern(1, compile, extract);
    "regexp_extract_all(s string, pattern string, group? integer) -> list<string>": "A group of each match: the first, unless given",
        r"regexp_extract_all('a=1,b=2', '=(\d)')" => r#"["1","2"]"#, Pattern(1, compile, extract_all);
    "regexp_groups(s string, pattern string) -> list<string>": "All groups of the first match, or null if there is none",
        r"regexp_groups('GET /a', '^(\w+) (\S+)')[2]" => "/a", Pattern(1, compile, groups);
    "regexp_replace(s string, pattern string, new string) -> string": "Every match replaced, literally: `$1` is no group",
        r"regexp_replace('a1b22', '\d+', '#')" => "a#b#", Pattern(1, compile, replace);
    "regexp_count(s string, pattern string) -> int": "", r"regexp_count('a1b22', '\d+')" => "2",
        Pattern(1, compile, |of| with_regex(of, |regex| regex.matches(of.text(0), 0).try_fold(0, |sum, one| one.map(|_| sum + 1)).map(count)));
    "regexp_instr(s string, pattern string) -> int": "Where the first match is, or 0", r"regexp_instr('ab1', '\d')" => "3",
        Pattern(1, compile, position);
    "str_to_map(s string, between? string, inside? string) -> map<string, string>":
        "Pairs, split at two patterns: `,` and `=` unless given", "str_to_map('a=1,b=2')['b']" => "2", Strict(to_map);
    "$similar(s string, pattern string, escape? string) -> boolean": "", "" => "", Strict(similar);
}

enum Regex {
    /// With a copy for each worker, since one that is shared takes a lock for each search, and with room for its groups.
    Linear(regex::Regex, Box<ThreadLocal<(regex::Regex, RefCell<regex::CaptureLocations>)>>),
    Backtracking(fancy_regex::Regex),
}

/// The range of a whole match, and that of one of its groups.
type Found = (Range<usize>, Option<Range<usize>>);

fn compile(pattern: &str, _: &Settings) -> Outcome<Prepared> {
    let ours = from_java(pattern);
    let regex = match regex::RegexBuilder::new(&ours).size_limit(COMPILED_BYTES).build() {
        Ok(linear) => Regex::Linear(linear, Box::default()),
        Err(too_large @ regex::Error::CompiledTooBig(_)) => {
            return Err(bad_pattern(pattern, "a regular expression", too_large));
        }
        Err(_) => {
            let built = fancy_regex::RegexBuilder::new(&ours)
                .backtrack_limit(BACKTRACKS)
                .delegate_size_limit(COMPILED_BYTES / 16)
                .build();
            Regex::Backtracking(built.map_err(|error| bad_pattern(pattern, "a regular expression", error))?)
        }
    };
    Ok(Arc::new(regex))
}

/// In Java `\d`, `\s` and `\w` are ASCII, and any sign may be escaped.
fn from_java(pattern: &str) -> String {
    const POSIX: [&str; 13] = [
        "Alpha", "Alnum", "Digit", "Lower", "Upper", "Punct", "Space", "XDigit", "Blank", "Cntrl", "Graph",
        "Print", "ASCII",
    ];
    let mut ours = String::new();
    let mut letters = pattern.chars();
    let mut previous = None;
    while let Some(letter) = letters.next() {
        let escaped = if letter == '\\' { letters.next() } else { None };
        let rest = letters.as_str();
        match escaped {
            Some(class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W')) => {
                let name = ["digit", "space", "word"]["dsw".find(class.to_ascii_lowercase()).unwrap_or(0)];
                ours += &format!("[[:{}{name}:]]", if class.is_uppercase() { "^" } else { "" });
            }
            Some('p')
                if let Some(name) = POSIX.iter().find(|name| rest.starts_with(&format!("{{{name}}}"))) =>
            {
                ours += &format!("[[:{}:]]", name.to_lowercase());
                letters = rest[name.len() + 2..].chars();
            }
            Some('Q') => {
                let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
                ours += &regex::escape(quoted);
                letters = after.chars();
            }
            Some(sign) if !sign.is_ascii_alphanumeric() => ours += &regex::escape(&sign.to_string()),
            Some(other) => ours.extend(['\\', other]),
            // Java reads `a*+` as a loop that gives nothing back. The automaton would take it for a loop of loops, so this
            // leaves the pattern to the other engine.
            None if letter == '+' && matches!(previous, Some('*' | '+' | '?')) && !rest.contains(']') => {
                ours += "+(?=)"
            }
            None => ours.push(letter),
        }
        previous = escaped.is_none().then_some(letter);
    }
    ours
}

impl Regex {
    /// The first match at or after `start`, with a function that gives the range of a group.
    fn search<T>(
        &self,
        text: &str,
        start: usize,
        read: impl FnOnce(&dyn Fn(usize) -> Option<Range<usize>>) -> T,
    ) -> Outcome<Option<T>> {
        match self {
            Self::Linear(shared, copies) => {
                let (regex, groups) = copies.get_or(|| (shared.clone(), shared.capture_locations().into()));
                let groups = &mut *groups.borrow_mut();
                let is_found = regex.captures_read_at(groups, text, start).is_some();
                Ok(is_found.then(|| read(&|group| groups.get(group).map(|(start, end)| start..end))))
            }
            Self::Backtracking(_) if text.len() > LONGEST_FOR_BACKTRACKING => Err(bad_argument(
                "a regular expression with look-around or a back-reference takes texts of 64 KiB at most",
            )),
            Self::Backtracking(regex) => {
                let gave_up = |_| {
                    bad_argument(
                        "the regular expression tries too many ways on this text; write it without look-around and back-references",
                    )
                };
                Ok(regex
                    .captures_from_pos(text, start)
                    .map_err(gave_up)?
                    .map(|found| read(&|group| Some(found.get(group)?.range()))))
            }
        }
    }

    fn group(&self, text: &str, start: usize, group: usize) -> Outcome<Option<Found>> {
        match self {
            Self::Linear(shared, copies) if group == 0 => {
                let (regex, _) = copies.get_or(|| (shared.clone(), shared.capture_locations().into()));
                Ok(regex.find_at(text, start).map(|found| (found.range(), Some(found.range()))))
            }
            _ => self.search(text, start, |range| (range(0).unwrap_or_default(), range(group))),
        }
    }

    fn groups_len(&self) -> usize {
        match self {
            Self::Linear(regex, _) => regex.captures_len(),
            Self::Backtracking(regex) => regex.captures_len(),
        }
    }

    /// As in Java, an empty match may come right after another match.
    fn matches(&self, text: &str, group: usize) -> impl Iterator<Item = Outcome<Found>> {
        let mut start = Some(0);
        let mut budget = if matches!(self, Self::Linear(..)) { SEARCHED_BYTES } else { SEARCHED_BYTES >> 10 };
        std::iter::from_fn(move || {
            let from = start.take()?;
            let Some(left) = budget.checked_sub(text.len() - from) else {
                return Some(Err(bad_argument(
                    "the regular expression matches too often in so long a text; split the text first",
                )));
            };
            budget = left;
            let found = self.group(text, from, group).transpose()?;
            start = found.as_ref().ok().and_then(|(whole, _)| match whole.is_empty() {
                true => text[whole.end..].chars().next().map(|letter| whole.end + letter.len_utf8()),
                false => Some(whole.end),
            });
            Some(found)
        })
    }

    /// What is between the matches, up to `most` parts.
    fn split<'a>(&self, text: &'a str, most: usize) -> Outcome<Vec<&'a str>> {
        let mut parts = Vec::new();
        let mut from = 0;
        for found in self
            .matches(text, 0)
            .filter(|found| found.as_ref().map_or(true, |(whole, _)| whole.end > 0))
            .take(most - 1)
        {
            let whole = found?.0;
            parts.push(&text[std::mem::replace(&mut from, whole.end)..whole.start]);
        }
        parts.push(&text[from..]);
        Ok(parts)
    }
}

fn with_regex(of: &Arguments<'_>, work: impl FnOnce(&Regex) -> Outcome) -> Outcome {
    of.with_prepared(of.text(1), compile, work)
}

fn part(text: &str, range: Option<Range<usize>>) -> Value {
    range.map(|range| &text[range]).into()
}

fn extract(of: &Arguments<'_>) -> Outcome {
    let group = usize::try_from(of.int(2)).unwrap_or(usize::MAX / 4);
    with_regex(of, |regex| {
        Ok(part(of.text(0), regex.group(of.text(0), 0, group)?.and_then(|(_, group)| group)))
    })
}

/// The first error of `items` is the result, and otherwise what `take` makes of them.
fn unless_failing<T>(
    items: impl Iterator<Item = Outcome<T>>,
    take: impl FnOnce(&mut dyn Iterator<Item = T>) -> Outcome,
) -> Outcome {
    let mut failure = None;
    let taken = take(&mut items.map_while(|item| item.map_err(|error| failure = Some(error)).ok()));
    failure.map_or(taken, Err)
}

fn extract_all(of: &Arguments<'_>) -> Outcome {
    with_regex(of, |regex| {
        match usize::try_from(of.int_or(2, 1)).ok().filter(|group| *group < regex.groups_len()) {
            Some(group) => unless_failing(regex.matches(of.text(0), group), |all| {
                of.collect(all.map(|(_, group)| part(of.text(0), group)))
            }),
            None => Ok(Value::Null),
        }
    })
}

fn groups(of: &Arguments<'_>) -> Outcome {
    with_regex(of, |regex| {
        let all = regex.search(of.text(0), 0, |range| {
            of.collect((1..regex.groups_len()).map(|group| part(of.text(0), range(group))))
        })?;
        all.unwrap_or(Ok(Value::Null))
    })
}

fn replace(of: &Arguments<'_>) -> Outcome {
    let text = of.text(0);
    with_regex(of, |regex| {
        unless_failing(regex.matches(text, 0), |all| {
            let mut from = 0;
            let with_end = all.map(|(whole, _)| (whole, of.text(2))).chain([(text.len()..text.len(), "")]);
            of.concat(
                with_end.flat_map(|(whole, new)| {
                    [&text[std::mem::replace(&mut from, whole.end)..whole.start], new]
                }),
            )
        })
    })
}

fn position(of: &Arguments<'_>) -> Outcome {
    let text = of.text(0);
    with_regex(of, |regex| {
        Ok(count(regex.group(text, 0, 0)?.map_or(0, |(whole, _)| text[..whole.start].chars().count() + 1)))
    })
}

fn to_map(of: &Arguments<'_>) -> Outcome {
    let split = |text, pattern: &str, most| match pattern.is_empty() || pattern.contains(regex_syntax_sign) {
        true => of.with_prepared(pattern, compile, |regex: &Regex| regex.split(text, most)),
        false => Ok(str::splitn(text, most, pattern).collect()),
    };
    let entry_size = 2 * size_of::<Value>();
    let mut pairs = split(of.text(0), of.text_or(1, ","), of.settings.row_size / entry_size + 2)?;
    of.room_for(pairs.len() * entry_size)?;
    // Java drops empty parts at the end.
    while pairs.pop_if(|last| last.is_empty()).is_some() {}
    let entry = |pair| {
        split(pair, of.text_or(2, "="), 2).map(|parts| (parts[0].into(), parts.get(1).copied().into()))
    };
    pairs.into_iter().map(entry).collect::<Outcome<Vec<_>>>().map(Value::map)
}

fn regex_syntax_sign(letter: char) -> bool {
    "\\.+*?()|[]{}^$".contains(letter)
}

/// `SIMILAR TO` has the `%` and `_` of `LIKE`, and the choices, loops and classes of a regular expression.
fn similar(of: &Arguments<'_>) -> Outcome {
    let escape = of.text(2).chars().next();
    let mut pattern = "(?s)^(?:".to_owned();
    let mut letters = of.text(1).chars();
    let mut is_in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => pattern += &regex::escape(&String::from_iter(letters.next())),
            '%' if !is_in_class => pattern += ".*",
            '_' if !is_in_class => pattern.push('.'),
            '\\' | '$' => pattern.extend(['\\', letter]),
            _ => {
                is_in_class = letter == '[' || (is_in_class && letter != ']');
                pattern.push(letter);
            }
        }
    }
    let classes = ["ALPHA", "UPPER", "LOWER", "DIGIT", "SPACE", "ALNUM"].map(|name| format!("[:{name}:]"));
    let pattern =
        classes.iter().fold(pattern + ")$", |pattern, class| pattern.replace(class, &class.to_lowercase()));
    of.with_prepared(&pattern, compile, |regex: &Regex| Ok(regex.group(of.text(0), 0, 0)?.is_some().into()))
}
