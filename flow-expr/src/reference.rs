//! The rows of the tables of functions and aggregates, from which the manual's reference and its tests are made.

use crate::functions::Entry;

const PREFACE: &str = "# Functions

These are the functions of [expressions](expressions.md). Their names may be in any case, and `a|b` are two names for one.

- A function is null if any argument is, unless its line says what it does with nulls.
- A parameter with `?` may be left out, and one with `...` may come any number of times.
- `number` and `integer` are any such type, and `moment` is a date, a time, a datetime or a timestamp. A `double` takes any
  number. All uses of `T`, `K` or `V` in a call have one type.
- Positions in text and in lists start at 1, and count code points.
- No result may be larger than [`limits.row_size`](documents.md#limits). A function finds that out before it takes the memory.
";

/// What the manual says of a whole family.
fn remark(title: &str) -> &'static str {
    match title {
        "Regular expressions" => {
            "They have Java's syntax. A search takes time in proportion to the text. A pattern with look-around, a back-reference or a
possessive loop has to backtrack, so it is given 200,000 steps and 64 KiB of text, and makes a bad row beyond those.

"
        }
        "Time" => "In a document, the parts of a timestamp are those of UTC. For those of another place, take `at_zone` of it first.\n\n",
        "Aggregates" => {
            "They belong in windows and patterns, skip nulls, and take `DISTINCT` and `FILTER (WHERE ...)`. Over no rows a count is 0, and the others
are null. In the examples, `n` is 1, 2, 2 and null in four rows, and `s` is 'a', 'b', 'c' and 'd'.

"
        }
        _ => "",
    }
}

/// The manual's page of functions.
pub fn reference_page() -> String {
    let code = |text: &str| format!("`{}`", text.replace('|', "\\|"));
    let row = |entry: &Entry| {
        let result = if entry.result.is_empty() { "Empty text".to_owned() } else { code(entry.result) };
        format!(
            "| {} | {} | {} | {result} |\n",
            code(entry.signature),
            entry.help.replace('|', "\\|"),
            code(entry.example)
        )
    };
    let family = |(title, entries): (&str, Vec<&Entry>)| {
        let rows: String = entries.into_iter().map(row).collect();
        format!(
            "\n## {title}\n\n{}| Function | Notes | Example | Gives |\n|---|---|---|---|\n{rows}",
            remark(title)
        )
    };
    PREFACE.to_owned() + &reference().into_iter().map(family).collect::<String>()
}

/// Each family with its title. Aggregates come last.
pub fn reference() -> Vec<(&'static str, Vec<&'static Entry>)> {
    let functions = crate::functions::FAMILIES
        .iter()
        .map(|(title, table)| (*title, table.iter().map(|row| &row.entry).collect()));
    let aggregates = ("Aggregates", crate::aggregate::TABLE.iter().map(|row| &row.entry).collect());
    let mut all: Vec<(_, Vec<&Entry>)> = functions.chain([aggregates]).collect();
    // A name with `$` is what a special form stands for.
    all.iter_mut().for_each(|(_, entries)| entries.retain(|entry| !entry.signature.starts_with('$')));
    all
}
