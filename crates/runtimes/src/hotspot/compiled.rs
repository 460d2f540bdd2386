//! A compiled method, and the methods that are inlined at each place in it.
//!
//! A *scope* is a method and a bci, with a link to the scope that it is inlined in. A `PcDesc` gives the innermost
//! scope of one place in the code.

use super::jvm::{DebugInfoLayout, Jvm, ScopesField};
use super::methods::{Method, Methods};
use super::stream::Stream;
use crate::flow::{Neighbours, Sites};
use crate::runtime::MixedFrame;
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_symbols::BlobHeader;

/// The compilers give up long before a method's code or its `PcDesc`s are this large.
const MAX_BYTES: u64 = 4 << 20;
const MAX_INLINING_DEPTH: usize = 256;

/// The scopes of one place, outermost first.
type Scopes = Rc<[Scope]>;

#[derive(Clone)]
struct Scope {
    method: Rc<Method>,
    bci: u32,
    is_in_loop: bool,
}

pub(super) struct Compiled {
    method: Rc<Method>,
    /// Its instructions, without the stubs that follow them.
    pub body: Range<RunAddress>,
    /// Where its prologue ends.
    pub frame_complete: RunAddress,
    /// Where in its frame the JVM keeps the return address that it replaces to deoptimize it.
    pub original_pc_slot: u64,
    /// For each `PcDesc`, the offset in the code and that of its scope in the stream at `stream`. Sorted.
    pc_descs: Vec<(u32, u32)>,
    stream: u64,
    /// The table by whose indexes the scopes give their methods.
    metadata: u64,
    scopes: RefCell<FxHashMap<u32, Scopes>>,
    sites: OnceCell<Option<Sites>>,
}

impl Compiled {
    pub fn read(jvm: &Jvm, header: &BlobHeader, method: Rc<Method>) -> Option<Self> {
        let (layout, blob, start) = (&jvm.code, header.address, header.code.start);
        let inside = |field| jvm.beyond(blob, blob, field);
        let (table, stream, metadata) = match layout.debug_info {
            DebugInfoLayout::Inside { ref scopes, dependencies_offset, metadata_offset } => {
                let stream = match *scopes {
                    ScopesField::Pointer(field) => jvm.word_in(blob, field)?,
                    ScopesField::Offset(field) => inside(field)?,
                };
                let table = inside(layout.scopes_pcs_offset)?..inside(dependencies_offset)?;
                (table, stream, inside(metadata_offset)?)
            }
            DebugInfoLayout::Outside {
                immutable_data,
                scopes_data_offset,
                mutable_data,
                relocation_size,
            } => {
                let outside = |block, field| jvm.beyond(jvm.word_in(blob, block)?, blob, field);
                let stream = outside(immutable_data, scopes_data_offset)?;
                let table = outside(immutable_data, layout.scopes_pcs_offset)?..stream;
                (table, stream, outside(mutable_data, relocation_size)?)
            }
        };
        let length = table.end.checked_sub(table.start).filter(|&length| length <= MAX_BYTES)?;
        let table = jvm.copy(RunAddress(table.start), length as usize)?;
        let pc_desc = |row: &[u8]| {
            let int = |field: u64| Some(u32::from_ne_bytes(*row.get(field as usize..)?.first_chunk()?));
            // The first and the last rows are sentinels, and have no scope.
            Some((int(layout.pc_desc_pc_offset)?, int(layout.pc_desc_scope).filter(|&scope| scope != 0)?))
        };
        let prologue = jvm.short_in(blob, layout.frame_complete_offset)?.cast_signed();
        Some(Self {
            method,
            body: start..RunAddress(inside(layout.stub_offset)?).clamp(start, header.code.end.max(start)),
            frame_complete: start + u64::try_from(prologue).unwrap_or(0),
            original_pc_slot: jvm.int_in(blob, layout.orig_pc_offset)?.into(),
            pc_descs: table.chunks_exact(layout.pc_desc_size as usize).filter_map(pc_desc).collect(),
            stream,
            metadata,
            scopes: RefCell::default(),
            sites: OnceCell::new(),
        })
    }

