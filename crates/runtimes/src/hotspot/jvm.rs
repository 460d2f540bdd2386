//! One JVM's memory, and the layout of its types.

use crate::runtime::{Target, Unsupported};
use std::ops::Deref;
use std::sync::Arc;
use whycpu_address::LoadBias;
use whycpu_os::process::ReadMemory;
use whycpu_symbols::{Image, JvmLayout, VmStructs};

/// The tables tell neither how frames are laid out nor how streams are encoded, so each version has to be checked.
const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];
const UNSUPPORTED: Unsupported = Unsupported("HotSpot 8, 11, 17, 21 and 25 on x86-64");

/// A running JVM. It dereferences to its memory.
pub(super) struct Jvm {
    target: Arc<dyn Target>,
    /// Such as 17.
    pub version: u32,
    /// Finds blobs, and names methods and classes.
    pub names: JvmLayout,
    pub code: CodeLayout,
    pub methods: MethodLayout,
    pub objects: ObjectLayout,
    pub threads: ThreadLayout,
}

/// The offsets of the fields of blobs and of the interpreter, and the addresses of variables.
pub(super) struct CodeLayout {
    pub frame_size: u64,
    pub frame_complete_offset: u64,
    pub stub_offset: u64,
    pub orig_pc_offset: u64,
    pub scopes_pcs_offset: u64,
    pub debug_info: DebugInfoLayout,
    pub pc_desc_size: u64,
    pub pc_desc_pc_offset: u64,
    pub pc_desc_scope: u64,
    /// Whether the compilers describe all their code, and not only its safepoints.
    pub describes_all_code: bool,
    pub call_stub_return_variable: u64,
    pub codelets_variable: u64,
    pub codelets_start: u64,
    pub codelets_length: u64,
    pub codelet_size: u64,
    pub codelet_description: u64,
}

/// The fields of an `nmethod` that lead to its debug information.
pub(super) enum DebugInfoLayout {
    /// Up to Java 21 it lies in the blob.
    Inside { scopes: ScopesField, dependencies_offset: u64, metadata_offset: u64 },
    /// In Java 25 it lies in two blocks of the C heap.
    Outside { immutable_data: u64, scopes_data_offset: u64, mutable_data: u64, relocation_size: u64 },
}

pub(super) enum ScopesField {
    Pointer(u64),
    Offset(u64),
}

/// The offsets of the fields of a `ConstMethod`, and of those that lead to one and to its source file.
pub(super) struct MethodLayout {
    pub const_method: u64,
    pub header_size: u64,
    pub size_in_words: u64,
    pub flags: u64,
    pub code_size: u64,
    pub pool_holder: u64,
    pub class_pool: u64,
    /// A field of the `InstanceKlass` before Java 17, and then of its `ConstantPool`.
    pub source_file_index: u64,
}

/// How objects refer to each other and to their classes, and where a class lists its fields.
pub(super) struct ObjectLayout {
    /// The variables with the base and the shift of references, if those are compressed.
    pub narrow_references: Option<[u64; 2]>,
    pub narrow_classes: Option<[u64; 2]>,
    pub has_compact_headers: bool,
    pub has_colored_pointers: bool,
    pub class: u64,
    pub superclass: u64,
    pub fields: FieldsLayout,
}

pub(super) enum FieldsLayout {
    /// Up to Java 17, six numbers of 16 bits for each field.
    Array { array: u64, count: u64 },
    /// From Java 21 on, a compressed stream.
    Stream(u64),
}

/// The offsets of the fields of a `JavaThread` and an `ObjectMonitor`.
pub(super) struct ThreadLayout {
    pub list: ThreadList,
    pub os_thread: u64,
    pub os_thread_id: u64,
    pub object: u64,
    pub stack_base: u64,
    pub stack_size: u64,
    pub last_java_sp: u64,
    pub last_java_fp: u64,
    pub pending_monitor: u64,
    pub waiting_monitor: u64,
    pub monitor_owner: u64,
    pub monitor_object: u64,
    /// From Java 21 on, the offsets of the top and the bottom of a thread's stack of locked objects.
    pub lock_stack: Option<(u64, u64)>,
    /// In Java 25 a monitor has its owner's number, and not its address.
    pub owner_id: Option<u64>,
    pub monitor_stack_locker: Option<u64>,
}

