//! What goes through each partition's rows in an order: Top-N, deduplication and `OVER`.

use flow_core::{Fallible, Span, TimeDomain, Type, Value};
use flow_expr::engine::{Expr, Op, Typed};
use flow_options::engine::Place;
use flow_plan::engine::{Note, RelationalKind, SortColumn, TopPlan};
use flow_relational::Frame;

use super::aggregate::Measures;
use super::{Builder, Field, Role, Rows, Stateful, without_roles};
use crate::error::unsupported;
use crate::logical::{Measure, Over, Rank, Rel, Term};

impl Builder<'_> {
    pub(super) fn rank(&mut self, mut rows: Rows, rank: &Rank, rel: &Rel) -> Fallible<Rows> {
        let Rank { partition, order, column, skipped, is_limit, ttl, .. } = rank;
        let Some(count) = rank.last else { return self.number(rows, rank, rel) };
        if count <= *skipped {
            rows.conditions.push(Term::at(Expr::Literal(false.into()), "", rel.at));
            return self.extend(rows, &[(*column, Term::at(Expr::NULL, "", rel.at))], rel.at);
        }
        let only =
            if let [only] = order[..] { Some((only, rows.field(only.column)?.role.clone())) } else { None };
        let by_time = only.filter(|(_, role)| {
            !is_limit && matches!(role, Role::EventTime(_) | Role::FormerEventTime | Role::ProcessingTime)
        });
        let window = rows.window_in(partition).filter(|_| !rows.is_updating());
        let is_dedupe = count == 1 && window.is_none() && !rows.is_updating();
        let mut order = order.clone();
        match &by_time {
            Some((time, role)) if is_dedupe && !time.is_descending && *role != Role::FormerEventTime => {
                return self.keep_first(rows, rank, rel);
            }
            Some((time, Role::EventTime(_))) if is_dedupe => {
                rows = self.timed(rows, time.column, "deduplication", rel.at)?.0
            }
            // Rows arrive in this order anyway.
            Some((time, Role::ProcessingTime)) if !partition.contains(&time.column) => {
                order.clear();
                rows.release(time.column, &rel.needed);
            }
            _ => {}
        }

        let step = self.name_with_state(
            if *is_limit {
                "limit"
            } else if count == 1 && by_time.is_some() {
                "latest"
            } else {
                "top"
            },
            partition,
            &[&rows],
        );
        let rows = self.for_state(rows, &step, rel.at)?;
        let (partition, is_numbered) = (rows.in_order(partition), rel.needed.contains(column));
        let words = |name: &dyn Fn(usize) -> String, has_nulls: bool| {
            let one = |by: &SortColumn| {
                let nulls = if !has_nulls {
                    ""
                } else if by.nulls_first {
                    " nulls first"
                } else {
                    " nulls last"
                };
                format!("{}{}{nulls}", name(by.column), if by.is_descending { " descending" } else { "" })
            };
            if order.is_empty() {
                "arrival".to_owned()
            } else {
                order.iter().map(one).collect::<Vec<_>>().join(", ")
            }
        };
        let (meaning, shown) =
            (words(&|id| rows.meaning_of(id), true), words(&|id| self.columns.name(id).to_owned(), false));
        let latest_first = by_time.as_ref().is_some_and(|(time, _)| time.is_descending);
        let is_updating = window.is_none() && (rows.is_updating() || !order.is_empty() || latest_first);
        let grows_with = match (rows.is_updating(), window.is_some() || partition.is_empty()) {
            (true, _) => Some("every row"),
            (_, false) => Some("rows for each partition"),
            _ => None,
        };
        let note = Note {
            text: format!("rows {} to {count} in the order of {shown},{}", skipped + 1, self.by(&partition))
                .trim_end_matches(',')
                .to_owned(),
            grows_with,
        };

        // The latest row of each key is a table with versions, for a temporal join.
        let has_versions = is_dedupe && latest_first;
        let mut fields =
            if window.is_some() || has_versions { rows.fields.clone() } else { without_roles(&rows.fields) };
        let mut key = partition.iter().map(|&id| rows.position(id)).collect::<Fallible<Vec<_>>>()?;
        key.extend((count - skipped > 1).then_some(fields.len()));
        let key = Some(key).filter(|_| is_numbered || count - skipped == 1);
        fields.extend(is_numbered.then(|| Field::new(*column, format!("rank({meaning})"), Role::Plain)));
        let order = order
            .iter()
            .map(|by| Ok(SortColumn { column: rows.position(by.column)?, ..*by }))
            .collect::<Fallible<_>>()?;
        let top = TopPlan {
            order,
            count,
            skipped: *skipped,
            is_numbered,
            latest_first,
            is_by_window: window.is_some(),
        };
        let spec = Stateful {
            step,
            at: rel.at,
            keys: vec![partition],
            kind: RelationalKind::Top(top),
            ttl: *ttl,
            settings: vec![("order", meaning)],
            note,
        };
        Ok(Rows {
            unique_keys: Vec::from_iter(key.clone()),
            primary_key: key.filter(|_| has_versions),
            ..self.stateful(&[rows], spec, fields, is_updating)?
        })
    }

    fn keep_first(&mut self, rows: Rows, rank: &Rank, rel: &Rel) -> Fallible<Rows> {
        let time = rank.order[0].column;
        let (mut rows, domain) = self.timed(rows, time, "deduplication", rel.at)?;
        rows.release(time, &rel.needed.iter().chain(&rank.partition).copied().collect());
        let step = self.name_with_state("first", &rank.partition, &[&rows]);
        let rows = self.for_state(rows, &step, rel.at)?;
        let (partition, fields) = (rows.in_order(&rank.partition), rows.fields.clone());
        let key = partition.iter().map(|&id| rows.position(id)).collect::<Fallible<Vec<_>>>()?;
        let note = Note {
            text: format!("the first row{}", self.by(&partition)),
            grows_with: (!partition.is_empty()).then_some("each key"),
        };
        let spec = Stateful {
            step,
            at: rel.at,
            keys: vec![partition],
            kind: RelationalKind::KeepFirst(domain),
            ttl: rank.ttl,
            settings: Vec::new(),
            note,
        };
        let rows = Rows { primary_key: Some(key), ..self.stateful(&[rows], spec, fields, false)? };
        self.extend(rows, &[(rank.column, Term::at(Expr::Literal(1.into()), "", rel.at))], rel.at)
    }

    /// A rank with no bound is a count of the rows so far.
    fn number(&mut self, rows: Rows, rank: &Rank, rel: &Rel) -> Fallible<Rows> {
        let is_time = |by: &SortColumn| {
            !by.is_descending
                && rows
                    .field(by.column)
                    .is_ok_and(|field| matches!(field.role, Role::EventTime(_) | Role::ProcessingTime))
        };
        if rank.order.len() > 1 || !is_time(&rank.order[0]) {
            let advice = "keep only the first rows with a condition such as rn <= 10 around this query, or order by one time attribute, ascending";
            return Err(unsupported(rel.at, "ROW_NUMBER for all rows in this order", advice));
        }
        let (mut measures, term) = (Vec::new(), |expr| Term::at(expr, "ROW_NUMBER()", rel.at));
        self.binder.built_in_aggregate(
            "count",
            vec![Typed::literal(true, Type::Boolean)],
            &mut |aggregator| {
                measures.push(Measure { column: rank.column, aggregator, sql: term(Expr::NULL).sql });
                Expr::NULL
            },
        )?;
        let over = Over {
            partition: rank.partition.clone(),
            time: rank.order[0].column,
            frame: Frame::Rows(None),
            measures,
            ttl: rank.ttl,
        };
        let rows = self.over(rows, &over, rel)?;
        let is_past = Op::Compare([false, false, true])
            .of([Expr::column(rank.column), Expr::Literal(Value::Int64(rank.skipped as i64))]);
        if rank.skipped > 0 { self.filter(rows, &[term(is_past)], rel.at) } else { Ok(rows) }
    }

    pub(super) fn over(&mut self, rows: Rows, over: &Over, rel: &Rel) -> Fallible<Rows> {
        let Over { partition, time, frame, measures, ttl } = over;
        let at: Place = rel.at;
        let (mut rows, domain) = self.timed_inserts(
            rows,
            *time,
            if measures.is_empty() { "ORDER BY without LIMIT" } else { "OVER" },
            at,
        )?;
        rows.release(
            *time,
            &rel.needed
                .iter()
                .chain(partition)
                .copied()
                .chain(measures.iter().flat_map(Measure::reads))
                .collect(),
        );
        let step = self.name_with_state("over", partition, &[&rows]);
        let rows = self.for_state(rows, &step, at)?;
        let (partition, Measures { aggregators, fields, setting, names }) =
            (rows.in_order(partition), self.measures(&rows, measures)?);
        let (reach, is_bounded) = match *frame {
            Frame::Rows(Some(count)) => (format!("{count} rows before"), partition.is_empty()),
            Frame::Range(Some(span)) => (format!("{} before", span.max(Span::ZERO)), true),
            _ => (
                "all before".to_owned(),
                partition.is_empty() && !aggregators.iter().any(|(one, _)| one.collects()),
            ),
        };
        let text = if names.is_empty() {
            "in the order of time".to_owned()
        } else {
            format!("{names} over {reach}{}", self.by(&partition))
        };
        let note = Note { text, grows_with: (!is_bounded).then_some("something of each partition") };
        let framed =
            |field: Field| Field::new(field.id, format!("{} over {reach}", field.meaning), Role::Plain);
        let fields = rows.fields.iter().cloned().chain(fields.into_iter().map(framed)).collect();
        let settings = vec![
            ("aggregates", setting),
            ("by", if domain == TimeDomain::EventTime { "event time" } else { "the wall clock" }.to_owned()),
        ];
        let spec = Stateful {
            step,
            at,
            keys: vec![partition],
            kind: RelationalKind::Over { aggregators, frame: *frame, domain },
            ttl: *ttl,
            settings,
            note,
        };
        self.stateful(&[rows], spec, fields, false)
    }
}
