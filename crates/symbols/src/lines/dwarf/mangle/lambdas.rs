//! Mangles the type of a lambda, which is known by its parameters and a number: `{lambda(int)#2}`.

use super::{Mangler, parameter_list};
use crate::lines::dwarf::die::Die;
use gimli::constants::*;

/// From this version on, GCC numbers the lambdas of each signature by themselves, as the ABI says.
const GCC_THAT_COUNTS_BY_SIGNATURE: u32 = 13;

impl<'a> Mangler<'_, 'a> {
    /// `None` if the unnamed `class` is no lambda's.
    pub(super) fn closure(&mut self, class: &Die<'a>) -> Option<String> {
        let signature = self.signature(class)?;
        let counts_all = self.gcc_version().is_some_and(|version| version < GCC_THAT_COUNTS_BY_SIGNATURE);
        let position =
            |die: &Die| (die.number(DW_AT_decl_line), die.number(DW_AT_decl_column), die.entry.offset);
        let mut earlier = 0;
        let (siblings, searched) = class.unit.scopes(self.units).unnamed_siblings(class.entry.offset);
        self.spend(searched)?;
        for offset in siblings {
            let other = class.unit.die(self.units, offset)?;
            if position(&other) < position(class) {
                earlier += u32::from(match counts_all {
                    true => self.children(&other)?.iter().any(|member| self.is_of_lambda(member)),
                    false => self.signature(&other).as_ref() == Some(&signature),
                });
            }
        }
        Some(format!("Ul{signature}E{}", ordinal(earlier)))
    }

    /// Whether `member` is a method that the compiler gives to each lambda.
    fn is_of_lambda(&self, member: &Die<'a>) -> bool {
        let is_given = |name: &str| name.starts_with("operator()") || name.ends_with("<lambda>");
        member.has(DW_AT_artificial)
            && member.text(self.units, DW_AT_name).is_some_and(|name| is_given(&name))
    }

    /// The parameters of the lambda whose type is `class`.
    fn signature(&mut self, class: &Die<'a>) -> Option<String> {
        let is_call = |name: &str| name.starts_with("operator()");
        let call = self.children(class)?.into_iter().find(|member| {
            self.is_of_lambda(member)
                && member.text(self.units, DW_AT_name).is_some_and(|name| is_call(&name))
        })?;
        let children = self.children(&call)?;
        let mut parameters = self.parameters(&children)?;
        // A generic lambda is described only as it was called. Each template argument stood for an `auto`.
        let mut unmatched = parameters.iter_mut();
        for (argument, index) in self.arguments(&children)?.iter().zip(0..) {
            let is_declarator = |prefix: &&str| prefix.chars().all(|letter| "PROKV".contains(letter));
            unmatched.find_map(|parameter| {
                let prefix = parameter.strip_suffix(argument).filter(is_declarator)?;
                // Only `auto&&` takes a reference as its argument.
                let prefix = if argument.starts_with('R') { "O" } else { prefix };
                *parameter = format!("{prefix}T{}", ordinal(index));
                Some(())
            });
        }
        Some(parameter_list(&parameters))
    }

    /// The major version in a producer such as `GNU C++17 12.2.0 -O2`.
    fn gcc_version(&self) -> Option<u32> {
        let producer = self.unit.root(self.units)?.text(self.units, DW_AT_producer)?;
        producer.strip_prefix("GNU ")?.split(' ').nth(1)?.split('.').next()?.parse().ok()
    }
}

/// `_` for 0, `0_` for 1, and so on.
fn ordinal(index: u32) -> String {
    index.checked_sub(1).map_or("_".to_owned(), |number| format!("{number}_"))
}
