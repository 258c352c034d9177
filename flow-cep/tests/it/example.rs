//! The program that the README shows.

use flow_core::Fallible;
use flow_testkit::{Process, Scratch};

#[test]
fn the_example_finds_only_the_card_that_was_tried_out() -> Fallible {
    let folder = Scratch::new()?;
    folder.write("payments", "1 a 10\n2 b 10\n3 a 20\n4 b 90000\n5 a 90000\n")?;
    let found =
        Process::run(folder.example("card_testing")?.stdin(std::fs::File::open(folder.path("payments"))?))?;
    assert_eq!(found.assert(0, &[]).stdout, "a: [10, 20], then [90000]\n");
    Ok(())
}
