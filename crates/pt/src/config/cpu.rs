//! Processor models, and the errata of each.

use super::number;
use std::str::FromStr;

/// An Intel processor model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu {
    /// The family.
    pub family: u16,
    /// The model.
    pub model: u8,
    /// The stepping.
    pub stepping: u8,
}

impl FromStr for Cpu {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let mut parts = text.split('/').map(|part| number(part.trim()));
            let cpu = Self {
                family: parts.next()??.try_into().ok()?,
                model: parts.next()??.try_into().ok()?,
                stepping: parts.next().unwrap_or(Some(0))?.try_into().ok()?,
            };
            parts.next().is_none().then_some(cpu)
        };
        parse().ok_or("expected FAMILY/MODEL or FAMILY/MODEL/STEPPING, such as 6/151/2")
    }
}

/// The errata whose workaround could misread a correct trace, and so applies only where it is needed.
///
/// BDM70, SKD010, APL11 and APL12 leave packet sequences that no correct trace has, so the flow decoder
/// accepts those from any processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Errata {
    /// The branch just before a transaction's abort may be logged with a wrong target.
    pub bdm64: bool,
    /// An OVF packet may overwrite the second byte of a CYC packet.
    pub skd007: bool,
    /// A VM entry that ends tracing may send a needless FUP packet.
    pub skd022: bool,
    /// A direct branch that leaves a filter range may send TIP.PGD without its target.
    pub skl014: bool,
    /// A CYC packet just before a PSB may be dropped.
    pub skl168: bool,
    /// In a guest with a scaled time stamp, a TMA packet is corrupt and one byte too long.
    pub skz84: bool,
}

const BROADWELL: &[u8] = &[61, 71, 79, 86];
const SKYLAKE: &[u8] = &[78, 94, 142, 158, 165, 166];
const SKYLAKE_TO_ICE_LAKE_SERVER: &[u8] = &[85, 106, 108];
const LATER_SERVER: &[u8] = &[143, 173, 174, 207];
const CANNON_TO_ROCKET_LAKE: &[u8] = &[102, 125, 126, 140, 141, 167, 168];
const HYBRID: &[u8] = &[151, 154, 170, 172, 181, 183, 186, 189, 191, 197, 198, 204, 213];

impl Cpu {
    /// The errata that Intel lists for this model.
    pub fn errata(self) -> Errata {
        let among = |models: &[u8]| self.family == 6 && models.contains(&self.model);
        let later_server = among(LATER_SERVER) || (self.family, self.model) == (19, 1);
        let hybrid = among(HYBRID) || matches!((self.family, self.model), (18, 1 | 3));
        let skl014 = among(SKYLAKE) || among(SKYLAKE_TO_ICE_LAKE_SERVER) || among(CANNON_TO_ROCKET_LAKE);
        Errata {
            bdm64: among(BROADWELL),
            skd007: among(SKYLAKE),
            skd022: skl014 || later_server || hybrid,
            skl014,
            skl168: among(SKYLAKE),
            skz84: among(SKYLAKE_TO_ICE_LAKE_SERVER) || later_server,
        }
    }
}
