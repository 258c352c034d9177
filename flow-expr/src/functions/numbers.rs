//! Rounding, powers and angles.

use flow_core::{Decimal, Fallible, Type, Value};

use super::Body::*;
use crate::arithmetic::{Operator, wide};
use crate::call::{Arguments, Run};
use crate::error::Outcome;
use crate::typed::{Typed, Typing};

functions! {
    "abs(x number) -> number": "Without its sign", "abs(-7)" => "7", Strict(abs);
    "sign(x number) -> number": "-1, 0 or 1", "sign(-0.5)" => "-1.0", Strict(sign);
    "mod(x number, divisor number) -> number": "As `x % divisor`", "mod(-7, 3)" => "-1",
        Bound(|typing, mut of, _| typing.arithmetic(Operator::Remainder, of.remove(0), of.remove(0)));
    "round(x number, digits? integer) -> number": "Halves go away from zero, as the number is written", "round(2.675, 2)" => "2.68",
        Bound(|typing, of, _| Ok(rounding(typing, "round", |of| round(of, Mode::Nearest), of)));
    "truncate(x number, digits? integer) -> number": "Towards zero", "truncate(DECIMAL '-1.259', 2)" => "-1.25",
        Bound(|typing, of, _| Ok(rounding(typing, "truncate", |of| round(of, Mode::ToZero), of)));
    "floor(x number) -> number": "The whole number at or below it", "floor(-1.5)" => "-2.0",
        Bound(|typing, of, _| whole(typing, "floor", |of| round(of, Mode::Down), of));
    "ceil|ceiling(x number) -> number": "The whole number at or above it", "ceil(DECIMAL '1.01')" => "2",
        Bound(|typing, of, _| whole(typing, "ceil", |of| round(of, Mode::Up), of));
    "power|pow(x double, exponent double) -> double": "", "power(2, 10)" => "1024.0", Strict(|of| Ok(of.double(0).powf(of.double(1)).into()));
    "sqrt(x double) -> double": "NaN below zero", "sqrt(9)" => "3.0", Strict(|of| on(of, f64::sqrt));
    "exp(x double) -> double": "", "exp(0)" => "1.0", Strict(|of| on(of, f64::exp));
    "ln|log(x double) -> double": "The natural logarithm", "ln(e())" => "1.0", Strict(|of| on(of, f64::ln));
    "log(base double, x double) -> double": "", "log(2, 8)" => "3.0", Strict(|of| Ok((of.double(1).ln() / of.double(0).ln()).into()));
    "log2(x double) -> double": "", "log2(0.25)" => "-2.0", Strict(|of| on(of, f64::log2));
    "log10(x double) -> double": "", "log10(1000)" => "3.0", Strict(|of| on(of, f64::log10));
    "e() -> double": "", "round(e(), 3)" => "2.718", Strict(|_| Ok(std::f64::consts::E.into()));
    "pi() -> double": "", "round(pi(), 4)" => "3.1416", Strict(|_| Ok(std::f64::consts::PI.into()));
    "sin(radians double) -> double": "", "sin(pi() / 2)" => "1.0", Strict(|of| on(of, f64::sin));
    "cos(radians double) -> double": "", "cos(0)" => "1.0", Strict(|of| on(of, f64::cos));
    "tan(radians double) -> double": "", "round(tan(pi() / 4), 6)" => "1.0", Strict(|of| on(of, f64::tan));
    "cot(radians double) -> double": "", "round(cot(pi() / 4), 6)" => "1.0", Strict(|of| on(of, |x| 1.0 / x.tan()));
    "asin(x double) -> double": "", "degrees(asin(1))" => "90.0", Strict(|of| on(of, f64::asin));
    "acos(x double) -> double": "", "acos(1)" => "0.0", Strict(|of| on(of, f64::acos));
    "atan(x double) -> double": "", "degrees(atan(1))" => "45.0", Strict(|of| on(of, f64::atan));
    "atan2(y double, x double) -> double": "The angle of a point", "degrees(atan2(1, -1))" => "135.0",
        Strict(|of| Ok(of.double(0).atan2(of.double(1)).into()));
    "sinh(x double) -> double": "", "sinh(0)" => "0.0", Strict(|of| on(of, f64::sinh));
    "cosh(x double) -> double": "", "cosh(0)" => "1.0", Strict(|of| on(of, f64::cosh));
    "tanh(x double) -> double": "", "tanh(100)" => "1.0", Strict(|of| on(of, f64::tanh));
    "degrees(radians double) -> double": "", "degrees(pi())" => "180.0", Strict(|of| on(of, f64::to_degrees));
    "radians(degrees double) -> double": "", "radians(180) = pi()" => "true", Strict(|of| on(of, f64::to_radians));
    "rand() -> double": "From 0 up to 1. A row that is read again after a crash gets another", "rand() < 1" => "true",
        Volatile(|_| Ok(fastrand::f64().into()));
}

fn on(of: &Arguments<'_>, change: fn(f64) -> f64) -> Outcome {
    Ok(change(of.double(0)).into())
}

