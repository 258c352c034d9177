//! Decimal arithmetic, against integers of any size.

use flow_core::{Decimal, Fallible, Key, Value};
use flow_testkit::{Random, for_seeds};
use num_bigint::BigInt;

/// Nines and fives are where carries and ties happen.
fn decimal(random: &mut Random) -> Fallible<Decimal> {
    let alphabet = random.pick(&["0123456789", "9", "05", "09"]).as_bytes();
    let digits: String = (0..random.size(1..=38)).map(|_| char::from(random.pick(alphabet))).collect();
    let units = digits.parse::<i128>()? * random.pick(&[1, -1]);
    Ok(Decimal::new(units, random.size(0..=38) as u8).ok_or("38 digits do not fit")?)
}

fn power(exponent: u8) -> BigInt {
    BigInt::from(10).pow(exponent.into())
}

/// The units of `numerator / denominator` at `scale`, if they fit 38 digits.
fn rounded(numerator: BigInt, denominator: BigInt, scale: u8) -> Option<i128> {
    let is_negative = (numerator < BigInt::ZERO) != (denominator < BigInt::ZERO);
    let numerator = BigInt::from(numerator.magnitude().clone()) * power(scale);
    let denominator =
        Some(BigInt::from(denominator.magnitude().clone())).filter(|size| *size != BigInt::ZERO)?;
    let size: BigInt = (numerator * 2 + &denominator) / (denominator * 2);
    (size < power(38)).then(|| i128::try_from(if is_negative { -size } else { size }).ok())?
}

#[test]
fn arithmetic_is_exact_or_rounds_halves_away_or_says_that_it_does_not_fit() {
    for_seeds(20_000, |random| {
        let [a, b] = [decimal(random)?, decimal(random)?];
        let scale = random.size(0..=38) as u8;
        // Both as multiples of one unit.
        let unit = power(a.scale()) * power(b.scale());
        let left = a.units() * power(b.scale());
        let right = b.units() * power(a.scale());
        let units = |result: Option<Decimal>| result.map(Decimal::units);
        assert_eq!(units(a.add_rounded(b, scale)), rounded(&left + &right, unit.clone(), scale), "{a} + {b}");
        assert_eq!(
            units(a.mul_rounded(b, scale)),
            rounded(&left * &right, &unit * &unit, scale),
            "{a} * {b}"
        );
        assert_eq!(units(a.div_rounded(b, scale)), rounded(left.clone(), right.clone(), scale), "{a} / {b}");
        assert_eq!(units(a.rescale(scale)), rounded(left.clone(), unit.clone(), scale), "{a} to {scale}");
        assert_eq!(Decimal::parse_rounded(&a.to_string(), scale), a.rescale(scale));
        let common = a.scale().max(b.scale());
        assert_eq!(units(a.checked_sub(b)), rounded(&left - &right, unit.clone(), common), "{a} - {b}");
        let remainder = (b.units() != 0).then(|| rounded(&left % &right, unit.clone(), common)).flatten();
        assert_eq!(units(a.checked_rem(b)), remainder, "{a} % {b}");
        assert_eq!(a.cmp(&b), left.cmp(&right));
        assert_eq!(a.to_string().parse::<Decimal>()?.to_string(), a.to_string());
        assert_eq!(a.to_f64(), a.to_string().parse::<f64>()?);
        Ok(())
    });
}

#[test]
fn text_is_read_exactly_or_not_at_all() {
    let long_zeros = format!("1.5{}", "0".repeat(100));
    for (text, read) in [
        ("1.25e1", "12.5"),
        ("1E+2", "100"),
        ("-.50", "-0.50"),
        ("+7.", "7"),
        ("0e-99", &format!("{:.38}", 0.0)),
    ] {
        assert_eq!(text.parse::<Decimal>().unwrap().to_string(), read);
    }
    assert_eq!(long_zeros.parse::<Decimal>(), "1.5".parse());
    for text in ["", ".", "-", "1e", "1e38", "1e-39", "1.2.3", "--1", "NaN", "1 ", &format!("{long_zeros}1")]
    {
        assert!(text.parse::<Decimal>().is_err(), "{text}");
    }
}

#[test]
fn equal_decimals_are_one_key_in_rows_and_in_rust() -> Fallible {
    let [short, long] = ["1.5".parse::<Decimal>()?, "1.500".parse()?];
    assert_eq!(Key::of(&("a", short))?, Key::of(&("a", long))?);
    assert_eq!(Key::of(&short)?, Key::of_values([Value::from(long)].iter()));
    Ok(())
}
