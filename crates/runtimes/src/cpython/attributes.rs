//! The attributes of an instance of a Python class.
//!
//! An instance has a dictionary, or from 3.11 on may have only an array of values, whose keys its class keeps. Offsets
//! count from the end of an object's header, which is longer without the GIL.

use super::layout::Layout;
use super::remote::Remote;

const MAX_ATTRIBUTES: u64 = 256;
/// `tp_dictoffset` in a type.
const DICTIONARY_OFFSET: u64 = 272;
/// `ma_keys` and `ma_values` in a dictionary.
const KEYS: u64 = 16;
const VALUES: u64 = 24;
/// The `dk_kind` of keys that are not all strings, whose entries begin with a hash.
const GENERAL_KEYS: u8 = 0;

/// Where the attributes of one instance are.
struct Attributes {
    /// Its `PyDictKeysObject`.
    keys: u64,
    /// Its `PyDictValues`, unless the values lie beside the keys.
    values: Option<u64>,
}

/// The entries of a `PyDictKeysObject`.
struct Entries {
    first_key: u64,
    stride: u64,
    count: u64,
}

/// The object that is the attribute `name` of `instance`.
pub(super) fn find(remote: &mut Remote, instance: u64, name: &str) -> Option<u64> {
    let Attributes { keys, values } = attributes(remote, instance)?;
    let Entries { first_key, stride, count } = entries(remote, keys)?;
    let index = (0..count.min(MAX_ATTRIBUTES)).find(|index| {
        remote.pointer(first_key, index * stride).and_then(|key| remote.text(key)).as_deref() == Some(name)
    })?;
    let values_header = if remote.layout.minor >= 13 { 8 } else { 0 };
    match values {
        Some(values) => remote.pointer(values, values_header + 8 * index),
        None => remote.pointer(first_key, index * stride + 8),
    }
}

fn attributes(remote: &mut Remote, instance: u64) -> Option<Attributes> {
    let Layout { minor, is_free_threaded, object_type, .. } = remote.layout;
    let (header, class) = (object_type + 8, remote.pointer(instance, object_type)?);
    let dictionary = if minor == 10 {
        remote.word(class, header + DICTIONARY_OFFSET).and_then(|offset| remote.word(instance, offset))?
    } else {
        remote.word(instance.checked_sub(if is_free_threaded { 8 } else { 24 })?, 0)?
    };
    // 3.12 keeps the values' address there instead, less one.
    if dictionary != 0 && dictionary % 2 == 0 {
        let keys = remote.pointer(dictionary, header + KEYS)?;
        return Some(Attributes { keys, values: remote.pointer(dictionary, header + VALUES) });
    }
    // With the offset of `ht_cached_keys` in a type.
    let (values, shared_keys) = match minor {
        10 => return None,
        11 => (remote.pointer(instance.checked_sub(32)?, 0)?, 856),
        12 => (dictionary.checked_add(1)?, 864),
        13 | 14 => (instance.checked_add(header)?, 864),
        _ => (instance.checked_add(header)?, 872),
    };
    Some(Attributes { keys: remote.pointer(class, header + shared_keys)?, values: Some(values) })
}

/// The entries follow the fixed fields, which end with their number, and a hash table of indexes.
fn entries(remote: &mut Remote, keys: u64) -> Option<Entries> {
    let (fixed_bytes, index_bytes, has_hashes) = if remote.layout.minor == 10 {
        let slots = remote.word(keys, 8).filter(|&slots| slots <= 0xffff)?;
        (40, if slots <= 0xff { slots } else { 2 * slots }, true)
    } else {
        (32, 1 << remote.byte(keys, 9).filter(|&log| log < 32)?, remote.byte(keys, 10)? == GENERAL_KEYS)
    };
    let hash_bytes = if has_hashes { 8 } else { 0 };
    Some(Entries {
        first_key: keys.checked_add(fixed_bytes + index_bytes + hash_bytes)?,
        stride: hash_bytes + 16,
        count: remote.word(keys, fixed_bytes - 8)?,
    })
}
