//! Where exceptions land, by the call-site tables of the Itanium C++ ABI, which Rust uses too.

use super::Image;
use crate::elf::Reader;
use gimli::{LittleEndian, Reader as _, constants};
use whycpu_address::LinkAddress;

impl Image {
    /// Where an exception continues that passes through the call which returns to `return_address`.
    pub fn landing_pad(&self, return_address: LinkAddress) -> Option<LinkAddress> {
        let call = return_address - 1;
        let (start, table) = self.eh_frame()?.exception_table(call)?;
        let pad = find_pad(Reader::new(self.bytes_at(table)?, LittleEndian), call - start).ok()??;
        Some(start + pad)
    }
}

/// The pad of the call at `offset`. Both count from the start of the function.
fn find_pad(mut table: Reader, offset: u64) -> gimli::Result<Option<u64>> {
    let is_omitted =
        |table: &mut Reader| table.read_u8().map(|encoding| encoding == constants::DW_EH_PE_omit.0);
    if !is_omitted(&mut table)? {
        return Ok(None);
    }
    if !is_omitted(&mut table)? {
        table.read_uleb128()?;
    }
    let (encoding, length) = (constants::DwEhPe(table.read_u8()?), table.read_uleb128()?);
    let mut sites = table.split(length as usize)?;
    let field = |sites: &mut Reader| match encoding {
        constants::DW_EH_PE_uleb128 => sites.read_uleb128(),
        _ => sites.read_u32().map(u64::from),
    };
    while !sites.is_empty() {
        let (start, length, pad) = (field(&mut sites)?, field(&mut sites)?, field(&mut sites)?);
        let _action = sites.read_uleb128()?;
        if offset.wrapping_sub(start) < length {
            return Ok((pad != 0).then_some(pad));
        }
    }
    Ok(None)
}
