//! Every metric, as data.

use super::{Formula, Recipe};
use whycpu_profile::MetricUnit;

/// `over!(["a", -1 * "b"] / ["c"] on "zen4")` is (a - b) / c, on that design alone.
macro_rules! over {
    (@term $event:literal) => { (1.0, $event) };
    (@term $weight:literal * $event:literal) => { ($weight as f64, $event) };
    ([$($a:literal $(* $b:literal)?),+] / [$($c:literal $(* $d:literal)?),+] $(on $($design:literal)|+)?) => {
        Formula {
            dividend: &[$(over!(@term $a $(* $b)?)),+],
            divisor: &[$(over!(@term $c $(* $d)?)),+],
            designs: &[$($($design),+)?],
        }
    };
}

/// Every metric.
pub const RECIPES: &[Recipe] = &[
    Recipe {
        name: "cpus-used",
        group: "software",
        help: "How many CPUs the target kept busy, on average",
        unit: MetricUnit::Number,
        formulas: &[over!(["task-clock"] / ["elapsed"])],
    },
    Recipe {
        name: "migration-share",
        group: "software",
        help: "Moves to another CPU for each context switch; a move leaves the caches cold",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["cpu-migrations"] / ["context-switches"])],
    },
    Recipe {
        name: "instructions-per-cycle",
        group: "core",
        help: "Instructions completed in each cycle; below 1, the core mostly waits",
        unit: MetricUnit::Number,
        formulas: &[over!(["instructions"] / ["cycles"])],
    },
    Recipe {
        name: "frequency",
        group: "core",
        help: "Cycles for each second on a CPU; on a whole CPU, idle time lowers it",
        unit: MetricUnit::Hertz,
        formulas: &[over!([1e9 * "cycles"] / ["task-clock"]), over!([1e9 * "cycles"] / ["cpu-clock"])],
    },
    Recipe {
        name: "branch-share",
        group: "branch",
        help: "Share of instructions that are branches",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["branches"] / ["instructions"]), over!(["br_retired"] / ["instructions"])],
    },
    Recipe {
        name: "branch-miss-rate",
        group: "branch",
        help: "Share of branches that were mispredicted; each costs some 15 cycles",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["branch-misses"] / ["branches"]), over!(["br_mis_pred"] / ["br_pred"])],
    },
    Recipe {
        name: "btb-hit-rate",
        group: "branch",
        help: "Share of branches that the branch target buffer knew, so that the decoder did not restart fetch",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(["branches", -1 * "baclears.any"] / ["branches"]),
            over!(["branches", -1 * "bp_de_redirect"] / ["branches"]),
        ],
    },
    Recipe {
        name: "code-cache-miss-rate",
        group: "cache",
        help: "Share of fetches that missed the level 1 code cache",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(
                ["ic_tag_hit_miss.instruction_cache_miss"]
                    / ["ic_tag_hit_miss.all_instruction_cache_accesses"]
            ),
            over!(["L1-icache-load-misses"] / ["L1-icache-loads"]),
        ],
    },
    Recipe {
        name: "code-cache-mpki",
        group: "cache",
        help: "Misses in the level 1 code cache for each thousand instructions",
        unit: MetricUnit::Number,
        formulas: &[over!([1000 * "L1-icache-load-misses"] / ["instructions"])],
    },
    Recipe {
        name: "data-cache-read-miss-rate",
        group: "cache",
        help: "Share of reads that missed the level 1 data cache",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(["l1d_cache_refill_rd"] / ["l1d_cache_rd"]),
            over!(["L1-dcache-load-misses"] / ["L1-dcache-loads"]),
        ],
    },
    Recipe {
        name: "data-cache-write-miss-rate",
        group: "cache",
        help: "Share of writes that missed the level 1 data cache",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(["l1d_cache_refill_wr"] / ["l1d_cache_wr"]),
            over!(["L1-dcache-store-misses"] / ["L1-dcache-stores"]),
        ],
    },
    Recipe {
        name: "data-cache-miss-rate",
        group: "cache",
        help: "Share of reads and writes that missed the level 1 data cache",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(["l1d_cache_refill"] / ["l1d_cache"]),
            over!(["l1d.replacement"] / ["L1-dcache-loads", "L1-dcache-stores"]),
            over!(
                ["L1-dcache-load-misses", "L1-dcache-store-misses"] / ["L1-dcache-loads", "L1-dcache-stores"]
            ),
            over!(
                ["ls_dmnd_fills_from_sys.all"]
                    / ["ls_dispatch.ld_dispatch", "ls_dispatch.store_dispatch", "ls_dispatch.ld_st_dispatch"]
            ),
        ],
    },
    Recipe {
        name: "last-level-miss-rate",
        group: "cache",
        help: "Share of reads of the last-level cache that went on to memory",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(["LLC-load-misses"] / ["LLC-loads"]),
            over!(
                ["ls_dmnd_fills_from_sys.dram_io_near", "ls_dmnd_fills_from_sys.dram_io_far"]
                    / ["ls_dmnd_fills_from_sys.all", -1 * "ls_dmnd_fills_from_sys.local_l2"]
            ),
        ],
    },
    Recipe {
        name: "cache-miss-rate",
        group: "cache",
        help: "Share of cache-references that missed: the last level on Intel, L2 on AMD, L1 data on Arm",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["cache-misses"] / ["cache-references"])],
    },
    Recipe {
        name: "snoop-hit-rate",
        group: "cache",
        help: "Share of snoops for loads that found the line in another core; high when cores share data",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(
                ["mem_load_l3_hit_retired.xsnp_hit", "mem_load_l3_hit_retired.xsnp_hitm"]
                    / [
                        "mem_load_l3_hit_retired.xsnp_hit",
                        "mem_load_l3_hit_retired.xsnp_hitm",
                        "mem_load_l3_hit_retired.xsnp_miss"
                    ]
            ),
            over!(
                ["mem_load_l3_hit_retired.xsnp_no_fwd", "mem_load_l3_hit_retired.xsnp_fwd"]
                    / [
                        "mem_load_l3_hit_retired.xsnp_no_fwd",
                        "mem_load_l3_hit_retired.xsnp_fwd",
                        "mem_load_l3_hit_retired.xsnp_miss"
                    ]
            ),
        ],
    },
    Recipe {
        name: "data-tlb-miss-rate",
        group: "tlb",
        help: "Share of reads of the data TLB that missed; on AMD, of its second level. Huge pages lower it",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["dTLB-load-misses"] / ["dTLB-loads"])],
    },
    Recipe {
        name: "code-tlb-miss-rate",
        group: "tlb",
        help: "Share of lookups in the code TLB that missed; on x86, in its second level",
        unit: MetricUnit::Ratio,
        // On x86, iTLB-loads counts the hits in the second level.
        formulas: &[
            over!(["iTLB-load-misses"] / ["iTLB-loads"] on "arm" | "neoverse"),
            over!(["iTLB-load-misses"] / ["iTLB-loads", "iTLB-load-misses"]
                on "skylake" | "sunny" | "zen" | "zen2" | "zen3" | "zen4" | "zen5"),
        ],
    },
    Recipe {
        name: "code-tlb-mpki",
        group: "tlb",
        help: "Misses in the code TLB for each thousand instructions",
        unit: MetricUnit::Number,
        formulas: &[over!([1000 * "iTLB-load-misses"] / ["instructions"])],
    },
    Recipe {
        name: "issue-slot-use",
        group: "pipeline",
        help: "Share of the core's issue slots that carried an operation of this thread",
        unit: MetricUnit::Ratio,
        formulas: &[
            over!(["uops_issued.any"] / ["topdown.slots_p"]),
            over!(["uops_issued.any"] / [4 * "cycles"] on "skylake"),
            over!(["de_src_op_disp.all"] / [6 * "cycles"] on "zen4"),
            over!(["de_src_op_disp.all"] / [8 * "cycles"] on "zen5"),
            over!(["op_spec"] / ["op_spec", "stall_slot"]),
        ],
    },
    Recipe {
        name: "frontend-stall-share",
        group: "pipeline",
        help: "Share of cycles in which no instruction was delivered",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["stalled-cycles-frontend"] / ["cycles"])],
    },
    Recipe {
        name: "backend-stall-share",
        group: "pipeline",
        help: "Share of cycles in which instructions waited for data or a unit",
        unit: MetricUnit::Ratio,
        formulas: &[over!(["stalled-cycles-backend"] / ["cycles"])],
    },
];