pub(super) enum ThreadList {
    Linked { variable: u64, next: u64 },
    Array { variable: u64, length: u64, threads: u64 },
}

impl Deref for Jvm {
    type Target = dyn ReadMemory;

    fn deref(&self) -> &Self::Target {
        &*self.target
    }
}

impl Jvm {
    pub fn open(target: &Arc<dyn Target>, image: &Image, bias: LoadBias) -> Result<Self, Unsupported> {
        let vm = VmStructs::read(&**target, image, bias).filter(|_| cfg!(target_arch = "x86_64"));
        vm.and_then(|vm| Self::of(target, &vm)).ok_or(UNSUPPORTED)
    }

    fn of(target: &Arc<dyn Target>, vm: &VmStructs) -> Option<Self> {
        let memory: &dyn ReadMemory = &**target;
        let version = match memory.int_in(vm.field("Abstract_VM_Version", "_vm_major_version")?, 0)? {
            // Java 8 has HotSpot 25, from the time when the two were numbered apart.
            25 if vm.field("CodeCache", "_heap").is_some() => 8,
            version => version,
        };
        let flags = vm.flags().filter(|_| VERSIONS.contains(&version))?;
        let flag = |name: &str| Some(memory.byte_in(*flags.get(name)?, 0)? != 0);
        Some(Self {
            target: Arc::clone(target),
            version,
            names: JvmLayout::of(vm)?,
            code: CodeLayout::of(vm, flag("DebugNonSafepoints")?)?,
            methods: MethodLayout::of(vm)?,
            objects: ObjectLayout::of(vm, version, flag)?,
            threads: ThreadLayout::of(vm)?,
        })
    }

    /// The pointer in a `field` of `object`, unless it is null.
    pub fn pointer(&self, object: u64, field: u64) -> Option<u64> {
        self.word_in(object, field).filter(|&pointer| pointer != 0)
    }

    /// The address that lies as far beyond `base` as a `field` of `object` says.
    pub fn beyond(&self, base: u64, object: u64, field: u64) -> Option<u64> {
        base.checked_add(self.int_in(object, field)?.into())
    }
}

impl CodeLayout {
    fn of(vm: &VmStructs, describes_all_code: bool) -> Option<Self> {
        let (blob, nmethod) = (|name| vm.field("CodeBlob", name), |name| vm.field("nmethod", name));
        let debug_info = match nmethod("_immutable_data") {
            Some(immutable_data) => DebugInfoLayout::Outside {
                immutable_data,
                scopes_data_offset: nmethod("_scopes_data_offset")?,
                mutable_data: blob("_mutable_data")?,
                relocation_size: blob("_relocation_size")?,
            },
            None => DebugInfoLayout::Inside {
                scopes: match vm.field("CompiledMethod", "_scopes_data_begin") {
                    Some(field) => ScopesField::Pointer(field),
                    None => ScopesField::Offset(nmethod("_scopes_data_offset")?),
                },
                dependencies_offset: nmethod("_dependencies_offset")?,
                metadata_offset: nmethod("_metadata_offset")?,
            },
        };
        Some(Self {
            frame_size: blob("_frame_size")?,
            frame_complete_offset: blob("_frame_complete_offset")?,
            stub_offset: nmethod("_stub_offset")?,
            orig_pc_offset: nmethod("_orig_pc_offset")?,
            scopes_pcs_offset: nmethod("_scopes_pcs_offset")?,
            debug_info,
            pc_desc_size: vm.size("PcDesc").filter(|&size| size > 0)?,
            pc_desc_pc_offset: vm.field("PcDesc", "_pc_offset")?,
            pc_desc_scope: vm.field("PcDesc", "_scope_decode_offset")?,
            describes_all_code,
            call_stub_return_variable: vm.field("StubRoutines", "_call_stub_return_address")?,
            codelets_variable: vm.field("AbstractInterpreter", "_code")?,
            codelets_start: vm.field("StubQueue", "_stub_buffer")?,
            codelets_length: vm.field("StubQueue", "_queue_end")?,
            codelet_size: vm.field("InterpreterCodelet", "_size")?,
            codelet_description: vm.field("InterpreterCodelet", "_description")?,
        })
    }
}

