use super::{Workshop, profile_of};
use crate::{Code, Image, Registers, Unwinder, disassemble};
use std::sync::Arc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};

/// Does the same damage on every run.
#[derive(Default)]
pub(super) struct Vandal(u64);

impl Vandal {
    /// `WHYCPU_DAMAGE_ROUNDS` makes a test last longer than is `usual`.
    pub fn rounds(usual: usize) -> usize {
        std::env::var("WHYCPU_DAMAGE_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(0x9e37_79b9_7f4a_7c15);
        (self.0 >> 33) as usize % bound
    }

    pub fn damage(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(16) {
            // Counts and offsets lie near the start.
            let reach = 1 + self.below(bytes.len());
            let at = self.below(reach);
            let end = (at + 1 + self.below(8)).min(bytes.len());
            bytes[at..end].fill([0, 0xff, 0x7f, 0x80, self.below(256) as u8][self.below(5)]);
        }
    }
}

/// Asks an image all that can be asked, and tells how many of `addresses` have a name.
pub(super) fn question(bytes: Vec<u8>, addresses: &[LinkAddress]) -> usize {
    let Ok(image) = Image::from_bytes("a", bytes).map(Arc::new) else { return 0 };
    let _ =
        (image.find("main"), image.symbol("sink"), image.link_address(0x1000), image.code_segments().count());
    let stack: Vec<u8> = addresses.iter().flat_map(|address| address.0.to_le_bytes()).collect();
    let mut unwinder = Unwinder::default();
    for &address in addresses {
        let _ = (image.is_entry(address), image.is_plt(address), image.landing_pad(address + 1));
        let registers = Registers::from_pointers(RunAddress(address.0), RunAddress(1 << 40));
        unwinder.unwind(
            |address| Code::Image(&image, LoadBias(0).linked(address)),
            registers,
            &stack,
            &mut Vec::new(),
        );
    }
    // A capture must open again, whatever the files held.
    let capture = whycpu_profile::capture::encode(&profile_of(&image, addresses.iter().copied())).unwrap();
    whycpu_profile::capture::decode(&capture).unwrap();
    addresses.iter().filter(|&&address| image.known_name(address).is_some()).count()
}

/// Damages the headers and each section of the program `a` in turn.
fn batter(build: &str, rounds: usize) {
    let shop = Workshop::new();
    shop.run(build);
    let sound = std::fs::read(shop.path("a")).unwrap();
    let functions = shop.functions("a");
    let chosen = functions.iter().step_by(functions.len() / 20 + 1);
    let addresses: Vec<_> = chosen.flat_map(|&(start, size, _)| [start, start + size / 2]).collect();
    assert_eq!(question(sound.clone(), &addresses), addresses.len());

    let image = shop.image("a");
    let sections = image
        .elf()
        .layout
        .sections
        .iter()
        .map(|section| section.file.start as usize..section.file.end as usize);
    let headers = [0..1024, crate::elf::u64_at(&sound, 0x28).unwrap() as usize..sound.len()];
    let parts: Vec<_> = sections.chain(headers).filter(|part| !part.is_empty()).collect();
    let mut vandal = Vandal::default();
    for part in parts.iter().cycle().take(Vandal::rounds(rounds) * parts.len()) {
        let mut bytes = sound.clone();
        vandal.damage(&mut bytes[part.clone()]);
        question(bytes, &addresses);
    }
    for part in &parts {
        question(sound[..part.start.midpoint(part.end)].to_vec(), &addresses);
    }
}

#[test]
fn no_damage_to_c_or_cpp_causes_a_panic() {
    batter("c++ -O2 -g $S/templates.cc -o a", 20);
    batter("c++ -O2 -g $S/scopes.cc -o a", 5);
    batter("cc -O2 -gdwarf-4 -gz -Wl,--no-eh-frame-hdr $S/shapes.c -o a", 5);
    batter("cc -O2 -g $S/shapes.c -o b; objcopy --compress-debug-sections=zstd b a", 5);
}

#[test]
fn any_bytes_can_be_disassembled() {
    let mut vandal = Vandal::default();
    for _ in 0..Vandal::rounds(20) {
        let bytes: Vec<u8> = (0..1 << 16).map(|_| vandal.below(256) as u8).collect();
        for architecture in ["x86_64", "i686", "aarch64"] {
            let instructions = disassemble(architecture, LinkAddress::MAX - 999, &bytes);
            assert_eq!(instructions.iter().map(|instruction| instruction.length).sum::<usize>(), bytes.len());
        }
    }
}

#[test]
#[ignore = "needs go"]
fn no_damage_to_go_causes_a_panic() {
    batter("go build -ldflags=-w -o a $S/words.go", 20);
}

#[test]
fn a_file_that_is_cut_or_deleted_while_open_does_no_harm() {
    let shop = Workshop::new();
    shop.run("cc -O2 -g $S/shapes.c -o a; cp a deleted; cp a cut");
    let (main, deleted, cut) = (shop.address_of("a", "main"), shop.image("deleted"), shop.image("cut"));
    shop.run("rm deleted; : > cut");
    assert_eq!(profile_of(&deleted, [main]).functions.first().unwrap().name, "main");
    assert_eq!(profile_of(&cut, [main]).functions.first().unwrap().name, format!("cut+{main:#x}"));
}
