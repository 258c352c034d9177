//! YTsaurus Flow specs.

use flow_core::Fallible;
use flow_spec::{Document, Registry, Syntax};
use flow_testkit::assert_mentions;

const SPEC: &str = r#"{
    spec = {
        streams = {
            visit = {schema = <strict=%true>[
                {name=user; type=utf8; required=true};
                {name=pages; type_v3={type_name=optional; item={type_name=list; item=uint32}}};
            ]};
            total = {schema = [{name=ignored; type=int8}]};
        };
        computations = {
            sum = {
                computation_class_name = "unused";
                input_stream_ids = [visit; other];
                output_stream_ids = [total];
                group_by_schema = [{name=hash; expression="farm_hash(user)"; type=uint64; required=%true}; {name=user; type=string}];
            };
        };
    };
}"#;

#[test]
fn a_spec_has_an_outline_in_which_typed_code_wins() -> Fallible {
    let spec = Document::parse(SPEC, Syntax::Yson)?;
    let outline = spec.outline(&Registry::new().stream::<u64>("total"))?;
    let streams: Vec<_> = outline.streams().map(|(name, schema)| format!("{name} {schema:?}")).collect();
    assert_eq!(
        streams,
        [
            "other None",
            "total Some({ value: uint64 (required) })",
            "visit Some({ user: string (required), pages: list<uint64> })"
        ]
    );
    assert_eq!(outline.computation("sum")?.key().to_string(), "{ hash: uint64 (required), user: string }");
    assert_mentions(spec.compile(&Registry::new()).err().ok_or("a spec was compiled")?, &["not run"]);
    Ok(())
}