    /// The scope of the `PcDesc` at exactly `pc`.
    pub fn scope_at(&self, pc: RunAddress) -> Option<u32> {
        let offset = u32::try_from(pc - self.body.start).ok()?;
        self.pc_descs
            .binary_search_by_key(&offset, |&(offset, _)| offset)
            .ok()
            .map(|row| self.pc_descs[row].1)
    }

    /// Adds the frames of the methods that run at `pc`, innermost first. A caller's `pc` is its return address.
    pub fn add_frames(
        &self,
        (jvm, methods, batch): (&Jvm, &mut Methods, u64),
        pc: RunAddress,
        is_caller: bool,
        frames: &mut Vec<MixedFrame>,
    ) {
        let offset = (pc - self.body.start).saturating_sub(is_caller.into()) as u32;
        let exact = self.scope_at(pc).filter(|_| is_caller).or_else(|| {
            // Each `PcDesc` then describes all the code back to the one before it.
            let next = self.pc_descs.partition_point(|&(end, _)| end <= offset);
            Some(
                self.pc_descs
                    .get(next)
                    .filter(|_| jvm.code.describes_all_code && pc >= self.frame_complete)?
                    .1,
            )
        });
        let Neighbours { before, after } = match exact {
            Some(_) => Neighbours { before: exact, after: exact },
            None => self.sites(jvm).map(|sites| sites.around(offset)).unwrap_or_default(),
        };
        let [before, after] = [before, after].map(|scope| self.scopes(jvm, methods, batch, scope?));
        match (before, after) {
            (Some(before), Some(after)) => {
                let running = if exact.is_some() { &after } else { scopes_between(&before, &after) };
                frames.extend(running.iter().rev().map(|scope| scope.method.frame(Some(scope.bci))));
            }
            (one, other) => frames.push(self.method.frame(one.or(other).map(|scopes| scopes[0].bci))),
        }
    }

    fn sites(&self, jvm: &Jvm) -> Option<&Sites> {
        let read = || {
            let length = Some(self.body.end - self.body.start).filter(|&length| length <= MAX_BYTES)?;
            Some(Sites::find(&jvm.copy(self.body.start, length as usize)?, &self.pc_descs))
        };
        if self.pc_descs.is_empty() { None } else { self.sites.get_or_init(read).as_ref() }
    }

    /// The scope at the offset `innermost` and those that it is inlined in, if they lead to this method.
    fn scopes(&self, jvm: &Jvm, methods: &mut Methods, batch: u64, innermost: u32) -> Option<Scopes> {
        if let Some(scopes) = self.scopes.borrow().get(&innermost) {
            return Some(Rc::clone(scopes));
        }
        let (mut scopes, mut offset) = (Vec::new(), innermost);
        while offset != 0 && scopes.len() < MAX_INLINING_DEPTH {
            let mut bytes = [0; 15];
            let bytes = jvm.read_some(RunAddress(self.stream) + u64::from(offset), &mut bytes);
            let mut stream = Stream::new(bytes, jvm.version);
            offset = stream.unsigned()?;
            let method = jvm.pointer(self.metadata, 8 * u64::from(stream.unsigned()?.checked_sub(1)?))?;
            // Zero stands for the entry of a method, before its first instruction.
            let bci = stream.unsigned()?.saturating_sub(1);
            let method = methods.at(jvm, batch, method)?;
            scopes.push(Scope { is_in_loop: method.has_loop_around(bci), method, bci });
        }
        scopes.reverse();
        scopes.first().filter(|root| offset == 0 && root.method.bytecode == self.method.bytecode)?;
        Some(Rc::clone(self.scopes.borrow_mut().entry(innermost).or_insert(scopes.into())))
    }
}

/// The scopes of `after` that run all the way from the site with the scopes `before`.
fn scopes_between<'a>(before: &[Scope], after: &'a [Scope]) -> &'a [Scope] {
    let (mut count, mut goes_back) = (0, before.len() == after.len());
    for (earlier, later) in before.iter().zip(after) {
        if earlier.method.bytecode != later.method.bytecode {
            goes_back = false;
            break;
        }
        count += 1;
        if earlier.bci != later.bci {
            goes_back = later.bci < earlier.bci;
            break;
        }
    }
    // Only a loop leads back. The methods inside the one that has the loop have returned and been called again.
    if goes_back {
        count = after[..count].iter().rposition(|scope| scope.is_in_loop).map_or(1, |looping| looping + 1);
    }
    &after[..count]
}
