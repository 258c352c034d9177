//! Exact numbers, such as money.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Neg;
use std::str::FromStr;

use ethnum::I256;
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// Text that is not a [`Decimal`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a decimal: write a number of at most 38 digits, such as 12.50")]
pub struct DecimalError {
    text: String,
}

/// An exact number of up to 38 digits, of which its *scale* says how many come after the point.
///
/// `1.5` and `1.50` are equal, and are one key, but each keeps its scale when it is printed or stored. All rounding takes
/// halves away from zero. In serde it is text, so that no digit is lost.
///
/// ```
/// use flow_core::Decimal;
///
/// let sum = "0.10".parse::<Decimal>()?.checked_add("0.2".parse()?);
/// assert_eq!(sum.unwrap().to_string(), "0.30");
/// # Ok::<(), flow_core::DecimalError>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Decimal {
    /// An `i128`, whose own alignment would make every [`Value`](crate::Value) larger.
    units: [u8; 16],
    scale: u8,
}

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// So many digits of a text are read. The others cannot change how it rounds to 38.
const DIGITS_READ: u32 = 60;

fn wide_power(exponent: u32) -> Option<I256> {
    POWERS.get(exponent as usize).map(|&power| power.into()).or_else(|| I256::new(10).checked_pow(exponent))
}

fn rounded_quotient(dividend: I256, divisor: I256) -> I256 {
    let is_half_or_more = (dividend % divisor).unsigned_abs() * 2 >= divisor.unsigned_abs();
    dividend / divisor + if is_half_or_more { dividend.signum() * divisor.signum() } else { I256::ZERO }
}

impl Decimal {
    /// The most digits that one can have.
    pub const MAX_DIGITS: u8 = 38;

    /// The number `units` / 10^`scale`, so `new(1250, 2)` is 12.50. None if it has more than 38 digits.
    #[inline]
    pub fn new(units: i128, scale: u8) -> Option<Self> {
        let decimal = Self { units: units.to_le_bytes(), scale };
        (scale <= Self::MAX_DIGITS && decimal.fits(Self::MAX_DIGITS)).then_some(decimal)
    }

    /// Its digits, as an integer.
    #[inline]
    pub fn units(self) -> i128 {
        i128::from_le_bytes(self.units)
    }

    /// How many of its digits come after the point.
    #[inline]
    pub fn scale(self) -> u8 {
        self.scale
    }

    /// Whether it has at most `precision` digits in all.
    #[inline]
    pub fn fits(self, precision: u8) -> bool {
        POWERS.get(usize::from(precision)).is_none_or(|&limit| self.units().unsigned_abs() < limit as u128)
    }

    /// The nearest number with `scale` digits after the point, unless that has more than 38 in all.
    #[inline]
    pub fn rescale(self, scale: u8) -> Option<Self> {
        if scale == self.scale {
            Some(self)
        } else if let Some(units) = self.small_units_at(scale) {
            Self::new(units, scale)
        } else {
            Self::of_wide(self.units().into(), self.scale.into(), scale)
        }
    }

    /// The same number with no zeros at the end of its fraction.
    #[must_use]
    pub fn normalized(self) -> Self {
        let mut units = self.units();
        let mut scale = self.scale;
        while scale > 0 && units % 10 == 0 {
            units /= 10;
            scale -= 1;
        }
        Self { units: units.to_le_bytes(), scale }
    }

    /// The exact sum, unless it has more than 38 digits.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.add_rounded(other, self.scale.max(other.scale))
    }

    /// The exact difference, unless it has more than 38 digits.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_add(-other)
    }

    /// The exact product, unless it has more than 38 digits.
    pub fn checked_mul(self, other: Self) -> Option<Self> {
        self.mul_rounded(other, self.scale + other.scale)
    }

    /// The sum, rounded to `scale` digits after the point.
    #[inline]
    pub fn add_rounded(self, other: Self, scale: u8) -> Option<Self> {
        if self.scale == scale && other.scale == scale {
            return Self::new(self.units().checked_add(other.units())?, scale);
        }
        let (left, right, common) = self.aligned_with(other);
        Self::of_wide(left + right, common.into(), scale)
    }

    /// The product, rounded to `scale` digits after the point.
    #[inline]
    pub fn mul_rounded(self, other: Self, scale: u8) -> Option<Self> {
        if let (Ok(left), Ok(right)) = (i64::try_from(self.units()), i64::try_from(other.units()))
            && self.scale + other.scale == scale
        {
            return Self::new(i128::from(left) * i128::from(right), scale);
        }
        Self::of_wide(I256::new(self.units()) * other.units(), (self.scale + other.scale).into(), scale)
    }

    /// The quotient, rounded to `scale` digits after the point. None if `other` is zero.
    pub fn div_rounded(self, other: Self, scale: u8) -> Option<Self> {
        let shift = i32::from(scale) + i32::from(other.scale) - i32::from(self.scale);
        // A dividend that outgrows 256 bits would give a quotient of more than 38 digits.
        let dividend = I256::new(self.units()).checked_mul(wide_power(shift.max(0).unsigned_abs())?)?;
        let divisor = I256::new(other.units()) * wide_power(shift.min(0).unsigned_abs())?;
        (divisor != 0).then(|| Self::new(rounded_quotient(dividend, divisor).try_into().ok()?, scale))?
    }

    /// The remainder, which has this number's sign. None if `other` is zero.
    pub fn checked_rem(self, other: Self) -> Option<Self> {
        let (left, right, common) = self.aligned_with(other);
        Self::of_wide(left.checked_rem(right)?, common.into(), common)
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        // Both numbers are exact as doubles then, so their quotient is rounded only once.
        if self.units().unsigned_abs() < 1 << 53 && self.scale <= 22 {
            return self.units() as f64 / POWERS[usize::from(self.scale)] as f64;
        }
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    /// Reads a number of any length, rounded to `scale` digits after the point.
    pub fn parse_rounded(text: &str, scale: u8) -> Option<Self> {
        let (digits, own_scale, _) = digits_of(text)?;
        Self::of_wide(digits, own_scale, scale)
    }

    /// Its units at a scale that is no less than its own, if 64-bit factors give them. Most do, and 256 bits are slow.
    #[inline]
    fn small_units_at(self, scale: u8) -> Option<i128> {
        let power = i64::try_from(*POWERS.get(usize::from(scale.checked_sub(self.scale)?))?).ok()?;
        Some(i128::from(i64::try_from(self.units()).ok()?) * i128::from(power))
    }

    fn aligned_with(self, other: Self) -> (I256, I256, u8) {
        let common = self.scale.max(other.scale);
        let widen = |number: Self| I256::new(number.units()) * POWERS[usize::from(common - number.scale)];
        (widen(self), widen(other), common)
    }

    /// Rounds `digits` / 10^`from` to `scale`.
    #[inline]
    fn of_wide(digits: I256, from: i32, scale: u8) -> Option<Self> {
        let shift = i32::from(scale) - from;
        let units = match wide_power(shift.unsigned_abs()) {
            _ if shift == 0 || digits == 0 => digits,
            power if shift > 0 => digits.checked_mul(power?)?,
            power => power.map_or(I256::ZERO, |power| rounded_quotient(digits, power)),
        };
        Self::new(units.try_into().ok()?, scale)
    }
}

