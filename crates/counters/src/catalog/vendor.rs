//! The most used of the vendors' named events, for the core that this machine has.

use super::units::{Unit, parse_number};
use crate::event::{Definition, Source};

const INTEL: &str = include_str!("tables/intel.txt");
const AMD: &str = include_str!("tables/amd.txt");
const ARM: &str = include_str!("tables/arm.txt");

/// The design of a core, as the tables name it. `intel` and `arm` are any other design of that vendor.
pub(super) fn core_design(cpuinfo: &str) -> &'static str {
    let lines = || cpuinfo.lines().filter_map(|line| line.split_once(':'));
    let all = |key| lines().filter(move |(found, _)| found.trim() == key).map(|(_, value)| value.trim());
    let number = |key| all(key).next().and_then(parse_number).unwrap_or(0);
    match (all("vendor_id").next(), number("cpu family"), number("model")) {
        (Some("GenuineIntel"), 6, 0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6) => "skylake",
        (Some("GenuineIntel"), 6, 0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7) => "sunny",
        (Some("GenuineIntel"), 6, 0x8f | 0x97 | 0x9a | 0xb7 | 0xba | 0xbf | 0xcf) => "golden",
        // Redwood Cove keeps Golden Cove's codes.
        (Some("GenuineIntel"), 6, 0xaa | 0xac | 0xad | 0xae | 0xb5) => "golden",
        (Some("GenuineIntel"), ..) => "intel",
        (Some("AuthenticAMD"), 0x17, 0x30..) => "zen2",
        (Some("AuthenticAMD"), 0x19, 0x10..=0x1f | 0x60..) => "zen4",
        (Some("AuthenticAMD"), 0x19, _) => "zen3",
        (Some("AuthenticAMD"), 0x1a, 0..=0x2f | 0x40..=0x4f | 0x60..=0x7f) => "zen5",
        (Some("AuthenticAMD"), 0x17.., _) => "zen",
        _ if number("CPU implementer") == 0 => "",
        _ => {
            // Cortex-A57, A72 and A76, and Neoverse N1, V1, N2 and V2.
            let parts = ["0xd07", "0xd08", "0xd0b", "0xd0c", "0xd40", "0xd49", "0xd4f"];
            let listed =
                number("CPU implementer") == 0x41 && all("CPU part").all(|part| parts.contains(&part));
            if listed { "neoverse" } else { "arm" }
        }
    }
}

/// The rows of the table for `design`: name, code, the designs that have it, and description.
fn rows(design: &str) -> impl Iterator<Item = [&'static str; 4]> + use<> {
    let table = match design {
        "" => "",
        "arm" | "neoverse" => ARM,
        _ if design.starts_with("zen") => AMD,
        _ => INTEL,
    };
    table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        line.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().try_into().ok()
    })
}

pub(super) fn events(design: &str, cores: &[&Unit]) -> Vec<Definition> {
    let define = |[name, code, designs, description]: [&str; 4]| {
        let everywhere = designs == "all";
        (everywhere || designs.split(',').any(|listed| listed == design)).then_some(())?;
        let code = parse_number(code)?;
        // Intel's small cores share only the architectural events with its large ones.
        let having = cores.iter().filter(|core| everywhere || core.name != "cpu_atom");
        Some(Definition::new(
            name,
            description,
            Source::Vendor,
            having.map(|core| core.encoding(code)).collect(),
        ))
    };
    rows(design).filter_map(define).collect()
}

/// Words for an event that sysfs lists without any.
pub(super) fn describe(design: &str, name: &str) -> Option<&'static str> {
    rows(design).find(|[listed, ..]| *listed == name).map(|[.., description]| description)
}
