//! The catalogue of machines that are not here, each made of a few files.

use super::*;
use crate::event::Encoding;
use crate::metrics::RECIPES;
use std::collections::HashMap;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

struct Machine(TempDir);

impl Machine {
    fn x86(vendor: &str, family: u32, model: u32) -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.file(
            "proc/cpuinfo",
            &format!("vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n"),
        );
        machine
    }

    fn file(&self, path: &str, text: &str) -> PathBuf {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    fn unit(self, name: &str, number: u32, files: &[(&str, &str)]) -> Self {
        let layout = [
            ("format/event", "config:0-7,32-35"),
            ("format/umask", "config:8-15"),
            ("format/edge", "config:18"),
        ];
        let more = [
            ("format/cmask", "config:24-31"),
            ("format/ldlat", "config1:0-15"),
            ("type", &number.to_string()),
        ];
        for (file, text) in layout.iter().chain(&more).chain(files) {
            self.file(&format!("sys/bus/event_source/devices/{name}/{file}"), &format!("{text}\n"));
        }
        self
    }

    fn catalog(&self) -> Catalog {
        Catalog::at(self.0.path(), Vec::new())
    }

    fn encodings(&self, typed: &str) -> Vec<Encoding> {
        self.catalog().parse(typed).unwrap().remove(0).definition.encodings
    }

    fn error(&self, typed: &str) -> String {
        self.catalog().parse(typed).unwrap_err().to_string()
    }
}

fn server() -> Machine {
    let reads = [("events/cas_count_read", "event=0x04,umask=0x03"), ("events/cas_count_read.scale", "0.5")];
    let controller = [&reads[..], &[("events/cas_count_read.unit", "MiB"), ("cpumask", "0,8")]].concat();
    Machine::x86("GenuineIntel", 6, 0x8f)
        .unit(
            "cpu",
            4,
            &[("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"), ("events/cpu-cycles", "event=0x3c")],
        )
        .unit("uncore_imc_0", 20, &controller)
        .unit("uncore_imc_1", 21, &controller)
}

fn hybrid() -> Machine {
    Machine::x86("GenuineIntel", 6, 0x97).unit("cpu_core", 4, &[("cpus", "0-1")]).unit(
        "cpu_atom",
        8,
        &[("cpus", "2-3")],
    )
}

#[test]
fn perfs_spellings_give_perfs_codes() {
    let machine = server();
    for (typed, unit_type, config) in [
        ("cpu-cycles", 0, 0),
        ("Branch-Misses", 0, 5),
        ("cs", 1, 3),
        ("cycles/period=1000/u", 0, 0),
        ("L1-dcache-load-misses", 3, 0x1_0000),
        ("l1d-write-miss", 3, 0x1_0100),
        ("dTLB-misses", 3, 0x1_0003),
        ("LLC-prefetches:uk", 3, 0x202),
        ("r1a8", 4, 0x1a8),
        ("cpu/r1a8/", 4, 0x1a8),
        ("cpu/event=0xa8, umask=1,edge,cmask=0x2/k", 4, 0x0204_01a8),
        ("cpu/event=0x18e/", 4, 0x1_0000_008e),
        ("cpu/config=77/", 4, 77),
        ("cpu/mem-loads,umask=2/", 4, 0x2cd),
        ("UOPS_ISSUED.ANY", 4, 0x1ae),
        ("cpu/uops_issued.any,cmask=1/", 4, 0x0100_01ae),
    ] {
        let found: Vec<_> =
            machine.encodings(typed).iter().map(|own| (own.unit_type, own.config[0])).collect();
        assert_eq!(found, [(unit_type, config)], "{typed}");
    }
    assert_eq!(machine.encodings("mem-loads")[0].config, [0x1cd, 3, 0, 0]);
    let watch = machine.encodings("mem:0x1000/8:w:u,cs").remove(0);
    assert_eq!((watch.unit_type, watch.config, watch.breakpoint_access), (5, [0, 0x1000, 8, 0], 2));
}