/// The digits of a number, its scale, and whether all that were passed over are zeros.
fn digits_of(text: &str) -> Option<(I256, i32, bool)> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut digits = I256::ZERO;
    let mut scale = i32::try_from(fraction.len()).ok()?.checked_sub(exponent.into())?;
    let mut read = 0;
    let mut is_exact = true;
    for letter in whole.chars().chain(fraction.chars()) {
        let digit = letter.to_digit(10)?;
        if read < DIGITS_READ {
            digits = digits * 10 + i128::from(digit);
            read += u32::from(digits != 0);
        } else {
            scale = scale.checked_sub(1)?;
            is_exact &= digit == 0;
        }
    }
    Some((if mantissa.starts_with('-') { -digits } else { digits }, scale, is_exact))
}

/// Reads `12.50` or `1.25e1` exactly. Zeros at the end of the fraction are dropped only to make it fit.
impl FromStr for Decimal {
    type Err = DecimalError;

    fn from_str(text: &str) -> Result<Self, DecimalError> {
        let exactly = || {
            let (mut digits, mut scale, _) = digits_of(text).filter(|(.., is_exact)| *is_exact)?;
            let is_too_long = |digits: I256, scale| scale > 38 || digits.unsigned_abs() >= POWERS[38] as u128;
            if digits == 0 {
                scale = scale.min(38);
            }
            while scale > 0 && is_too_long(digits, scale) && digits % 10 == 0 {
                digits /= 10;
                scale -= 1;
            }
            Self::of_wide(digits, scale, scale.max(0).try_into().ok()?)
        };
        exactly().ok_or_else(|| DecimalError { text: text.chars().take(64).collect() })
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(number: i64) -> Self {
        Self { units: i128::from(number).to_le_bytes(), scale: 0 }
    }
}

impl Neg for Decimal {
    type Output = Self;

    fn neg(self) -> Self {
        Self { units: (-self.units()).to_le_bytes(), ..self }
    }
}

impl Ord for Decimal {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self.scale == other.scale {
            return self.units().cmp(&other.units());
        }
        let common = self.scale.max(other.scale);
        if let (Some(left), Some(right)) = (self.small_units_at(common), other.small_units_at(common)) {
            return left.cmp(&right);
        }
        let (left, right, _) = self.aligned_with(*other);
        left.cmp(&right)
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Hash for Decimal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let Self { units, scale } = self.normalized();
        (units, scale).hash(state);
    }
}

/// Writes every digit of its scale, and never an exponent.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut buffer = itoa::Buffer::new();
        let digits = buffer.format(self.units().unsigned_abs());
        let sign = if self.units() < 0 { "-" } else { "" };
        let width = usize::from(self.scale);
        match digits.split_at(digits.len().saturating_sub(width)) {
            (whole, "") => write!(f, "{sign}{whole}"),
            ("", fraction) => write!(f, "{sign}0.{fraction:0>width$}"),
            (whole, fraction) => write!(f, "{sign}{whole}.{fraction}"),
        }
    }
}

impl fmt::Debug for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_key = crate::encoding::codec::is_writing_key();
        serializer.collect_str(&if is_key { self.normalized() } else { *self })
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct("flow::decimal", NumberOrText)
    }
}

struct NumberOrText;

impl<'de> Visitor<'de> for NumberOrText {
    type Value = Decimal;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a decimal, as text or as a number of at most 15 digits")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, deserializer: D) -> Result<Decimal, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Decimal, E> {
        Ok(number.into())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Decimal, E> {
        self.visit_str(itoa::Buffer::new().format(number))
    }

    /// A double with more digits may not be the number that was written.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Decimal, E> {
        let decimal = number.to_string().parse::<Decimal>().ok().filter(|decimal| decimal.fits(15));
        decimal.ok_or_else(|| E::invalid_value(de::Unexpected::Float(number), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Decimal, E> {
        text.parse().map_err(E::custom)
    }
}
