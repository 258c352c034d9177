//! Each fault in a document is reported at its place, with the way out.

use flow_core::{ErrorKind, Result};
use flow_spec::{Document, Outline, Registry, Syntax};
use flow_testkit::assert_mentions;

const SOURCES: &str = "\
sources:
  pay: { file: {}, schema: { card: string, cents: int64, at: timestamp }, time: { column: at } }
  raw: { file: {}, schema: { card: string } }
computations:
  c:
";

/// Checks a document whose computation `c` has these lines, from line 6 and column 5 on.
fn outline(lines: &str) -> Result<Outline> {
    let indented: String = lines.lines().map(|line| format!("    {line}\n")).collect();
    Document::parse(&(SOURCES.to_owned() + &indented), Syntax::Yaml)?
        .variable("SECRET", "hunter2")
        .outline(&Registry::new())
}

#[test]
fn a_fault_in_a_computation_has_its_place_and_a_hint() {
    let faults: [(&str, &[&str]); 24] = [
        ("from: pay\nwehre: x", &["line 7, column 5", "`where`"]),
        ("from: pya", &["line 6, column 11", "`pay`"]),
        ("from: pay.erors", &["`pay.errors`"]),
        ("from: c", &["circle"]),
        ("from: [pay, raw]", &["column 17", "the schema of `pay`"]),
        ("from: pay\nfrom: raw", &["line 7", "twice"]),
        ("from: pay\nselect: [card, cent]", &["line 7, column 20", "`cents`"]),
        ("from: pay\nselect: [card, cents AS card]", &["two columns named `card`"]),
        ("from: pay\nwhere: cents", &["a condition needs a boolean"]),
        ("from: pay\nwhere: cents >", &["line 7, column 12", "not valid SQL"]),
        ("from: pay\nwhere: card = 1", &["string and int64"]),
        ("from: pay\nselect: lenght(card)", &["`length`"]),
        ("from: pay\nselect: sum(cents)", &["aggregate", "window"]),
        ("from: pay\nhaving: 1 = 1", &["needs a `window`"]),
        ("from: pay\nwindow: { tumbling: 10 }", &["line 7, column 25", "30s"]),
        ("from: pay\nwindow: { tumbling: 0s }", &["line 7", "more than zero"]),
        ("from: pay\nwindow: { tumbling: \"${SECRET}\" }", &["${SECRET}"]),
        ("from: pay\nwindow: { sliding: 1s }", &["`every` is missing"]),
        ("from: pay\nwindow: { session: 1s }\nselect: cents", &["`key`", "aggregate"]),
        ("from: raw\nwindow: { session: 1s }", &["event time", "`raw`"]),
        (
            "from: { l: pay, r: pay }\njoin: { left: l, right: r, on: l.cents < r.cents, as_of: true }",
            &["an equality"],
        ),
        (
            "from: { l: pay, r: pay }\njoin: { left: l, right: r, on: l.card = r.card, as_of: true, kind: lfet }",
            &["`left`"],
        ),
        (
            "from: pay\npattern:\n  steps:\n    - { name: a }\n    - { name: b, greedy: true }",
            &["line 10", "`b`", "`times`"],
        ),
        (
            "from: pay\npattern: { steps: [{ name: first, where: cents > frist.cents }] }",
            &["line 7, column 46", "`first`"],
        ),
    ];
    for (lines, mentions) in faults {
        let error = outline(lines).expect_err(lines);
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(!error.to_string().contains("hunter2"));
        assert_mentions(error, mentions);
    }
}

#[test]
fn a_star_stands_for_what_each_operator_has() -> Result<()> {
    let names = |lines| {
        Ok::<_, flow_core::Error>(
            outline(lines)?
                .schema_of("c")
                .iter()
                .flat_map(|schema| schema.columns())
                .map(|column| column.name())
                .collect::<Vec<_>>()
                .join(" "),
        )
    };
    assert_eq!(names("from: pay\nkey: card\nwindow: { tumbling: 1s }")?, "card window_start window_end");
    assert_eq!(names("from: pay\nkey: card\npattern: { steps: [{ name: a }] }")?, "card a_cents a_at");
    assert_eq!(
        names("from: { l: pay, r: pay }\njoin: { left: l, right: r, on: l.card = r.card, as_of: true }")?,
        "l_card l_cents l_at r_card r_cents r_at"
    );
    assert_eq!(names("from: pay\nselect: [coalesce(cents, 0) AS end, cents + 1]")?, "end cents + 1");
    Ok(())
}

#[test]
fn an_expression_of_any_shape_is_compiled_or_refused_without_a_crash() -> Result<()> {
    let condition = |sql: String| outline(&format!("from: pay\nwhere: \"{sql}\""));
    condition(format!("{}cents{} > 0", "(".repeat(120), ")".repeat(120)))?;
    condition(vec!["cents = 1"; 5000].join(" OR "))?;
    for sql in [
        format!("{}cents{} > 0", "(".repeat(3000), ")".repeat(3000)),
        "NOT ".repeat(3000) + "TRUE",
        vec!["cents"; 5000].join(" + ") + " > 0",
    ] {
        assert_mentions(condition(sql).unwrap_err(), &["128", "limits.nesting"]);
    }
    assert_mentions(condition(vec!["cents"; 100_000].join(" + ")).unwrap_err(), &["20,000"]);
    assert_mentions(condition("CAST(".repeat(60) + "cents +").unwrap_err(), &["not valid SQL"]);
    assert_mentions(condition("CASE WHEN NOT ".repeat(40) + ")").unwrap_err(), &["not valid SQL"]);
    Ok(())
}
