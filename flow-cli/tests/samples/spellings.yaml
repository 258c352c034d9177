# Every way to write an expression, in each place whose text a checkpoint keeps.
sources:
  a: { file: { path: a }, schema: { k: string, n: int64, x: double, j: json, two words: int64, at: timestamp }, time: { column: at } }
  b: { file: { path: b }, schema: { k: string, n: int64, t: int64 }, time: { column: t, unit: us } }
computations:
  derived:
    from: a
    select: >-
      k, a.n, at, ( n+1 )*2 AS p, -n AS q, - 5 AS r, +x AS s, n::double AS t, try_cast(k as INT64) u, 'it''s' || k AS v,
      cast(j as list< int64 >) AS w, n != 1, n == 2, NOT (n<>3), "two words" % 2, `two words` / 1e3, .5 * x, 1. + x,
      Coalesce( k,'Z' ), TRUE AND false OR null, n IS not NULL, (n > 1) is true, (n > 1) IS NOT FALSE,
      n is distinct from 1, n IS NOT DISTINCT FROM 2, n not between 1 and 2, n not in (1,2), k not like 'a!%' escape '!',
      case n when 1 then 'a' else 'b' end, CASE WHEN n>1 THEN 1 END, substring(k from 1 for 2), substring(k,2), Substring(k, 1, 2),
      cast(n as bigint), CAST(n AS varchar), trim(k), floor(x), ceil(x), json_value(j,'$.a'), n::string::int64
  kept: { from: derived, key: [k], dedupe: { within: 1m } }
  sums:
    from: a
    key: k
    window: { sliding: 1m, every: 10s, offset: 1s }
    allowed_lateness: 5s
    select: >-
      k, COUNT( * ), count(a.*), Count(distinct n), sum(n*-1) filter(where k like 'x%'), avg(x), min_by(k,at), max("two words"),
      first(k), last(a.k), list(CASE WHEN n IS NULL THEN 0 ELSE n END)
    having: min(n) > 0
  few: { from: [a, a], window: { count: 3 }, where: n > 0, select: [sum(x)] }
  joined:
    from: { l: a, r: b }
    join: { left: l, right: r, on: "(l.k=r.k) and cast(r.n as double) == l.x and l.n != r.n", between: [-1s, 1s] }
    where: l.n > 0 AND r.n > l.n
  found:
    from: b
    key: [k]
    pattern: { within: 1m, steps: [{ name: p, where: "n>0", times: 2 }, { name: q, where: "n > SUM( p.n )/count(p.*) + avg(p.n)" }] }
  failures: { from: [a.errors, joined.errors, found.errors, sums.errors], dedupe: { within: 1s } }
sinks:
  late: { from: [sums.late, joined.late.l], stdout: {} }
  timeouts: { from: found.timeouts, stdout: {} }
