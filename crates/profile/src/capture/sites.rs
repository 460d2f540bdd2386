//! A function's sites as bytes. They are most of a capture, and each differs little from the one before.

use crate::{Id, Site, leb128};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

/// The address, cost, thread and location. An id counts from 1, so that 0 is none.
type Fields = [u64; 4];

pub fn serialize<S: Serializer>(sites: &[Site], serializer: S) -> Result<S::Ok, S::Error> {
    let mut bytes = Vec::with_capacity(sites.len() * 6);
    let mut previous = Fields::default();
    for site in sites {
        let fields = [site.address, site.cost, number_of(site.thread), number_of(site.location)];
        for (field, previous) in fields.into_iter().zip(previous) {
            leb128::put(&mut bytes, zigzag(field.wrapping_sub(previous).cast_signed()));
        }
        previous = fields;
    }
    serializer.serialize_bytes(&bytes)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Site>, D::Error> {
    unpack(Deserialize::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("a site is cut short"))
}

fn unpack(mut bytes: &[u8]) -> Option<Vec<Site>> {
    let mut fields = Fields::default();
    let numbers = bytes.iter().filter(|&&byte| byte < 0x80).count();
    let mut sites = Vec::with_capacity(numbers / fields.len());
    while !bytes.is_empty() {
        for field in &mut fields {
            *field = field.wrapping_add_signed(unzigzag(leb128::take(&mut bytes)?));
        }
        let [address, cost, thread, location] = fields;
        sites.push(Site { address, cost, thread: id_of(thread), location: id_of(location) });
    }
    Some(sites)
}

fn number_of<T>(id: Option<Id<T>>) -> u64 {
    id.map_or(0, |id| id.index() as u64 + 1)
}

fn id_of<T>(number: u64) -> Option<Id<T>> {
    number.checked_sub(1).map(|index| Id::new(index as usize))
}

/// Makes a small step a small number, whatever its sign.
fn zigzag(step: i64) -> u64 {
    (step << 1 ^ step >> 63).cast_unsigned()
}

fn unzigzag(number: u64) -> i64 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}
