//! What the names and stacks of a profile lack, and how to get it.

use crate::findings::{commonest, percent};
use crate::stacks::{JIT_MODULE, UNNAMED_CODE};
use rustc_hash::FxHashSet;
use whycpu_profile::{CUT_STACK, Context, Function, Id, Module, Profile, Sampling, is_jvm_source};
use whycpu_runtimes::{LANGUAGES, language_of_interpreter};
use whycpu_symbols::debuginfod;

/// Fewer samples say too little about where the time goes.
const FEW_SAMPLES: u64 = 10;

fn has_module(profile: &Profile, starts: &[&str]) -> bool {
    // A script has no base, and `node.rb` is no sign of Node.
    let mut binaries = profile.modules.iter().filter(|module| module.base.is_some());
    binaries.any(|module| starts.iter().any(|start| module.name.starts_with(start)))
}

fn is_java(profile: &Profile) -> bool {
    has_module(profile, &["libjvm", "java"])
}

/// Whether a JVM's own frames are being read.
fn has_java_methods(profile: &Profile) -> bool {
    profile.modules.iter().any(|module| is_jvm_source(&module.name))
}

pub fn cut_stacks(profile: &Profile, sampling: &Sampling) -> Option<String> {
    let samples = profile.total_cost();
    let cut = Some(samples - sampling.complete_stacks).filter(|&cut| cut > samples / 100)?;
    let function = |context: &Context| &profile.functions[context.function];
    // Python's frames go on beyond the cut.
    let is_python = |context: &Context| {
        let module = &profile.modules[function(context).module].name;
        module.ends_with(".py") || module.starts_with("<frozen ") || module == "<string>"
    };
    let is_outermost = |context: &Context| {
        let mut callers = context.parent.into_iter().flat_map(|parent| profile.stack(parent));
        !is_python(context)
            && callers.find(|it| !is_python(it)).is_some_and(|it| function(it).name == CUT_STACK)
    };
    let outermost = profile
        .contexts
        .iter()
        .zip(profile.sums().inclusive_costs())
        .filter(|(context, _)| is_outermost(context));
    let (module, _) =
        commonest(outermost.map(|(context, cost)| (&profile.modules[function(context).module].name, cost)))?;
    let cause = match module.as_str() {
        JIT_MODULE if has_java_methods(profile) => "the JVM's generated code",
        JIT_MODULE if is_java(profile) => "generated code; start Java with -XX:+PreserveFramePointer",
        JIT_MODULE => "generated code that keeps no frame pointer",
        file => file,
    };
    Some(format!(
        "{} of stacks could not be followed to their root, and stand under {CUT_STACK}. Most end in {cause}.",
        percent(cut, samples)
    ))
}

pub fn unnamed_generated_code(profile: &Profile) -> Option<String> {
    let unnamed =
        || profile.contexts.iter().filter(|context| profile.functions[context.function].name == UNNAMED_CODE);
    let (samples, total) =
        (unnamed().map(|context| context.costs.default_cost()).sum::<u64>(), profile.total_cost());
    if samples <= total / 50 {
        return None;
    }
    let remedy = if has_java_methods(profile) {
        "The JVM had ended, or had freed that code, by the time that those samples were read"
    } else if is_java(profile) {
        "Java's names are read from its memory, which takes the rights of a debugger; run whycpu as root"
    } else if profile.modules.iter().any(|it| it.path.as_ref().is_some_and(|path| path.starts_with("node:")))
    {
        "For the names of WebAssembly's functions, start Node with --perf-basic-prof"
    } else if has_module(profile, &["node", "libnode"]) {
        "Start Node with --perf-basic-prof --interpreted-frames-native-stack, which NODE_OPTIONS may hold"
    } else if has_module(profile, &["libcoreclr"]) {
        "Where .NET's memory cannot be read, start it with DOTNET_PerfMapEnabled=1"
    } else {
        "Have it write a perf map or a jitdump file"
    };
    let share = percent(samples, total);
    Some(format!("{share} of samples are in generated code that its runtime has not named. {remedy}."))
}

/// Most of the time is under an interpreter whose own frames are not read.
pub fn interpreter(profile: &Profile) -> Option<String> {
    let language = |function: &Function| {
        language_of_interpreter(&function.name).filter(|language| language.attach.is_none()).map(|it| it.name)
    };
    profile.functions.iter().find_map(language)?;
    let totals = profile.functions.iter().zip(profile.sums().function_totals());
    let (samples, language) =
        totals.filter_map(|(function, sum)| Some((sum.inclusive, language(function)?))).max()?;
    (samples >= FEW_SAMPLES.max(profile.total_cost() / 2)).then(|| {
        let readable: Vec<_> = LANGUAGES.iter().filter(|it| it.attach.is_some()).map(|it| it.name).collect();
        format!(
            "The functions are those of the {language} interpreter. whycpu shows the script's own only for: {}.",
            readable.join(", ")
        )
    })
}

/// A quarter of the samples fall in one file's functions that have no name.
pub fn stripped_file(profile: &Profile) -> Option<String> {
    let function = |context: &Context| &profile.functions[context.function];
    let is_unnamed = |context: &Context| {
        let Function { name, module, .. } = function(context);
        name.strip_prefix(&profile.modules[*module].name).is_some_and(|rest| rest.starts_with("+0x"))
    };
    let unnamed = || {
        profile.contexts.rows().filter(|(_, context)| context.costs.default_cost() > 0 && is_unnamed(context))
    };
    let (module, samples) =
        commonest(unnamed().map(|(_, context)| (function(context).module, context.costs.default_cost())))
            .filter(|&(_, samples)| samples >= FEW_SAMPLES.max(profile.total_cost() / 4))?;
    let named_caller = |(id, context): (Id<Context>, &Context)| {
        let caller = function(profile.stack(id).find(|caller| !is_unnamed(caller))?);
        (caller.module == module && function(context).module == module)
            .then_some((&caller.name, context.costs.default_cost()))
    };
    let caller = commonest(unnamed().filter_map(named_caller)).filter(|&(_, under)| 2 * under > samples);
    let remedy =
        if debuginfod::is_enabled() { ", which debuginfod did not give" } else { ", or add --debuginfod" };
    Some(format!(
        "{} of samples are in functions of {} that have no name{}. Install its debug symbols{remedy}.",
        percent(samples, profile.total_cost()),
        profile.modules[module].name,
        caller.map_or(String::new(), |(name, _)| format!(", mostly under {name}")),
    ))
}

pub fn unreadable_files(profile: &Profile, unreadable: &FxHashSet<Id<Module>>) -> Option<String> {
    let costs = profile.sums().module_costs();
    let sampled = unreadable.iter().filter(|module| costs[module.index()] > 0);
    let mut names: Vec<&str> = sampled.map(|&module| profile.modules[module].name.as_str()).collect();
    names.sort_unstable();
    (!names.is_empty()).then(|| {
        format!(
            "Functions in {} have no names: the file was out of reach, or gone too soon.",
            names.join(", ")
        )
    })
}
