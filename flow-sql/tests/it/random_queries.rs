//! Random queries over random tables must give what SQLite does. `cargo xtask queries` tries more of them.

use flow_core::Fallible;
use flow_testkit::{Case, PipelineHarness, Process, Random, Registry, Scratch, for_seeds};
use serde_json::{Value as Json, json};

/// `a` only gets rows. `b` and `c` also lose some.
const TABLES: [&str; 3] = ["a", "b", "c"];

/// Makes queries that mean the same in both dialects. Each has the numbers `x` and `y` and the text `z`, so they nest freely.
struct Generator<'a>(&'a mut Random);

impl Generator<'_> {
    fn pick(&mut self, choices: &[&str]) -> String {
        self.0.pick(choices).to_owned()
    }

    /// On the row `of`.
    fn number(&mut self, of: &str) -> String {
        let shapes = [
            "@.x",
            "@.y",
            "@.x",
            "@.y",
            "(@.x + @.y) % 4",
            "COALESCE(@.y, 2)",
            "CASE WHEN @.z = 'p' THEN @.x ELSE @.y END",
            "NULLIF(@.x, 1)",
        ];
        self.pick(&shapes).replace('@', of)
    }

    fn comparison(&mut self, one: &str, other: &str) -> String {
        let sign = self.pick(&["=", "=", "<", ">=", "<>", "IS NOT DISTINCT FROM"]);
        format!("({}) {sign} ({})", self.number(one), self.number(other))
    }

    fn condition(&mut self, of: &str) -> String {
        match self.0.number(0..=6) {
            0 => format!("({}) IS {}NULL", self.number(of), self.pick(&["", "NOT "])),
            1 => format!("{of}.z {} ('p', 'q')", self.pick(&["IN", "NOT IN"])),
            2 => format!("({} OR {})", self.condition(of), self.comparison(of, of)),
            3 => format!("NOT ({of}.x BETWEEN 1 AND {of}.y)"),
            4 => self.comparison(of, of),
            _ => format!("{} {} {}", self.number(of), self.pick(&["<", ">", "<>"]), self.0.number(0..=3)),
        }
    }

    fn aggregate(&mut self, of: &str) -> String {
        let call = self
            .pick(&[
                "COUNT(*)",
                "COUNT(@)",
                "COUNT(DISTINCT @)",
                "SUM(@)",
                "SUM(DISTINCT @)",
                "MIN(@)",
                "MAX(@)",
            ])
            .replace('@', &self.number(of));
        if self.0.chance(0.2) { format!("{call} FILTER (WHERE {})", self.condition(of)) } else { call }
    }

    /// A condition on the row `t` with a subquery in it.
    fn test(&mut self, depth: usize) -> String {
        let (inner, not) = (self.query(depth), self.pick(&["", "NOT "]));
        let equality = format!("{} = {}", self.number("s"), self.number("t"));
        let correlation = if self.0.chance(0.5) { equality.clone() } else { self.condition("s") };
        let test = match self.0.number(0..=3) {
            0 => {
                return format!(
                    "{not}EXISTS (SELECT 1 FROM ({inner}) s WHERE {} AND {})",
                    self.comparison("s", "t"),
                    self.condition("s")
                );
            }
            1 => format!("{not}EXISTS (SELECT 1 FROM ({inner}) s WHERE {correlation})"),
            2 => format!(
                "({}) {not}IN (SELECT {} FROM ({inner}) s WHERE {correlation})",
                self.number("t"),
                self.number("s")
            ),
            _ => format!("t.y <= (SELECT {} + 1 FROM ({inner}) s WHERE {equality})", self.aggregate("s")),
        };
        if self.0.chance(0.3) { format!("{test} OR {}", self.condition("t")) } else { test }
    }

    fn query(&mut self, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1).filter(|_| self.0.chance(0.85)) else {
            return format!("SELECT * FROM {}", self.pick(&TABLES));
        };
        let (inner, sign) = (self.query(depth), self.pick(&["", " DESC"]));
        match self.0.number(0..=11) {
            0 => format!(
                "SELECT {}{} AS x, {} AS y, t.z FROM ({inner}) t WHERE {}",
                self.pick(&["", "DISTINCT "]),
                self.number("t"),
                self.number("t"),
                self.condition("t")
            ),
            1..=3 => self.join(&format!("({inner})"), None, depth),
            4 => {
                let name = format!("w{}", self.0.seed() % 100_000);
                format!("WITH {name} AS ({inner}) {}", self.join(&name, Some(&name), depth))
            }
            5 | 6 => {
                let (key, having) =
                    (self.number("t"), self.pick(&["", "", " HAVING COUNT(*) < 3", " HAVING MIN(t.y) > 0"]));
                format!(
                    "SELECT {key} AS x, {} AS y, MAX(t.z) AS z FROM ({inner}) t GROUP BY {key}{having}",
                    self.aggregate("t")
                )
            }
            // In Flink, an aggregate of no rows has no row.
            7 => format!(
                "SELECT {} AS x, {} AS y, MIN(t.z) AS z FROM ({inner}) t HAVING COUNT(*) > 0",
                self.aggregate("t"),
                self.aggregate("t")
            ),
            8 => format!(
                "SELECT * FROM ({inner}) t {} SELECT * FROM ({}) u",
                self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT"]),
                self.query(depth)
            ),
            9 => format!("SELECT * FROM ({inner}) t WHERE {}", self.test(depth)),
            10 => {
                let (second, bound) = (
                    self.pick(&["y", "n"]),
                    self.pick(&[
                        "n = 1",
                        "n <= 2",
                        "n < 4",
                        "n = 2",
                        "n BETWEEN 2 AND 3",
                        "3 >= n AND y > 0",
                    ]),
                );
                format!(
                    "SELECT x, {second} AS y, z FROM (SELECT t.*, ROW_NUMBER() OVER (PARTITION BY x ORDER BY y{sign}, z) AS n FROM ({inner}) t) u WHERE {bound}"
                )
            }
            _ => format!(
                "SELECT * FROM ({inner}) t ORDER BY y{sign}, z, x LIMIT {} OFFSET {}",
                self.0.number(0..=6),
                self.0.number(0..=1)
            ),
        }
    }

    fn join(&mut self, left: &str, right: Option<&str>, depth: usize) -> String {
        let right = right.map_or_else(|| format!("({})", self.query(depth)), str::to_owned);
        let (kind, side) = (self.pick(&["INNER", "LEFT", "RIGHT", "FULL"]), self.pick(&["l", "r"]));
        let on = [
            format!("l.x = {}", self.number("r")),
            format!("l.x = r.x AND {}", self.condition(&side)),
            format!("l.y = r.x AND {}", self.comparison("l", "r")),
        ];
        let filter =
            if self.0.chance(0.4) { format!(" WHERE {}", self.condition(&side)) } else { String::new() };
        let (first, second) = (self.pick(&["l.x", "r.x"]), self.pick(&["l.y", "r.y"]));
        format!(
            "SELECT {first} AS x, {second} AS y, COALESCE(r.z, l.z) AS z FROM {left} l {kind} JOIN {right} r ON {}{filter}",
            self.0.pick(&on)
        )
    }
}

