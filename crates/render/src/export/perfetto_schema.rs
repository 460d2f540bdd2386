//! The part of Perfetto's `trace.proto` that we write.

use prost::Message;

/// `sequence_flags`: this packet starts a sequence's interned data and defaults.
pub const STATE_CLEARED: u32 = 1;
/// `sequence_flags`: this packet refers to them.
pub const NEEDS_STATE: u32 = 2;
pub const SLICE_BEGIN: u32 = 1;
pub const SLICE_END: u32 = 2;

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,

    #[prost(message, optional, boxed, tag = "12")]
    pub interned: Option<Box<Interned>>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = "60")]
    pub track: Option<Box<TrackDescriptor>>,
    #[prost(message, optional, tag = "66")]
    pub sample: Option<PerfSample>,
}

/// A packet with only the fields of a slice, of which there are millions.
#[derive(Message)]
pub struct SlicePacket {
    #[prost(uint64, required, tag = "8")]
    pub timestamp: u64,
    #[prost(uint32, required, tag = "10")]
    pub sequence: u32,
    #[prost(message, required, tag = "11")]
    pub event: TrackEvent,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(uint32, tag = "9")]
    pub kind: u32,
    #[prost(uint64, tag = "10")]
    pub name_id: u64,
    #[prost(uint64, tag = "11")]
    pub track: u64,
}

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub parent: u64,
}

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(uint32, required, tag = "1")]
    pub pid: u32,
    #[prost(uint32, required, tag = "2")]
    pub tid: u32,
    #[prost(string, tag = "5")]
    pub name: String,
}

#[derive(Message)]
pub struct Interned {
    #[prost(message, repeated, tag = "2")]
    pub event_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "5")]
    pub function_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "6")]
    pub frames: Vec<Frame>,
    #[prost(message, repeated, tag = "7")]
    pub stacks: Vec<Callstack>,
    #[prost(message, repeated, tag = "17")]
    pub mapping_paths: Vec<InternedString>,
    #[prost(message, repeated, tag = "19")]
    pub mappings: Vec<Mapping>,
}

#[derive(Message)]
pub struct InternedString {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name_id: u64,
    #[prost(uint64, tag = "3")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "4")]
    pub address: u64,
}

#[derive(Message)]
pub struct Callstack {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Outermost first.
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub frame_ids: Vec<u64>,
}

#[derive(Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "7")]
    pub path_id: u64,
}

#[derive(Message)]
pub struct PerfSample {
    #[prost(uint32, required, tag = "2")]
    pub pid: u32,
    #[prost(uint32, required, tag = "3")]
    pub tid: u32,
    #[prost(uint64, tag = "4")]
    pub stack_id: u64,
}