impl MethodLayout {
    fn of(vm: &VmStructs) -> Option<Self> {
        let field = |name| vm.field("ConstMethod", name);
        let source_file = |kind| vm.field(kind, "_source_file_name_index");
        Some(Self {
            const_method: vm.field("Method", "_constMethod")?,
            header_size: vm.size("ConstMethod").filter(|&size| size < 256)?,
            size_in_words: field("_constMethod_size")?,
            flags: field("_flags").or(field("_flags._flags"))?,
            code_size: field("_code_size")?,
            pool_holder: vm.field("ConstantPool", "_pool_holder")?,
            class_pool: vm.field("InstanceKlass", "_constants")?,
            source_file_index: source_file("ConstantPool").or(source_file("InstanceKlass"))?,
        })
    }
}

impl ObjectLayout {
    fn of(vm: &VmStructs, version: u32, flag: impl Fn(&str) -> Option<bool>) -> Option<Self> {
        let is_on = |name| flag(name) == Some(true);
        let narrow = |kind: &str, structure: &str| {
            let [base, shift] = ["_base", "_shift"].map(|name| {
                let nested = format!("{structure}.{name}");
                vm.field(kind, name).or(vm.field(kind, &nested)).or(vm.field("Universe", &nested))
            });
            Some([base?, shift?])
        };
        let class = |name| vm.field("InstanceKlass", name);
        Some(Self {
            narrow_references: Some(narrow("CompressedOops", "_narrow_oop")?)
                .filter(|_| is_on("UseCompressedOops")),
            narrow_classes: Some(narrow("CompressedKlassPointers", "_narrow_klass")?)
                .filter(|_| is_on("UseCompressedClassPointers")),
            has_compact_headers: is_on("UseCompactObjectHeaders"),
            has_colored_pointers: is_on("UseZGC") && (version > 21 || is_on("ZGenerational")),
            class: vm.field("oopDesc", "_metadata._klass")?,
            superclass: vm.field("Klass", "_super")?,
            fields: match class("_fieldinfo_stream") {
                Some(stream) => FieldsLayout::Stream(stream),
                None => FieldsLayout::Array { array: class("_fields")?, count: class("_java_fields_count")? },
            },
        })
    }
}

impl ThreadLayout {
    fn of(vm: &VmStructs) -> Option<Self> {
        let thread = |name| vm.field("JavaThread", name).or(vm.field("Thread", name));
        let nested = |outer, kind, name| thread(outer)?.checked_add(vm.field(kind, name)?);
        let monitor = |name| vm.field("ObjectMonitor", name);
        let lock_stack = |name| nested("_lock_stack", "LockStack", name);
        Some(Self {
            list: match vm.field("Threads", "_thread_list") {
                Some(variable) => ThreadList::Linked { variable, next: thread("_next")? },
                None => ThreadList::Array {
                    variable: vm.field("ThreadsSMRSupport", "_java_thread_list")?,
                    length: vm.field("ThreadsList", "_length")?,
                    threads: vm.field("ThreadsList", "_threads")?,
                },
            },
            os_thread: thread("_osthread")?,
            os_thread_id: vm.field("OSThread", "_thread_id")?,
            object: thread("_threadObj")?,
            stack_base: thread("_stack_base")?,
            stack_size: thread("_stack_size")?,
            last_java_sp: nested("_anchor", "JavaFrameAnchor", "_last_Java_sp")?,
            last_java_fp: nested("_anchor", "JavaFrameAnchor", "_last_Java_fp")?,
            pending_monitor: thread("_current_pending_monitor")?,
            waiting_monitor: thread("_current_waiting_monitor")?,
            monitor_owner: monitor("_owner")?,
            monitor_object: monitor("_object")?,
            lock_stack: lock_stack("_top").zip(lock_stack("_base[0]")),
            owner_id: thread("_monitor_owner_id"),
            monitor_stack_locker: monitor("_stack_locker"),
        })
    }
}
