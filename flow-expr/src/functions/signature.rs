//! Matches arguments to a signature such as `lpad(s string, length integer, pad? string) -> string`.
//!
//! A name may have others after `|`. A parameter with `?` may be left out, and one with `...` comes any number of times.
//! Beside the names of types, a parameter may be:
//!
//! - `integer`, `number`, `list`, `map` or `any`, or `moment` for a date, a time, a datetime or a timestamp;
//! - `double`, to which any number is converted;
//! - `T`, `list<T>` or `map<K,V>`, where all uses of one letter are brought to one type.

use flow_core::{Fallible, Type};

use crate::arithmetic::is_number;
use crate::calendar::has_date;
use crate::error::SqlError;
use crate::typed::{Typed, Typing};

#[derive(Clone, Copy)]
pub(crate) struct Signature(pub(crate) &'static str);

/// The types that the letters stand for.
struct Letters([Type; 3]);

const LETTERS: [&str; 3] = ["T", "K", "V"];

impl Signature {
    pub(crate) fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.split('(').next().unwrap_or_default().split('|')
    }

    fn parts(self) -> (&'static str, &'static str) {
        self.0.split_once('(').and_then(|(_, rest)| rest.split_once(") -> ")).unwrap_or_default()
    }

    /// The class of each of so many arguments, if it takes that many.
    fn classes(self, count: usize) -> Option<Vec<&'static str>> {
        let parameters: Vec<_> =
            self.parts().0.split(", ").filter_map(|parameter| parameter.split_once(' ')).collect();
        let required = parameters.iter().filter(|(name, _)| !name.ends_with(['?', '.'])).count();
        let repeated = parameters.last().filter(|(name, _)| name.ends_with("...")).map(|(_, class)| *class);
        let classes = parameters.iter().map(|(_, class)| *class).chain(repeated.into_iter().cycle());
        Some(classes.take(count).collect::<Vec<_>>())
            .filter(|classes| count >= required && classes.len() == count)
    }

    /// Of the first of `overloads` that takes `arguments`: its item, the arguments converted, and the type of its result.
    pub(crate) fn choose<'a, T>(
        typing: &Typing,
        name: &str,
        overloads: &[(Self, &'a T)],
        arguments: Vec<Typed>,
    ) -> Fallible<(&'a T, Vec<Typed>, Type)> {
        let shown = name.trim_start_matches('$');
        let mut faults = Vec::new();
        for (signature, item) in overloads {
            let Some(classes) = signature.classes(arguments.len()) else { continue };
            match converted(typing, shown, &classes, arguments.clone()) {
                Ok((arguments, letters)) => {
                    let result = letters
                        .type_named(signature.parts().1, typing)
                        .unwrap_or_else(|| arguments.first().map_or(Type::String, Typed::column_type));
                    return Ok((item, arguments, result));
                }
                Err(fault) => faults.push(fault),
            }
        }
        let each: Vec<_> =
            overloads.iter().map(|(signature, _)| format!("({})", signature.parts().0)).collect();
        let given: Vec<_> = arguments
            .iter()
            .map(|argument| argument.kind.as_ref().map_or("null".to_owned(), Type::to_string))
            .collect();
        let wanted = format!("{}, not ({:.200})", each.join(" or "), given.join(", "));
        Err(faults
            .pop()
            .filter(|_| faults.is_empty())
            .unwrap_or_else(|| SqlError::Arguments { function: shown.to_owned(), wanted }.into()))
    }
}

fn is_of(class: &str, kind: &Type) -> bool {
    match class {
        "any" | "T" | "K" | "V" => true,
        "integer" => kind.integer_range().is_some(),
        "number" | "double" => is_number(kind),
        "moment" => has_date(kind) || *kind == Type::Time,
        "timestamp" => crate::calendar::is_instant(kind),
        "datetime" => matches!(kind, Type::DateTime(_) | Type::Date),
        "list" | "list<T>" | "list<K>" | "list<V>" => matches!(kind, Type::List(_)),
        "map" | "map<K,V>" => matches!(kind, Type::Map(..)),
        _ => class.split('|').any(|name| name.parse().as_ref() == Ok(kind)),
    }
}

fn converted(
    typing: &Typing,
    name: &str,
    classes: &[&'static str],
    mut arguments: Vec<Typed>,
) -> Fallible<(Vec<Typed>, Letters)> {
    for (argument, class) in arguments.iter_mut().zip(classes) {
        if *class == "moment" && argument.kind == Some(Type::String) && argument.as_literal().is_some() {
            let kind = if typing.settings.is_flink() { Type::DateTime(3) } else { Type::Timestamp };
            *argument = Some(typing.cast(argument.clone(), &kind)?)
                .filter(|time| time.as_literal().is_some())
                .unwrap_or(argument.clone());
        }
        *argument = argument.clone().require(
            |kind| is_of(class, kind),
            described(class),
            format_args!("`{name}`"),
        )?;
    }
    let mut letters = Letters([const { Type::String }; 3]);
    for (letter, found) in LETTERS.iter().zip(&mut letters.0) {
        let uses = arguments.iter().zip(classes).filter_map(|(argument, class)| match &argument.kind {
            _ if class == letter => Some(argument.clone()),
            Some(Type::List(item)) if class.contains(letter) => Some(Typed::slot(0, 0, (**item).clone())),
            Some(Type::Map(key, _)) if class.contains(letter) && *letter == "K" => {
                Some(Typed::slot(0, 0, (**key).clone()))
            }
            Some(Type::Map(_, value)) if class.contains(letter) => Some(Typed::slot(0, 0, (**value).clone())),
            _ => None,
        });
        *found = typing.unified(uses.collect())?.1.unwrap_or(Type::String);
    }
    let convert = |(argument, class): (Typed, &&str)| match letters.type_named(class, typing) {
        Some(kind)
            if argument.kind.is_some() && (*class == "double" || class.contains(char::is_uppercase)) =>
        {
            typing.cast(argument, &kind)
        }
        _ => Ok(argument),
    };
    Ok((arguments.into_iter().zip(classes).map(convert).collect::<Fallible<_>>()?, letters))
}

fn described(class: &'static str) -> &'static str {
    match class {
        "string" => "a string",
        "integer" => "an integer",
        "number" | "double" => "a number",
        "boolean" => "a boolean",
        "timestamp" => "a timestamp",
        "moment" => "a date, a time or a timestamp",
        "string|json" => "json or a string",
        "string|bytes" => "a string or bytes",
        _ if class.starts_with("list") => "a list",
        _ if class.starts_with("map") => "a map",
        _ => class,
    }
}

impl Letters {
    /// None for a class of several types, which as a result stands for the type of the first argument.
    fn type_named(&self, name: &str, typing: &Typing) -> Option<Type> {
        let is_flink = typing.settings.is_flink();
        match name {
            _ if let Some(place) = LETTERS.iter().position(|letter| *letter == name) => {
                Some(self.0[place].clone())
            }
            _ if let Some(item) = name.strip_prefix("list<") => {
                Some(Type::List(Box::new(self.type_named(item.strip_suffix('>')?, typing)?)))
            }
            "map<K,V>" => Some(Type::Map(Box::new(self.0[1].clone()), Box::new(self.0[2].clone()))),
            "int" => Some(typing.settings.int()),
            "json" if is_flink => Some(Type::String),
            _ => name.parse().ok(),
        }
    }
}

/// One function or aggregate, as the manual lists it.
pub struct Entry {
    pub signature: &'static str,
    pub help: &'static str,
    pub example: &'static str,
    /// The example's value as text, or `null`.
    pub result: &'static str,
}
