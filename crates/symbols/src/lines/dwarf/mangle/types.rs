//! Mangles types and lists of parameters.

use super::{Mangler, identifier, parameter_list, reference_qualifier};
use crate::lines::dwarf::die::Die;
use crate::lines::dwarf::scopes::is_class;
use gimli::constants::*;

/// GCC's names of built-in types, and the demangler's. Each comes before any that is a part of it.
const BUILT_IN: [(&str, &str); 8] = [
    ("long long unsigned int", "unsigned long long"),
    ("long long int", "long long"),
    ("long unsigned int", "unsigned long"),
    ("long int", "long"),
    ("short unsigned int", "unsigned short"),
    ("short int", "short"),
    ("__int128 unsigned", "unsigned __int128"),
    ("decltype(nullptr)", "std::nullptr_t"),
];

/// `text` with the built-in types in it spelled as the demangler does.
pub(super) fn respelled(text: &str) -> String {
    BUILT_IN.iter().fold(text.to_owned(), |text, (gcc, usual)| text.replace(gcc, usual))
}

impl<'a> Mangler<'_, 'a> {
    /// The type that `die` has, or refers to. DWARF has none for `void`.
    pub(super) fn type_of(&mut self, die: &Die<'a>) -> Option<String> {
        if !die.has(DW_AT_type) {
            return Some("v".to_owned());
        }
        let target = die.follow(self.units, DW_AT_type)?;
        self.nested(|mangler| mangler.type_(&target))
    }

    fn type_(&mut self, die: &Die<'a>) -> Option<String> {
        let prefixes = [
            (DW_TAG_pointer_type, 'P'),
            (DW_TAG_reference_type, 'R'),
            (DW_TAG_rvalue_reference_type, 'O'),
            (DW_TAG_const_type, 'K'),
            (DW_TAG_volatile_type, 'V'),
            (DW_TAG_restrict_type, 'r'),
        ];
        if let Some(&(_, prefix)) = prefixes.iter().find(|prefix| prefix.0 == die.tag()) {
            return Some(with_prefix(prefix, self.type_of(die)?));
        }
        match die.tag() {
            tag if is_class(tag) || (tag == DW_TAG_typedef && self.names_unnamed_class(die)) => {
                Some(format!("N{}E", self.scope(die)?))
            }
            gimli::DW_TAG_typedef => self.type_of(die),
            gimli::DW_TAG_base_type | gimli::DW_TAG_unspecified_type => {
                Some(match &*die.text(self.units, DW_AT_name)? {
                    "bool" => "b".to_owned(),
                    name => identifier(&respelled(name)),
                })
            }
            gimli::DW_TAG_array_type => {
                let dimension = |range: &Die| {
                    let length = || range.number(DW_AT_upper_bound)?.checked_add(1);
                    range
                        .number(DW_AT_count)
                        .or_else(length)
                        .map_or("A_".to_owned(), |length| format!("A{length}_"))
                };
                Some(self.children(die)?.iter().map(dimension).collect::<String>() + &self.type_of(die)?)
            }
            gimli::DW_TAG_subroutine_type => {
                let children = self.children(die)?;
                let (constness, result) = (self.qualifiers_of_this(&children), self.type_of(die)?);
                let parameters = parameter_list(&self.parameters(&children)?);
                Some(format!("{constness}F{result}{parameters}{}E", reference_qualifier(die)))
            }
            gimli::DW_TAG_ptr_to_member_type => {
                let class = die.follow(self.units, DW_AT_containing_type)?;
                Some(format!("MN{}E{}", self.scope(&class)?, self.type_of(die)?))
            }
            _ => None,
        }
    }

    /// After `typedef struct {} point;`, the linker knows the structure as `point`.
    fn names_unnamed_class(&mut self, typedef: &Die<'a>) -> bool {
        typedef.follow(self.units, DW_AT_type).is_some_and(|target| {
            is_class(target.tag()) && !target.has(DW_AT_name) && target.has(DW_AT_linkage_name)
        })
    }

    /// The type of each parameter among the `children` of a function, other than `this`.
    pub(super) fn parameters(&mut self, children: &[Die<'a>]) -> Option<Vec<String>> {
        let mut types = Vec::new();
        for child in children.iter().filter(|child| !child.has(DW_AT_artificial)) {
            if child.tag() == DW_TAG_formal_parameter {
                types.push(self.parameter(child)?);
            } else if child.tag() == DW_TAG_GNU_formal_parameter_pack {
                for parameter in self.children(child)? {
                    types.push(self.parameter(&parameter)?);
                }
            } else if child.tag() == DW_TAG_unspecified_parameters {
                types.push("z".to_owned());
            }
        }
        Some(types)
    }

    /// That a parameter is itself constant is no part of a signature.
    fn parameter(&mut self, parameter: &Die<'a>) -> Option<String> {
        Some(self.type_of(parameter)?.trim_start_matches(QUALIFIERS).to_owned())
    }

    /// The `const` and `volatile` of a method with these `children`.
    pub(super) fn qualifiers_of_this(&mut self, children: &[Die<'a>]) -> String {
        let first = children.iter().find(|child| child.tag() == DW_TAG_formal_parameter);
        let this = first.filter(|first| first.has(DW_AT_artificial)).and_then(|this| self.parameter(this));
        let class = this.as_ref().and_then(|this| this.strip_prefix('P')).unwrap_or_default();
        class.chars().take_while(|letter| QUALIFIERS.contains(letter)).collect()
    }
}

/// `restrict`, `volatile` and `const`, in the order in which they are mangled.
const QUALIFIERS: [char; 3] = ['r', 'V', 'K'];

/// Applies a pointer, reference or qualifier to `inner`, which through a typedef may have one already.
fn with_prefix(prefix: char, inner: String) -> String {
    let bare = inner.trim_start_matches(QUALIFIERS);
    match prefix {
        'P' => format!("P{inner}"),
        'R' if inner.starts_with('O') => format!("R{}", &inner[1..]),
        _ if inner.starts_with(['R', 'O']) => inner,
        'R' | 'O' => format!("{prefix}{inner}"),
        // An array's elements carry its qualifiers.
        _ if inner.starts_with('A') => inner,
        _ => {
            let present = &inner[..inner.len() - bare.len()];
            let qualifiers =
                QUALIFIERS.iter().filter(|&&letter| letter == prefix || present.contains(letter));
            qualifiers.collect::<String>() + bare
        }
    }
}
