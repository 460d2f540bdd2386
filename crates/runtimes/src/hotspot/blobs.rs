//! The blobs of the code cache that stacks have led to.

use super::compiled::Compiled;
use super::interpreter::Interpreter;
use super::jvm::Jvm;
use super::methods::Methods;
use std::collections::BTreeMap;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_symbols::BlobHeader;

/// The table starts afresh at this size, so that memory stays flat in a long run.
const MAX_BLOBS: usize = 10_000;

/// A compiled method, the interpreter or a stub.
pub(super) struct Blob {
    pub header: BlobHeader,
    /// The size of its frame with the return address, or 0 if it has no fixed one.
    pub frame_bytes: u64,
    pub contents: Contents,
}

pub(super) enum Contents {
    Compiled(Compiled),
    Interpreter(Interpreter),
    Stub,
}

/// The blobs by the start of their code, with the batch that last found them there. No two overlap.
#[derive(Default)]
pub(super) struct Blobs(BTreeMap<RunAddress, (Rc<Blob>, u64)>);

impl Blobs {
    /// The blob at `address`. The JVM reuses its code cache, so it is checked once in each `batch`.
    pub fn at(
        &mut self,
        jvm: &Jvm,
        methods: &mut Methods,
        batch: u64,
        address: RunAddress,
    ) -> Option<Rc<Blob>> {
        let known = self.0.range_mut(..=address).next_back();
        if let Some((_, (blob, checked))) = known.filter(|(_, (blob, _))| blob.header.code.contains(&address))
        {
            // The last samples of a process are named after it has gone.
            let is_gone = || jvm.byte_in(address.0, 0).is_none();
            if *checked == batch || jvm.names.still_has(&**jvm, &blob.header) || is_gone() {
                *checked = batch;
                return Some(Rc::clone(blob));
            }
            // It ran a moment ago, so the samples of this batch may be of either blob.
            if *checked + 1 == batch {
                return None;
            }
        }
        let blob = Rc::new(Blob::read(jvm, methods, batch, address)?);
        let code = &blob.header.code;
        while let Some((&start, _)) =
            self.0.range(..code.end).next_back().filter(|(_, (old, _))| old.header.code.end > code.start)
        {
            self.0.remove(&start);
        }
        if self.0.len() >= MAX_BLOBS {
            self.0.clear();
        }
        self.0.insert(code.start, (Rc::clone(&blob), batch));
        Some(blob)
    }
}

impl Blob {
    fn read(jvm: &Jvm, methods: &mut Methods, batch: u64, address: RunAddress) -> Option<Self> {
        let header = jvm.names.blob_at(&**jvm, address)?;
        let words = jvm.int_in(header.address, jvm.code.frame_size)?.cast_signed();
        let contents = match header.method {
            Some((method, _)) => {
                Contents::Compiled(Compiled::read(jvm, &header, methods.at(jvm, batch, method)?)?)
            }
            None if header.kind == "Interpreter" => Contents::Interpreter(Interpreter::read(jvm)?),
            None => Contents::Stub,
        };
        Some(Self { header, frame_bytes: 8 * u64::try_from(words).unwrap_or(0), contents })
    }
}
