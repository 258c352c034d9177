//! What a failed assertion prints.

use flow_testkit::TestOutput;

#[test]
#[should_panic(expected = "expected 3 and got 3 (- missing, + unexpected):\n  1\n- 2\n  3\n+ 4")]
fn a_difference_is_shown_line_by_line() {
    TestOutput::from(vec![4, 1, 3]).assert_unordered([1, 2, 3]);
}

#[test]
#[should_panic(expected = "+ 1")]
fn a_repeated_value_is_a_difference() {
    TestOutput::from(vec![1, 1]).assert_unordered([1]);
}
