//! Examples, each with a document in `pipelines/` and tests in `tests/`.

pub mod fraud;
pub mod wait_click;
pub mod word_count;

use flow_spec::Registry;

/// The examples' functions. The binary and the tests share this.
pub fn registry() -> Registry {
    Registry::new()
        .function("wait_click", wait_click::WaitClick::new)
        .function("word_count", word_count::WordCount::new)
        .stream::<wait_click::JoinedAction>("joined_action")
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/getting-started.md")]
struct GettingStarted;

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct Testing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Rust;

#[cfg(doctest)]
#[doc = include_str!("../../docs/rules.md")]
struct Rules;
