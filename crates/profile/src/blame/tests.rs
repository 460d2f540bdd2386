use crate::*;

/// Whether a function called `name` is judged the application's, in the module at `module` and the file `source`.
fn is_application(name: &str, module: &str, source: &str, corrections: &Corrections) -> bool {
    let mut profile = Profile { corrections: corrections.clone(), ..Profile::default() };
    let (file, path) = (module.rsplit('/').next().unwrap(), module.contains('/').then(|| module.into()));
    let module = profile.modules.add(Module { name: file.into(), path, ..Module::default() });
    profile
        .processes
        .add(Process { executable: (!file.contains(['.', '['])).then_some(module), ..Process::default() });
    let file = profile.source_files.add(SourceFile { path: source.into(), text: None });
    let location =
        (!source.is_empty()).then(|| profile.locations.add(Location { file, line: 1, inlined: None }));
    let sites = vec![Site { location, ..Site::at(LinkAddress(1), 1) }];
    let function = profile.functions.add(Function { sites, ..Function::new(name.into(), module, None) });
    Ownership::of(&profile).is_application(function)
}

#[test]
fn the_application_is_told_from_its_libraries_in_every_language() {
    let cases = [
        (true, "parse", "/srv/app", "/home/dev/app/parse.c"),
        (true, "parse", "/srv/app", ""),
        (true, "log_request", "/srv/libshop.so", ""),
        (true, "ExecHashJoin", "/usr/lib/postgresql/15/bin/postgres", ""),
        (true, "time.part.0", "/srv/app", ""),
        (true, "_encode", "/srv/app", ""),
        (false, "app+0x1a40", "/srv/app", ""),
        (false, "malloc", "/srv/app", "./malloc/malloc.c"),
        (false, "__memmove_avx_unaligned", "/srv/app", ""),
        (false, "deflate", "/usr/lib/x86_64-linux-gnu/libz.so.1", "/build/zlib/deflate.c"),
        (false, "void std::sort<Item*>(Item*, Item*)", "/srv/app", ""),
        (true, "Index::find(std::string const&)", "/srv/app", ""),
        (false, "Json::parse()", "/srv/app", "/usr/include/json/reader.h"),
        (false, "regex::Regex::new", "/srv/app", "/root/.cargo/registry/src/index/regex-1.1/src/lib.rs"),
        (true, "<app::Key as core::hash::Hash>::hash", "/srv/app", ""),
        (false, "<alloc::vec::Vec<app::Key>>::push", "/srv/app", ""),
        (true, "main.matchRoute", "/srv/app", "/src/app/routes.go"),
        (true, "shop/internal/log.Write", "/srv/app", "shop/internal/log/write.go"),
        (false, "regexp/syntax.Parse", "/srv/app", "/usr/lib/go-1.19/src/regexp/syntax/parse.go"),
        (
            false,
            "syscall.RawSyscall6",
            "/srv/app",
            "/usr/lib/go-1.19/src/runtime/internal/syscall/syscall_linux.go",
        ),
        (false, "gogo", "/srv/app", "/usr/lib/go-1.19/src/runtime/asm_amd64.s"),
        (true, "shop/internal/db.Open", "/srv/app", "/shop/src/internal/db/open.go"),
        (false, "net/http.(*conn).serve", "/srv/app", "net/http/server.go"),
        (false, "github.com/a/b.F", "/srv/app", "github.com/a/b@v1.2.0/f.go"),
        (true, "handle", "/srv/shop/views.py", "/srv/shop/views.py"),
        (true, "__init__", "/srv/shop/models.py", "/srv/shop/models.py"),
        (false, "dumps", "/usr/lib/python3.11/json/__init__.py", "/usr/lib/python3.11/json/__init__.py"),
        (false, "get", "/srv/.venv/lib/python3.12/site-packages/requests/api.py", ""),
        (false, "PyNumber_Add", "/usr/bin/python3.11", ""),
        (true, "void com.shop.Cart.add(java.lang.String)", "[jit]", ""),
        (false, "int java.util.HashMap.hash(java.lang.Object)", "[jit]", ""),
        (true, "java.lang.String com.shop.Cart.label()", "[jit]", ""),
        (true, "io.shop.Item io.shop.Cart.first()", "[jit]", ""),
        (true, "java.util.List io.shop.Cart.items()", "io/shop/Cart.java", "io/shop/Cart.java"),
        (false, "int java.util.HashMap.size()", "java/util/HashMap.java", "java/util/HashMap.java"),
        (false, "Interpreter", "[jit]", ""),
        (true, "JS:*render /srv/app.js:3:1", "[jit]", ""),
        (false, "JS:*parse /srv/node_modules/qs/parse.js:3:1", "[jit]", ""),
        (false, "JS:~emit node:events:1:1", "[jit]", ""),
        (false, "do_sys_poll", "[kernel]", ""),
    ];
    for (expected, name, module, source) in cases {
        assert_eq!(is_application(name, module, source, &Corrections::default()), expected, "{name}");
    }
}