#[test]
fn a_list_keeps_names_braces_and_modes() {
    let events = server().catalog().parse("cycles:k, {r1a8,cpu/event=1,name=mine/}:u,\r\ncs").unwrap();
    let describe = |event: &crate::EventSpec| {
        let attributes = event.definition.encodings[0].attributes(event.modifiers);
        (event.typed.clone(), event.braces.is_some(), attributes.exclude_user(), attributes.exclude_kernel())
    };
    let expected =
        [("cycles:k", false, 1, 0), ("r1a8:u", true, 0, 1), ("mine:u", true, 0, 1), ("cs", false, 0, 0)];
    assert_eq!(
        events.iter().map(describe).collect::<Vec<_>>(),
        expected.map(|(a, b, c, d)| (a.to_owned(), b, c, d))
    );
}

#[test]
fn a_mistake_is_named() {
    let machine = server();
    for (typed, message) in [
        ("instrctions", "did you mean instructions?"),
        ("context_switches", "did you mean context-switches?"),
        ("uops_isued.any:u", "did you mean uops_issued.any?"),
        ("iTLB-stores", "unknown event"),
        ("cycles:x", "modifiers"),
        ("cpu/event=0x1000/", "does not fit the 12 bits"),
        ("cpu/evnt=1/", "its terms are cmask, edge, event"),
        ("cpu/event=ten/", "not a number"),
        ("gpu/event=1/", "only cpu, uncore_imc"),
        ("cpu/event=1", "closing /"),
        ("{cycles", "closing }"),
        ("{{cycles}}", "braces"),
        ("mem:here", "mem:ADDRESS"),
        (",", "no event"),
    ] {
        assert!(machine.error(typed).contains(message), "{typed}: {}", machine.error(typed));
    }
}

#[test]
fn the_instances_of_a_device_are_one_event() {
    let machine = server();
    for typed in ["uncore_imc/cas_count_read/", "imc/cas_count_read/", "cas_count_read"] {
        let event = machine.catalog().parse(typed).unwrap().remove(0).definition;
        let found: Vec<_> =
            event.encodings.iter().map(|own| (own.unit_type, own.config[0], own.cpus.clone())).collect();
        assert_eq!(found, [20, 21].map(|unit_type| (unit_type, 0x304, Some(vec![0, 8]))));
        assert_eq!((event.unit.as_str(), event.scale), ("MiB", 0.5));
    }
    let names: Vec<String> =
        machine.catalog().events().unwrap().into_iter().map(|event| event.name).collect();
    assert_eq!(names.iter().filter(|name| name.contains("cas_count")).count(), 1);
    assert!(names.contains(&"mem-loads".into()) && !names.contains(&"cpu-cycles".into()));
}

#[test]
fn a_hybrid_processor_counts_on_both_kinds_of_core() {
    let machine = hybrid();
    let codes = |typed| -> Vec<_> {
        machine
            .encodings(typed)
            .into_iter()
            .map(|own| (own.unit_type, own.config[0], own.cpus.unwrap()[0]))
            .collect()
    };
    assert_eq!(codes("instructions"), [(0, 4 << 32 | 1, 0), (0, 8 << 32 | 1, 2)]);
    assert_eq!(codes("cpu_atom/instructions/"), [(0, 8 << 32 | 1, 2)]);
    assert_eq!(codes("inst_retired.any"), [(4, 0xc0, 0), (8, 0xc0, 2)]);
    assert_eq!(codes("baclears.any"), [(4, 0x160, 0)]);
}