/// The changes of a table, and the rows that they leave.
fn table(random: &mut Random, may_delete: bool) -> (Vec<Json>, Vec<Json>) {
    let (mut changes, mut rows) = (Vec::new(), Vec::<Json>::new());
    for _ in 0..random.size(1..=12) {
        if may_delete && !rows.is_empty() && random.chance(0.3) {
            let mut old = rows.remove(random.size(0..=rows.len() - 1));
            old["$change"] = "-D".into();
            changes.push(old);
        } else {
            let [x, y] = [(); 2].map(|()| Some(random.number(0..=3)).filter(|_| random.chance(0.85)));
            rows.push(json!({ "x": x, "y": y, "z": random.pick(&[Some("p"), Some("q"), Some("r"), None]) }));
            changes.extend(rows.last().cloned());
        }
    }
    (changes, rows)
}

fn by_sqlite(script: &str, folder: &Scratch) -> Fallible<Json> {
    let answer = Process::run(folder.command("sqlite3", "-json :memory:").arg(script))?;
    let rows = answer.assert(0, &[]).stdout.trim();
    Ok(serde_json::from_str(if rows.is_empty() { "[]" } else { rows })?)
}

#[test]
fn agree_with_sqlite() {
    for_seeds(250, |random| {
        let query = Generator(random).query(3);
        let (mut ours, mut theirs, mut given) = (String::new(), String::new(), json!({}));
        for name in TABLES.into_iter().filter(|name| query.contains(&format!("FROM {name}"))) {
            let (changes, rows) = table(random, name != "a");
            let format = if name == "a" { "json" } else { "debezium-json" };
            ours += &format!(
                "CREATE TABLE {name} (x BIGINT, y BIGINT, z STRING) WITH ('connector' = 'filesystem', 'format' = '{format}');\n"
            );
            theirs += &format!("CREATE TABLE {name} (x INTEGER, y INTEGER, z TEXT);");
            theirs.extend(rows.iter().map(|row| {
                format!("INSERT INTO {name} VALUES ({}, {}, {});", row["x"], row["y"], row["z"])
                    .replace('"', "'")
            }));
            given[name] = changes.into();
        }
        let folder = Scratch::new()?;
        let expected = by_sqlite(&format!("{theirs}{query};"), &folder)?;
        folder.write(
            "case.json",
            json!({ "script": format!("{ours}{query};"), "given": given, "expect": { "select": expected } })
                .to_string(),
        )?;
        let harness = PipelineHarness::new(random.seed()).workers(1..=3).crashes(random.size(0..=1));
        Case::run_all(folder.path("case.json"), &Registry::new(), |_| harness.clone())
            .map_err(|fault| format!("{query}\n{given}\n{fault}"))?;
        Ok(())
    });
}
