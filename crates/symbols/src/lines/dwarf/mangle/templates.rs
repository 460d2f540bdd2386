//! Mangles the arguments of templates.

use super::types::respelled;
use super::{Mangler, identifier};
use crate::lines::dwarf::die::Die;
use gimli::{AttributeValue, constants::*};

impl<'a> Mangler<'_, 'a> {
    /// The `name` of a class or function, with any template arguments taken from its `children`.
    ///
    /// GCC leaves those out for a class that is only declared. The text of its name has to do then.
    pub(super) fn with_arguments(&mut self, name: &str, children: &[Die<'a>]) -> UnscopedName {
        let rebuilt = split_arguments(name).and_then(|(stem, text)| {
            let count = count_arguments(text);
            let is_whole = |arguments: &Vec<String>| arguments.len() == count;
            let own = self.arguments(children).filter(is_whole);
            let arguments = own.or_else(|| self.arguments_of_base(text, children).filter(is_whole))?;
            Some(format!("{}I{}E", identifier(stem), arguments.concat()))
        });
        UnscopedName {
            has_arguments: rebuilt.is_some(),
            mangled: rebuilt.unwrap_or_else(|| identifier(&respelled(name))),
        }
    }

    /// GCC gives `std::allocator<T>` no arguments, but its base class has the same ones.
    fn arguments_of_base(&mut self, text: &str, children: &[Die<'a>]) -> Option<Vec<String>> {
        let inheritance = children.iter().find(|child| child.tag() == DW_TAG_inheritance)?;
        let base = inheritance.follow(self.units, DW_AT_type)?;
        split_arguments(&base.text(self.units, DW_AT_name)?).filter(|own| own.1 == text)?;
        let children = self.children(&base)?;
        self.arguments(&children)
    }

    /// The template arguments among `children`, with each of a pack's by itself.
    pub(super) fn arguments(&mut self, children: &[Die<'a>]) -> Option<Vec<String>> {
        const TAGS: [DwTag; 3] = [
            DW_TAG_template_type_parameter,
            DW_TAG_template_value_parameter,
            DW_TAG_GNU_template_template_param,
        ];
        let mut flat = Vec::new();
        for child in children {
            if child.tag() == DW_TAG_GNU_template_parameter_pack {
                flat.extend(self.children(child)?);
            } else if TAGS.contains(&child.tag()) {
                flat.push(child.clone());
            }
        }
        flat.iter().map(|argument| self.argument(argument)).collect()
    }

    fn argument(&mut self, argument: &Die<'a>) -> Option<String> {
        if argument.tag() == DW_TAG_template_type_parameter {
            return self.type_of(argument);
        }
        if let Some(template) = argument.text(self.units, DW_AT_GNU_template_name) {
            return Some(identifier(&template));
        }
        let value = match argument.entry.attr_value(DW_AT_const_value)? {
            AttributeValue::Sdata(value @ ..0) => format!("n{}", value.unsigned_abs()),
            value => value.udata_value()?.to_string(),
        };
        // The demangler prints no type before a number, so only `bool` makes a difference.
        let is_bool = self.type_of(argument)?.trim_start_matches('K') == "b";
        Some(format!("L{}{value}E", if is_bool { 'b' } else { 'i' }))
    }
}

/// A mangled name without its scopes.
pub(super) struct UnscopedName {
    pub mangled: String,
    pub has_arguments: bool,
}

/// `vector` and `int` for `vector<int>`. `None` if `name` is no template's.
fn split_arguments(name: &str) -> Option<(&str, &str)> {
    let inner = name.strip_suffix('>')?;
    let mut depth = 0;
    let open = inner.rfind(|letter| {
        depth += i32::from(letter == '>') - i32::from(letter == '<');
        depth < 0
    })?;
    let stem = name[..open].trim_end();
    // `operator<=>` is a name.
    (!stem.is_empty() && stem != "operator").then_some((stem, &inner[open + 1..]))
}

fn count_arguments(text: &str) -> usize {
    let mut depth = 0;
    let arguments = text.split(|letter| {
        depth += i32::from("<([{".contains(letter)) - i32::from(">)]}".contains(letter));
        letter == ',' && depth == 0
    });
    // GCC writes a comma after an empty pack too.
    arguments.filter(|argument| !argument.trim().is_empty()).count()
}
