//! YAML, JSON and YSON spell one tree.

use flow_core::Fallible;
use flow_spec::{Document, Registry, Syntax};
use flow_testkit::assert_mentions;
use serde_json::{Value, json};

/// The readings are those of the C++ parser in ytsaurus-yson 0.4.10.
#[test]
fn yson_reads_as_ytsaurus_reads_it() -> Fallible {
    for line in include_str!("../data/yson.jsonl").lines() {
        let case: Value = serde_json::from_str(line)?;
        let read = Document::parse(case["text"].as_str().ok_or("no text")?, Syntax::Yson);
        assert_eq!(read.ok().map(|document| document.to_json()).as_ref(), case.get("json"), "{line}");
    }
    Ok(())
}

#[test]
fn the_three_spellings_give_one_tree() -> Fallible {
    let expected = json!({ "a": [1, 2.5, "x \u{1f600}", true, null], "b": { "c": 1, "d": 3 } });
    let texts = [
        (
            Syntax::Yaml,
            "\u{feff}a: [1, 2.5, x \u{1f600}, true, ~]\r\nb:\r\n  <<: &base { c: 1, d: 2 }\r\n  d: 3\r\n",
        ),
        (Syntax::Json, "{\t\"a\": [1, 2.5, \"x \\ud83d\\ude00\", true, null], \"b\": {\"c\": 1, \"d\": 3}}"),
        (Syntax::Yson, "{a=[1u;2.5;\"x \\U0001f600\";%true;#];b={c=1;d=3};}"),
    ];
    for (syntax, text) in texts {
        assert_eq!(Document::from_reader(text.as_bytes(), syntax)?.to_json(), expected);
    }
    Ok(())
}

#[test]
fn each_spelling_gives_the_line_and_column_of_a_fault() -> Fallible {
    for (syntax, text) in [
        (Syntax::Yaml, "{ name: é,\n  sorces: {} }"),
        (Syntax::Json, "{\"name\": \"é\",\n  \"sorces\": {}}"),
        (Syntax::Yson, "{name=\"é\";\n  sorces={}}"),
    ] {
        assert_mentions(
            Document::parse(text, syntax)?.outline(&Registry::new()).unwrap_err(),
            &["line 2, column 3", "`sources`"],
        );
    }
    Ok(())
}

#[test]
fn variables_come_from_the_caller_or_have_defaults() -> Fallible {
    let name = |text: &str| {
        Document::parse(&format!("name: \"{text}\""), Syntax::Yaml)?
            .variable("SET", "x")
            .variable("EMPTY", "")
            .name()
    };
    assert_eq!(name("${SET}-${FLOW_NOT_SET:-y}-${EMPTY:-z}-$${SET}-$5")?, "x-y-z-${SET}-$5");
    assert_mentions(name("${FLOW_NOT_SET}").unwrap_err(), &["FLOW_NOT_SET", ":-default"]);
    Ok(())
}

#[test]
fn documents_past_a_limit_are_refused_unless_they_raise_it() {
    let refusal = |text: &str, syntax| Document::parse(text, syntax).err().map(|error| error.to_string());
    let laughs: String =
        (1..40).map(|level| format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1)).collect();
    assert_mentions(
        refusal(&format!("l0: &l0 ha\n{laughs}"), Syntax::Yaml).unwrap(),
        &["4.0 MiB", "limits.document_size"],
    );
    for (syntax, depth) in [Syntax::Yaml, Syntax::Json, Syntax::Yson]
        .into_iter()
        .flat_map(|syntax| [(syntax, 129), (syntax, 100_000)])
    {
        assert_mentions(
            refusal(&("[".repeat(depth) + &"]".repeat(depth)), syntax).unwrap(),
            &["128", "limits.nesting"],
        );
    }
    assert_eq!(
        refusal(
            &format!("{{ limits: {{ nesting: 200 }}, deep: {}{} }}", "[".repeat(150), "]".repeat(150)),
            Syntax::Yaml
        ),
        None
    );
    assert_eq!(
        refusal(
            &format!("{{ limits: {{ document_size: 8MiB }}, long: {} }}", "x".repeat(5 << 20)),
            Syntax::Yaml
        ),
        None
    );
}