#[test]
fn whole_tables_are_read_as_the_vendors_write_them() {
    let machine = server();
    let intel = r#"{"Events": [
        {"EventName": "A.B", "EventCode": "0x2A,0x2B", "UMask": "0x01", "CounterMask": "2", "MSRValue": "0x10001"},
        {"EventName": "FIXED", "EventCode": "0x00", "UMask": "0x01"},
        {"EventName": "UNC", "EventCode": "0x01", "Unit": "CHA"}]}"#;
    machine.file("tables/intel.json", &format!("\u{feff}{}", intel.replace('\n', "\r\n")));
    machine.file(
        "tables/amd.json",
        r#"[{"EventName": "wide", "EventCode": "0x1a0", "UMask": "0x1e"}, {"MetricName": "m"}]"#,
    );
    machine.file("tables/arm.json", r#"{"events": [{"code": 16389, "name": "STALL_BACKEND_MEM"}]}"#);
    let folder = machine.0.path().join("tables");
    let catalog = Catalog::at(machine.0.path(), vec![folder.clone()]);
    let config = |name| catalog.find(name).unwrap().map(|event| event.encodings[0].config);
    assert_eq!(config("a.b"), Some([0x0200_012a, 0x1_0001, 0, 0]));
    assert_eq!(
        ["fixed", "wide", "stall_backend_mem"].map(|name| config(name).unwrap()[0]),
        [0xc0, 0x1_0000_1ea0, 0x4005]
    );
    assert_eq!(config("unc"), None);

    for (text, message) in [
        (r#"[{"EventName": "wide", "EventCode": "1"}]"#, "another code"),
        ("[1,", "line 1"),
        (r#"[{"EventName": "a", "EventCode": "1", "UMask": "0xg"}]"#, "UMask of a"),
    ] {
        let catalog = Catalog::at(machine.0.path(), vec![folder.clone(), machine.file("other.json", text)]);
        assert!(catalog.find("wide").unwrap_err().to_string().contains(message));
    }
}

#[test]
fn tracepoints_match_patterns() {
    let machine = server();
    for (id, name) in ["sched/sched_switch", "sched/sched_wakeup", "irq/softirq_entry"].iter().enumerate() {
        machine.file(&format!("events/{name}/id"), &id.to_string());
    }
    let count =
        |subsystems, names| tracepoints::matching(&machine.0.path().join("events"), subsystems, names).len();
    assert_eq!(
        [count("*", "*"), count("sched", "*w*"), count("s?hed", "*itch"), count("sched", "sched")],
        [3, 2, 1, 0]
    );
}

#[test]
fn every_formula_names_events_that_some_machine_has() {
    let machines = [("GenuineIntel", 6, 0x6a), ("GenuineIntel", 6, 0xad), ("AuthenticAMD", 0x1a, 2)];
    let machines = machines.map(|(vendor, family, model)| Machine::x86(vendor, family, model));
    let catalogs = machines.each_ref().map(Machine::catalog);
    for design in ["neoverse", "skylake", "zen4", "zen5"] {
        for name in RECIPES
            .iter()
            .flat_map(|recipe| recipe.formulas(move || design))
            .flat_map(|formula| formula.events())
        {
            let on_x86 = catalogs
                .iter()
                .any(|catalog| catalog.find(name).unwrap().is_some_and(|event| event.name == name));
            assert!(on_x86 || vendor::describe("neoverse", name).is_some(), "{name}");
        }
    }
}

#[test]
#[ignore = "needs perf"]
fn the_vendor_tables_agree_with_perfs() {
    for (vendor, family, model) in [
        ("GenuineIntel", 6, 0x55),
        ("GenuineIntel", 6, 0x6a),
        ("GenuineIntel", 6, 0x8f),
        ("AuthenticAMD", 0x17, 0x31),
        ("AuthenticAMD", 0x19, 0x01),
    ] {
        let machine = Machine::x86(vendor, family, model).unit("cpu", 4, &[]);
        let mut perf = Command::new("perf");
        perf.args(["list", "--details", "pmu"]).env("SYSFS_PATH", machine.0.path().join("sys"));
        let listing =
            perf.env("PERF_CPUID", format!("{vendor}-{family}-{model:X}-4")).output().unwrap().stdout;
        let (mut name, mut terms) = ("", HashMap::new());
        for line in str::from_utf8(&listing).unwrap().lines() {
            match line.strip_prefix("  ").and_then(|rest| rest.split(' ').next()) {
                Some("") if line.trim().starts_with("cpu/") => _ = terms.insert(name, line.trim()),
                Some("") | None => {}
                Some(first) => name = first,
            }
        }
        let catalog = machine.catalog();
        let ours = catalog.vendor_events().unwrap();
        let shared: Vec<_> =
            ours.iter().filter_map(|event| Some((event, *terms.get(&*event.name)?))).collect();
        assert!(
            shared.len() * 10 > ours.len() * 9,
            "perf knows {} of {} on model {model:#x}",
            shared.len(),
            ours.len()
        );
        for (event, terms) in shared {
            assert_eq!(event.encodings, machine.encodings(terms), "{} on model {model:#x}", event.name);
        }
    }
}