fn abs(of: &Arguments<'_>) -> Outcome {
    match *of.value(0) {
        Value::Double(number) => Ok(number.abs().into()),
        Value::Float(number) => Ok(number.abs().into()),
        Value::Decimal(number) => Ok(number.max(-number).into()),
        ref integer => of
            .settings
            .integer(wide(integer).unwrap_or(0).abs(), &of.call.result, || format!("ABS({integer})")),
    }
}

fn sign(of: &Arguments<'_>) -> Outcome {
    match *of.value(0) {
        Value::Double(number) if number != 0.0 => Ok(number.signum().into()),
        Value::Float(number) if number != 0.0 => Ok(number.signum().into()),
        Value::Decimal(number) => {
            of.settings
                .decimal(Decimal::new(number.units().signum(), 0), &of.call.result, || number.to_string())
        }
        Value::Int64(number) => Ok(number.signum().into()),
        Value::UInt64(number) => Ok(number.min(1).into()),
        ref zero => Ok(zero.clone()),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Nearest,
    ToZero,
    Down,
    Up,
}

/// A decimal keeps only the digits that are asked for, if a literal says how many.
fn rounding(typing: &Typing, name: &'static str, run: Run, of: Vec<Typed>) -> Typed {
    let digits = of.get(1).map_or(Some(0), |digits| digits.as_literal().and_then(wide));
    let result = match (of[0].kind.clone().unwrap_or(Type::Int64), digits) {
        (Type::Decimal { precision, scale }, Some(digits)) if digits < i128::from(scale) => {
            let kept = digits.max(0) as u8;
            Type::Decimal { precision: (1 + precision - scale + kept).min(38), scale: kept }
        }
        (same, _) => same,
    };
    typing.call(name, run, of, result)
}

fn whole(typing: &Typing, name: &'static str, run: Run, of: Vec<Typed>) -> Fallible<Typed> {
    let result = match of[0].kind.clone().unwrap_or(Type::Int64) {
        Type::Decimal { precision, .. } => Type::Decimal { precision, scale: 0 },
        same => same,
    };
    Ok(typing.call(name, run, of, result))
}

fn round(of: &Arguments<'_>, mode: Mode) -> Outcome {
    let digits = of.int(1).clamp(-400, 400) as i32;
    let values = || of.value(0).to_string();
    match *of.value(0) {
        Value::Double(number) => {
            let rounded = round_as_written(number, || format!("{number:e}"), digits, mode);
            // Java's ceiling keeps the sign of what it takes to zero.
            Ok(if matches!(mode, Mode::Up) && of.settings.is_flink() {
                rounded.copysign(number)
            } else {
                rounded
            }
            .into())
        }
        Value::Float(number) => {
            Ok((round_as_written(number.into(), || format!("{number:e}"), digits, mode) as f32).into())
        }
        Value::Decimal(number) => {
            let dropped = (i32::from(number.scale()) - digits).max(0);
            // The zeros are not put back on here, since that could take a digit more than there is room for.
            let kept = leading_digits(number.units(), dropped, mode);
            let scale = i32::from(number.scale()) - dropped;
            let units = if kept == 0 {
                Some(0)
            } else {
                10_i128.checked_pow((-scale).max(0).unsigned_abs()).and_then(|zeros| kept.checked_mul(zeros))
            };
            of.settings.decimal(
                units.and_then(|units| Decimal::new(units, scale.max(0) as u8)),
                &of.call.result,
                values,
            )
        }
        ref integer => {
            let dropped = (-digits).clamp(0, 30);
            let rounded = leading_digits(wide(integer).unwrap_or(0), dropped, mode)
                * 10_i128.pow(dropped.unsigned_abs());
            of.settings.integer(rounded, &of.call.result, values)
        }
    }
}

/// So 2.675 gives 2.68, though the nearest double is just below it.
fn round_as_written(number: f64, written: impl FnOnce() -> String, digits: i32, mode: Mode) -> f64 {
    if digits == 0 || !number.is_finite() {
        // Adding zero turns -0.0 into 0.0.
        return [f64::round, f64::trunc, f64::floor, f64::ceil][mode as usize](number) + 0.0;
    }
    let written = written();
    let (mantissa, exponent) = written.split_once('e').unwrap_or((&written, "0"));
    let fraction_len = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
    let exponent = exponent.parse::<i32>().unwrap_or(0) - fraction_len;
    let dropped = (-digits - exponent).max(0);
    let kept = leading_digits(mantissa.replace('.', "").parse().unwrap_or(0), dropped, mode);
    format!("{kept}e{}", exponent + dropped).parse().unwrap_or(number)
}

/// What is left of `number` without its last `dropped` digits.
fn leading_digits(number: i128, dropped: i32, mode: Mode) -> i128 {
    let Some(unit) = 10_i128.checked_pow(dropped.unsigned_abs()) else { return 0 };
    match mode {
        Mode::Nearest => (number + number.signum() * (unit / 2)) / unit,
        Mode::ToZero => number / unit,
        Mode::Down => number.div_euclid(unit),
        Mode::Up => -(-number).div_euclid(unit),
    }
}
