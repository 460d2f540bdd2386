//! Any bytes as an ELF file, with its symbols, DWARF and unwinding tables.
#![no_main]

use std::sync::Arc;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_profile::{Profile, Site, capture};
use whycpu_symbols::{Catalog, Code, Image, Registers, Unwinder};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(image) = Image::from_bytes("a", bytes.to_vec()).map(Arc::new) else { return };
    let _ = (image.find("main"), image.symbol("sink"), image.link_address(0));
    let addresses = (0..24).map(|step| image.entry_point() + 21 * step);
    let stack: Vec<u8> = addresses.clone().flat_map(|address| address.0.to_le_bytes()).collect();
    let (mut profile, mut catalog, mut unwinder) =
        (Profile::default(), Catalog::default(), Unwinder::default());
    for address in addresses {
        let _ = (image.is_entry(address), image.landing_pad(address));
        let registers = Registers::from_pointers(RunAddress(address.0), RunAddress(1 << 40));
        unwinder.unwind(
            |address| Code::Image(&image, LoadBias(0).linked(address)),
            registers,
            &stack,
            &mut Vec::new(),
        );
        let function = catalog.function(&mut profile, &image, address);
        profile.functions[function].sites.push(Site::at(address, 1));
    }
    catalog.finish(&mut profile);
    capture::decode(&capture::encode(&profile).unwrap()).unwrap();
});
