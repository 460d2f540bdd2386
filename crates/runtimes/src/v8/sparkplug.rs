//! The code of Sparkplug, the baseline compiler. Its frames are laid out as the interpreter's.

use super::bytecode::array_behind;
use super::heap::Heap;
use super::positions::{row_at, take_number};

/// The symbol of the sizes of all bytecodes: with plain operands, then with wide ones, then with extra wide ones.
pub(super) const SIZES_SYMBOL: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
/// The code calls a builtin to have its frame built, with the instruction at this offset.
pub(super) const PROLOGUE_CALL: u64 = 15;
/// The bytecodes that widen the operands of the next one.
const WIDE: u8 = 0;
const EXTRA_WIDE: u8 = 1;

pub(super) struct Baseline {
    /// The `BytecodeArray` that it was compiled from.
    pub array: u64,
    /// From each offset in the code on, that of the bytecode which it carries out.
    pub offsets: Vec<(i32, i32)>,
}

impl Baseline {
    /// Reads the `Code` at `code`. Without the `sizes` of bytecodes it has no offsets.
    pub fn read(heap: &Heap, code: u64, sizes: &[u8]) -> Option<Self> {
        let array = array_behind(heap, code)?;
        let table = heap.bytes(heap.field(code, heap.layout.code.positions)?)?;
        let bytecode = heap.bytes_from(array, heap.layout.bytecode_header)?;
        Some(Self { array, offsets: pair_up(&table, &bytecode, sizes).unwrap_or_default() })
    }

    pub fn bytecode_at(&self, offset: i32) -> Option<i32> {
        row_at(&self.offsets, offset)
    }
}

/// `table` has the size of the prologue, and then that of the code for each bytecode. The two must end together.
fn pair_up(table: &[u8], bytecode: &[u8], sizes: &[u8]) -> Option<Vec<(i32, i32)>> {
    let mut table = table.iter().copied();
    let (mut rows, mut code_end, mut offset) = (vec![(0, -1)], 0i32, 0);
    loop {
        code_end = code_end.checked_add(take_number(&mut table)?.try_into().ok()?)?;
        if offset >= bytecode.len() {
            return (offset == bytecode.len() && table.next().is_none()).then_some(rows);
        }
        rows.push((code_end, offset as i32));
        let scale = [WIDE, EXTRA_WIDE].iter().position(|&it| it == bytecode[offset]).map_or(0, |it| it + 1);
        offset += scale.min(1);
        offset += usize::from(*sizes.get(scale * (sizes.len() / 3) + usize::from(*bytecode.get(offset)?))?);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_belongs_to_its_bytecode_and_tables_that_disagree_give_nothing() {
        let sizes = [1, 1, 2, 1, 1, 3, 1, 1, 5];
        let bytecode = [2, 9, WIDE, 2, 9, 9, 2, 9];
        assert_eq!(
            pair_up(&[20, 4, 0x80, 1, 7], &bytecode, &sizes).unwrap(),
            [(0, -1), (20, 0), (24, 2), (152, 6)]
        );
        assert_eq!(pair_up(&[20, 4, 7], &bytecode, &sizes), None);
        assert_eq!(pair_up(&[20, 4, 7, 7, 7], &bytecode, &sizes), None);
    }
}
