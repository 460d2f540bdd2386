//! Real programs, built from source, against what binutils and the compilers' own tools say of them.

mod damage;
mod debug_files;
mod inlined_names;
mod jit;
#[cfg(target_arch = "x86_64")]
mod limits;
mod lines;
mod memory;
mod names;
#[cfg(target_arch = "x86_64")]
mod unwind;

use crate::{Catalog, Image};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use tempfile::TempDir;
use whycpu_address::LinkAddress;
use whycpu_profile::{Profile, Site};

/// A folder to build programs in.
struct Workshop(TempDir);

impl Workshop {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a shell command that must succeed. `$S` is the folder of sources.
    fn run(&self, script: &str) -> Vec<u8> {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script]).env("S", sources).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn text(&self, script: &str) -> String {
        String::from_utf8(self.run(script)).unwrap()
    }

    fn image(&self, name: &str) -> Arc<Image> {
        let path = self.path(name);
        Arc::new(Image::open(File::open(&path).unwrap(), &path, Path::new("/")).unwrap())
    }

    /// The start, size and raw name of each function that `nm` lists.
    fn functions(&self, name: &str) -> Vec<(LinkAddress, u64, String)> {
        let parse = |line: &str| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            [start, size, "t" | "T" | "W", name] => {
                Some((LinkAddress(hex(start)?), hex(size)?, name.to_owned()))
            }
            _ => None,
        };
        self.text(&format!("nm -S --defined-only {name}")).lines().filter_map(parse).collect()
    }

    fn address_of(&self, program: &str, function: &str) -> LinkAddress {
        self.functions(program).iter().find(|found| found.2 == function).expect(function).0
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim().trim_start_matches("0x"), 16).ok()
}

/// A profile with a site at each address.
fn profile_of(image: &Arc<Image>, addresses: impl IntoIterator<Item = LinkAddress>) -> Profile {
    let (mut profile, mut catalog) = (Profile::default(), Catalog::default());
    for address in addresses {
        let function = catalog.function(&mut profile, image, address);
        profile.functions[function].sites.push(Site::at(address, 1));
    }
    catalog.finish(&mut profile);
    profile
}
