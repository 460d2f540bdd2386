//! Amounts of the cost that is shown, in its unit.

use crate::term::{duration, grouped};
use whycpu_profile::{Cost, Profile, Unit};

/// An amount of the cost that is shown, for a table whose heading names the cost.
pub(crate) fn cost(profile: &Profile, amount: u64) -> String {
    if profile.shown_cost().unit == Unit::Nanoseconds { duration(amount) } else { grouped(amount) }
}

/// An amount of the cost that is shown, with its unit, for a sentence.
pub(crate) fn amount(profile: &Profile, amount: u64) -> String {
    match profile.shown_cost() {
        Cost { unit: Unit::Nanoseconds, .. } => duration(amount),
        Cost { singular, .. } if amount == 1 => format!("1 {singular}"),
        Cost { plural, .. } => format!("{} {plural}", grouped(amount)),
    }
}
