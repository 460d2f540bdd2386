//! The names of classes and modules.
//!
//! Which field of a class holds its name is learnt from `Object`, and so is the field in which a singleton class holds
//! its object.

use super::layout::{ClassFields, Layout};
use super::objects::text;
use crate::pages::Pages;

/// The field of any object that holds its class.
const CLASS: u64 = 8;
/// The size of a class that has its fields embedded.
const CLASS_BYTES: u64 = 160;
const MAX_VARIABLES: u64 = 256;

pub(super) struct Classes {
    layout: Layout,
    /// The keys of the two fields, once they are known.
    keys: Option<(u64, u64)>,
}

impl Classes {
    pub fn new(layout: Layout) -> Self {
        Self { layout, keys: None }
    }

    /// What precedes the name of a method of `class`, as in `Cart#` or `Cart.`. An anonymous class has nothing.
    pub fn prefix(&mut self, pages: &mut Pages, class: u64) -> Option<String> {
        self.keys = self.keys.or_else(|| self.find_keys(pages));
        let (name_key, attached_key) = self.keys?;
        let (named, separator) = if pages.word(class, 0)? & self.layout.singleton == 0 {
            (class, '#')
        } else {
            (self.field(pages, class, attached_key)?, '.')
        };
        // T_CLASS or T_MODULE
        pages.word(named, 0).filter(|flags| matches!(flags & 0x1f, 2 | 3))?;
        let name = self.field(pages, named, name_key).and_then(|name| text(pages, &self.layout, name))?;
        (!name.starts_with('#')).then(|| format!("{name}{separator}"))
    }

    fn find_keys(&self, pages: &mut Pages) -> Option<(u64, u64)> {
        let object = pages.pointer(self.layout.object_class, 0)?;
        let fields = self.fields(pages, object)?;
        let name =
            fields.iter().find(|it| text(pages, &self.layout, it.1).is_some_and(|it| it == "Object"))?;
        let singleton = pages.pointer(object, CLASS)?;
        Some((name.0, self.fields(pages, singleton)?.iter().find(|it| it.1 == object)?.0))
    }

    fn field(&self, pages: &mut Pages, class: u64, key: u64) -> Option<u64> {
        Some(self.fields(pages, class)?.iter().find(|it| it.0 == key)?.1)
    }

    /// The key and the value of each field of `class`.
    fn fields(&self, pages: &mut Pages, class: u64) -> Option<Vec<(u64, u64)>> {
        match self.layout.class_fields {
            ClassFields::InTable => variables_in_table(pages, class),
            ClassFields::ByShape(vm) => variables_by_shape(pages, vm, class),
            ClassFields::Embedded => (16..CLASS_BYTES)
                .step_by(8)
                .map(|offset| Some((offset, pages.word(class, offset)?)))
                .collect(),
        }
    }
}

/// In 3.1, the extension of a class has an `st_table`, each of whose entries is a hash, a key and a value.
fn variables_in_table(pages: &mut Pages, class: u64) -> Option<Vec<(u64, u64)>> {
    let table = pages.pointer(class, 24).and_then(|extension| pages.pointer(extension, 8))?;
    let (count, entries) = (pages.word(table, 40)?.min(MAX_VARIABLES), pages.pointer(table, 48)?);
    (0..count)
        .map(|index| pages.word(entries, 24 * index + 8).zip(pages.word(entries, 24 * index + 16)))
        .collect()
}

/// In 3.2, a shape adds one variable to those of its parent.
fn variables_by_shape(pages: &mut Pages, vm: u64, class: u64) -> Option<Vec<(u64, u64)>> {
    const SHAPES: u64 = 376;
    const SHAPE_BYTES: u64 = 32;
    const ADDS_VARIABLE: u8 = 1;
    let shapes = pages.pointer(vm, 0).and_then(|vm| pages.pointer(vm, SHAPES))?;
    let (mut id, values) = (pages.int(class, 4)?, pages.pointer(class, 32)?);
    let mut variables = Vec::new();
    for _ in 0..MAX_VARIABLES {
        let shape = shapes.checked_add(SHAPE_BYTES * u64::from(id))?;
        let Some(index) = pages.int(shape, 16)?.checked_sub(1) else { break };
        if pages.byte(shape, 24)? == ADDS_VARIABLE {
            variables.push((pages.word(shape, 8)?, pages.word(values, 8 * u64::from(index))?));
        }
        id = pages.int(shape, 28)?;
    }
    Some(variables)
}
