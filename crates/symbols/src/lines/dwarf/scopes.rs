//! The namespace, class or function that each declaration of a unit lies in. DWARF has no links to parents.

use super::entries::{Entry, has_any, read_next};
use crate::elf::Reader;
use gimli::{UnitOffset, UnitRef, constants::*};

#[derive(Default)]
pub(super) struct Scopes {
    /// In order of offset, so what a declaration holds comes just after it.
    declarations: Vec<Declaration>,
    /// False for debug information of lines only, which leaves out scopes and parameters too.
    pub has_types: bool,
}

struct Declaration {
    offset: UnitOffset,
    /// An index into the declarations.
    parent: Option<u32>,
    is_unnamed_struct: bool,
}

impl Scopes {
    pub fn read(unit: UnitRef<'_, Reader<'_>>) -> Self {
        let mut scopes = Self::default();
        let Ok(mut entries) = unit.entries_raw(None) else { return scopes };
        // The depth and index of each declaration that holds the next entry.
        let mut open: Vec<(isize, u32)> = Vec::new();
        read_next(&mut entries, isize::MIN, &mut Entry::null(), |entry, form| {
            while open.pop_if(|holder| holder.0 >= entry.depth).is_some() {}
            scopes.has_types = scopes.has_types || has_any(form, &[DW_AT_type]);
            let tag = form.tag();
            if is_class(tag) || [DW_TAG_namespace, DW_TAG_subprogram, DW_TAG_typedef].contains(&tag) {
                let parent = open.last().map(|holder| holder.1);
                let is_unnamed_struct = tag == DW_TAG_structure_type && !has_any(form, &[DW_AT_name]);
                open.push((entry.depth, scopes.declarations.len() as u32));
                scopes.declarations.push(Declaration { offset: entry.offset, parent, is_unnamed_struct });
            }
            false
        });
        scopes
    }

    /// The declaration that holds the one at `offset`, or `None` at the top of the unit.
    pub fn parent(&self, offset: UnitOffset) -> Option<UnitOffset> {
        Some(self.declarations[self.parent_index(offset)? as usize].offset)
    }

    /// The unnamed structures in the same scope as the declaration at `offset`, which closure types are among, and
    /// the number of declarations that were searched.
    pub fn unnamed_siblings(&self, offset: UnitOffset) -> (Vec<UnitOffset>, usize) {
        let parent = self.parent_index(offset);
        let after_parent = &self.declarations[parent.map_or(0, |parent| parent as usize + 1)..];
        let inside = &after_parent[..after_parent.iter().take_while(|other| other.parent >= parent).count()];
        let siblings = inside.iter().filter(|other| other.parent == parent && other.is_unnamed_struct);
        (siblings.map(|sibling| sibling.offset).collect(), inside.len())
    }

    fn parent_index(&self, offset: UnitOffset) -> Option<u32> {
        self.declarations[self.declarations.binary_search_by_key(&offset, |it| it.offset).ok()?].parent
    }
}

/// Whether `tag` is that of a class, structure, union or enumeration.
pub(super) fn is_class(tag: DwTag) -> bool {
    [DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type, DW_TAG_enumeration_type].contains(&tag)
}
