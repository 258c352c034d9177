//! Checks that no crate's modules need each other in a circle, so that each crate can be read from the bottom up.
//!
//! The modules at the top of a crate are compared, each with all that is inside it. The files of one module may need each
//! other, as a builder's streams do. A name that is re-exported counts where it is defined.

mod paths;

use std::collections::{BTreeMap, BTreeSet};

use paths::{Mentions, Path};

use crate::command::{Failure, rust_files};

/// By module: the others that it needs, each with one item as an example.
type Needs = BTreeMap<String, BTreeMap<String, String>>;

pub(crate) fn check() -> Result<(), Failure> {
    let files = rust_files()?;
    let mut crates: BTreeMap<&str, Vec<(&str, String)>> = BTreeMap::new();
    for (path, text) in &files {
        if let Some((name, inside)) = path.split_once("/src/") {
            crates.entry(name).or_default().push((inside, text.clone()));
        }
    }
    let of_crate = |(name, files): (&&str, &Vec<(&str, String)>)| -> Vec<String> {
        circles(files).iter().map(|circle| format!("{name}: {circle}")).collect()
    };
    let circles: Vec<_> = crates.iter().flat_map(of_crate).collect();
    if circles.is_empty() { Ok(()) } else { Err(Failure::Circles { circles }) }
}

/// Describes the circles among `files`, each given as its path under `src` and its text.
fn circles(files: &[(&str, String)]) -> Vec<String> {
    let needs = needs_of(files);
    let mut reported = BTreeSet::new();
    let mut circles = Vec::new();
    for start in needs.keys() {
        let Some(circle) = shortest_circle(&needs, start) else { continue };
        if reported.insert(BTreeSet::from_iter(circle.clone())) {
            let steps =
                circle.windows(2).map(|pair| format!("{} needs {}", pair[0], needs[pair[0]][pair[1]]));
            circles.push(steps.collect::<Vec<_>>().join(", and "));
        }
    }
    circles
}

fn module_of(file: &str) -> Path {
    let segments = file.trim_end_matches(".rs").split('/');
    segments.filter(|segment| !["lib", "main", "mod"].contains(segment)).map(str::to_owned).collect()
}

fn needs_of(files: &[(&str, String)]) -> Needs {
    let known: BTreeSet<Path> = files.iter().map(|(file, _)| module_of(file)).collect();
    let mut modules: BTreeMap<Path, Mentions> = BTreeMap::new();
    for (file, text) in files {
        // The compiler reports a file that has no tokens to give.
        let tokens = text.parse().unwrap_or_default();
        let module = module_of(file);
        modules.entry(module.clone()).or_default().add(tokens, &module, &|path| known.contains(path));
    }
    let mut needs = Needs::new();
    for (user, mentions) in &modules {
        for path in &mentions.needs {
            let (owner, item) = definition(&modules, path);
            if let Some((from, to)) = user.first().zip(owner.first()).filter(|(from, to)| from != to) {
                needs.entry(from.clone()).or_default().entry(to.clone()).or_insert(item.join("::"));
            }
        }
    }
    needs
}

/// The module that defines what `path` names, and its path there.
fn definition(modules: &BTreeMap<Path, Mentions>, path: &[String]) -> (Path, Path) {
    let module_in =
        |path: &[String]| (0..=path.len()).rfind(|&depth| modules.contains_key(&path[..depth])).unwrap_or(0);
    let imported_from = |path: &&[String]| {
        let (module, rest) = path.split_at(module_in(path));
        let (_, target) = modules.get(module)?.imports.iter().find(|(name, _)| Some(name) == rest.first())?;
        Some(&target[..])
    };
    // Code that does not compile may import a name from itself.
    let path =
        std::iter::successors(Some(path), imported_from).take(modules.len() + 1).last().unwrap_or(path);
    (path[..module_in(path)].to_vec(), path.to_vec())
}

/// It begins and ends with `start`.
fn shortest_circle<'a>(needs: &'a Needs, start: &'a String) -> Option<Vec<&'a String>> {
    let mut ways = std::collections::VecDeque::from([vec![start]]);
    let mut reached = BTreeSet::new();
    while let Some(way) = ways.pop_front() {
        for next in needs.get(*way.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&way[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if reached.insert(next) {
                ways.push_back(longer);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[track_caller]
    fn check(files: &[(&'static str, &str)], expected: &[&str]) {
        let files: Vec<_> = files.iter().map(|(file, text)| (*file, (*text).to_owned())).collect();
        assert_eq!(super::circles(&files), expected);
    }

    #[test]
    fn a_circle_is_found_however_its_paths_are_spelled() {
        let spellings = [
            "use crate::a::A;",
            "use crate::{a::{self, A}};",
            "use super::a::A as Other;",
            "use crate::A;",
            "fn f() { println!(\"{}\", crate::a::A); }",
            "mod inner { use super::super::A; }",
        ];
        for spelling in spellings {
            let files = [("lib.rs", "pub use a::A;"), ("a.rs", "use crate::b::B;"), ("b/mod.rs", spelling)];
            let circles = super::circles(&files.map(|(file, text)| (file, text.to_owned())));
            assert!(
                matches!(&circles[..], [only] if only.starts_with("a needs b::B, and b needs a")),
                "{spelling}: {circles:?}"
            );
        }
    }

    #[test]
    fn a_circle_is_found_through_many_modules_and_their_children() {
        check(
            &[
                ("x/mod.rs", "pub(crate) use inner::X;"),
                ("x/inner.rs", "use crate::y::Y;"),
                ("y.rs", "use crate::z::Z;"),
                ("z.rs", "use crate::x::X;"),
            ],
            &["x needs y::Y, and y needs z::Z, and z needs x::inner::X"],
        );
    }

    #[test]
    fn comments_tests_re_exports_and_children_make_no_circle() {
        let b = "/// [`A`](crate::a::A)\npub use crate::a::A; const S: &str = \"crate::a::A\"; mod tests { use crate::a::A; }";
        check(&[("a/mod.rs", "use crate::b::B; use c::C;"), ("a/c.rs", "use super::A;"), ("b.rs", b)], &[]);
    }
}