#[test]
fn the_user_corrects_the_judgement_by_function_module_or_folder() {
    let (name, module, source) = ("zip::pack", "/usr/lib/libzip.so.4", "/src/zip/pack.cc");
    for pattern in ["pack", "zip::*", "libzip", "src/zip", "/src/zip/", "*.cc", "pack.cc"] {
        let mut corrections = Corrections { application: vec![pattern.into()], library: Vec::new() };
        assert!(is_application(name, module, source, &corrections), "{pattern}");
        corrections.add(&Corrections { application: Vec::new(), library: vec![pattern.into()] });
        assert!(!is_application(name, "/srv/app", source, &corrections) || pattern == "libzip", "{pattern}");
    }
    assert!(!is_application(
        name,
        module,
        source,
        &Corrections { application: vec!["zi".into()], library: Vec::new() }
    ));
}

/// The blame in a few words, for stacks in which the names that begin with `__` are a library's.
fn blame(stacks: &[(&str, u64)]) -> String {
    let (mut profile, mut tree) = (Profile::default(), CallTree::default());
    let module = profile.modules.add(Module { name: "app".into(), ..Module::default() });
    for (stack, cost) in stacks {
        let leaf = stack.split(' ').fold(None, |caller, name| {
            let known = profile.functions.iter().position(|function| function.name == name).map(Id::new);
            let function =
                known.unwrap_or_else(|| profile.functions.add(Function::new(name.into(), module, None)));
            Some(tree.enter(Id::new(0), caller, function, 1))
        });
        tree.charge(leaf.unwrap(), *cost);
    }
    tree.store(&mut profile);
    let describe = |it: &Culprit| {
        let extras = [("in", &it.spent_in), ("from", &it.caller)]
            .map(|(word, name)| Some(format!(" {word} {}", name.as_ref()?)));
        format!("{} {}{}", it.name, it.cost, extras.into_iter().flatten().collect::<String>())
    };
    match profile.blame() {
        Blame::Culprits(culprits) => culprits.iter().map(describe).collect::<Vec<_>>().join(", "),
        Blame::Spread(function, cost) => {
            format!("spread, at most {} {cost}", profile.functions[function].name)
        }
        Blame::Elsewhere => "elsewhere".into(),
    }
}

#[test]
fn the_deepest_large_function_of_the_application_is_blamed() {
    let helpers = |under: &str, count: u64| {
        (0..count).map(|n| (format!("{under} f{n}"), 96 / count)).collect::<Vec<_>>()
    };
    let blame_owned = |stacks: Vec<(String, u64)>| {
        blame(&stacks.iter().map(|(stack, cost)| (&**stack, *cost)).collect::<Vec<_>>())
    };
    let routed = [
        ("__serve handle route __compile __a", 27),
        ("__serve handle route __compile __b", 27),
        ("__serve __write", 46),
    ];
    assert_eq!(blame(&routed), "route 54 in __compile");
    assert_eq!(blame(&[("main a __x", 50), ("main b", 35), ("main c", 15)]), "a 50 in __x, b 35");
    assert_eq!(blame(&[("main outer", 40), ("main outer inner", 60)]), "inner 60, outer 40");
    assert_eq!(blame(&[("main walk walk visit", 10), ("main walk walk", 90)]), "walk 100");
    assert_eq!(blame(&[("main serve keys next", 90), ("main serve keys", 10)]), "next 90 from keys");
    assert_eq!(blame(&[("main __sort", 100)]), "main 100 in __sort");
    assert_eq!(blame(&[("__collector __mark", 90), ("main work", 10)]), "elsewhere");
    assert_eq!(blame_owned(helpers("main parse", 6)), "parse 96");
    assert_eq!(blame_owned(helpers("main", 6)), "spread, at most f0 16");
    assert_eq!(blame_owned(helpers("main serve", 24)), "spread, at most f0 4");
}
