//! The part of pprof's profile.proto that whycpu reads and writes. Its int64 and uint64 are the same on the wire.
//!
//! A text is an index into [`File::strings`]. Ids start at 1, and 0 means none.

use prost::Message;

/// The field of a file that holds its samples. They are most of it, so they are read and written one at a time.
pub const SAMPLE_TAG: u32 = 2;
/// The field of [`File::strings`].
pub const STRING_TAG: u32 = 6;

/// A whole file, but for its samples.
#[derive(Message)]
pub struct File {
    /// What each value of a sample is.
    #[prost(message, repeated, tag = "1")]
    pub sample_types: Vec<ValueType>,
    /// The program's first, then its libraries'.
    #[prost(message, repeated, tag = "3")]
    pub mappings: Vec<Mapping>,
    /// The places that stacks consist of.
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    /// The functions at those places.
    #[prost(message, repeated, tag = "5")]
    pub functions: Vec<Function>,
    /// All texts. The first is empty.
    #[prost(string, repeated, tag = "6")]
    pub strings: Vec<String>,
    /// A regular expression for the frames that a viewer should hide.
    #[prost(uint64, tag = "7")]
    pub drop_frames: u64,
    /// When the profile began, since 1970.
    #[prost(uint64, tag = "9")]
    pub time_nanos: u64,
    /// How long it lasted.
    #[prost(uint64, tag = "10")]
    pub duration_nanos: u64,
    /// What the period counts.
    #[prost(message, optional, tag = "11")]
    pub period_type: Option<ValueType>,
    /// How much of that lies between two samples.
    #[prost(uint64, tag = "12")]
    pub period: u64,
    /// Texts for the user.
    #[prost(uint64, repeated, tag = "13")]
    pub comments: Vec<u64>,
    /// The kind of the value that a viewer starts with. Without one, that is the last.
    #[prost(uint64, tag = "14")]
    pub default_sample_type: u64,
}

/// What a value counts.
#[derive(Message)]
pub struct ValueType {
    /// Such as `cpu` or `alloc_space`.
    #[prost(uint64, tag = "1")]
    pub kind: u64,
    /// Such as `nanoseconds`, `bytes` or `count`.
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

/// A stack with its costs.
#[derive(Message)]
pub struct Sample {
    /// The ids of its locations, innermost first.
    #[prost(uint64, repeated, tag = "1")]
    pub locations: Vec<u64>,
    /// One for each sample type.
    #[prost(uint64, repeated, tag = "2")]
    pub values: Vec<u64>,
    /// What else is known of it, such as its thread.
    #[prost(message, repeated, tag = "3")]
    pub labels: Vec<Label>,
}

/// A named text or number.
#[derive(Clone, Message)]
pub struct Label {
    /// Its name.
    #[prost(uint64, tag = "1")]
    pub key: u64,
    /// Its value, if that is a text.
    #[prost(uint64, tag = "2")]
    pub text: u64,
    /// Its value, if that is a number.
    #[prost(uint64, tag = "3")]
    pub number: u64,
}

/// An executable or a library in memory.
#[derive(Message)]
pub struct Mapping {
    /// What locations call it.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Its lowest address.
    #[prost(uint64, tag = "2")]
    pub start: u64,
    /// The offset in the file that is mapped there.
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    /// The path of the file.
    #[prost(uint64, tag = "5")]
    pub path: u64,
    /// The build id of the file.
    #[prost(uint64, tag = "6")]
    pub build_id: u64,
    /// Whether its locations have names already.
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
}

/// A place in the code.
#[derive(Message)]
pub struct Location {
    /// What samples call it.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// The id of its mapping.
    #[prost(uint64, tag = "2")]
    pub mapping: u64,
    /// The address of the instruction.
    #[prost(uint64, tag = "3")]
    pub address: u64,
    /// The functions that are inlined there, innermost first, and then the one that holds them.
    #[prost(message, repeated, tag = "4")]
    pub lines: Vec<Line>,
}

/// A line of a function.
#[derive(Message)]
pub struct Line {
    /// The id of the function.
    #[prost(uint64, tag = "1")]
    pub function: u64,
    /// The line, from 1.
    #[prost(uint64, tag = "2")]
    pub line: u64,
}

/// A function of the source.
#[derive(Message)]
pub struct Function {
    /// What lines call it.
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Its demangled name.
    #[prost(uint64, tag = "2")]
    pub name: u64,
    /// Its symbol.
    #[prost(uint64, tag = "3")]
    pub system_name: u64,
    /// Its source file.
    #[prost(uint64, tag = "4")]
    pub path: u64,
    /// Its first line.
    #[prost(uint64, tag = "5")]
    pub start_line: u64,
}
