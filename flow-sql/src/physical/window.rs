//! Windows: as aggregates, or as three more columns of each row.

use flow_core::{Fallible, Span, TimeDomain, Type};
use flow_expr::engine::{Expr, Op, Operator as Arithmetic, Typed};
use flow_operators::Windows;
use flow_options::engine::Place;
use flow_plan::engine::{Grid, Keying, Note, Operator, Retiming, Setting, Window, WindowKind};
use flow_relational::{ClockWindows, Cumulate};

use super::aggregate::Measures;
use super::{Builder, Field, PLAN_VERSION, Role, Rows};
use crate::logical::{Id, Measure, Shape, Term, Windowing};

const USER: &str = "a window";

impl Windowing {
    /// Of sessions, the error is their gap.
    fn grid(&self) -> Result<Grid, Span> {
        match self.shape {
            Shape::Grid { size, step, offset, cumulates } => {
                Ok(Grid { size, step, offset, cumulates, zone: self.zone.clone() })
            }
            Shape::Session { gap, .. } => Err(gap),
        }
    }

    fn description(&self) -> String {
        self.grid().map_or_else(|gap| format!("session {gap}"), |grid| grid.to_string())
    }

    /// The columns of its bounds. By the wall clock, no later step can tell when a window is complete.
    fn fields(&self, domain: TimeDomain) -> Vec<Field> {
        let windows = self.description();
        let roles = match domain {
            TimeDomain::EventTime => {
                [Role::WindowStart(windows.clone()), Role::WindowEnd(windows.clone()), Role::EventTime(None)]
            }
            _ => [Role::Plain, Role::Plain, Role::ProcessingTime],
        };
        let field =
            |((id, part), role): ((Id, &str), Role)| Field::new(id, format!("{part}({windows})"), role);
        self.bounds
            .into_iter()
            .zip(["window_start", "window_end", "window_time"])
            .zip(roles)
            .map(field)
            .collect()
    }
}

impl Builder<'_> {
    pub(super) fn windows(&mut self, rows: Rows, windows: &Windowing, at: Place) -> Fallible<Rows> {
        let Ok(grid) = windows.grid() else { return self.session_rows(rows, windows, at) };
        let (rows, domain) = self.timed_inserts(rows, windows.time, USER, at)?;
        let step = self.name("windows");
        let rows = self.materialize(rows, &step, at)?;
        let mut fields = rows.fields.clone();
        if domain == TimeDomain::EventTime {
            fields.iter_mut().for_each(|field| {
                field.role = if field.id == windows.time { Role::FormerEventTime } else { Role::Plain }
            });
        }
        fields.extend(windows.fields(domain));
        let assign =
            Operator::Retime(Retiming::Windows { grid, by_wall_clock: domain == TimeDomain::WallClock });
        let relation =
            self.add(&step, at, vec![rows.relation.clone()], assign, self.schema(&fields, false)?)?;
        self.plan.note(
            &relation,
            Note { text: format!("a row for each window, {}", windows.description()), grows_with: None },
        );
        Ok(Rows::after(std::slice::from_ref(&rows), relation, fields, rows.made_by.clone()))
    }

    /// A row's session is known only once that has ended, so each session collects its rows and then gives them again.
    fn session_rows(&mut self, rows: Rows, windows: &Windowing, at: Place) -> Fallible<Rows> {
        let partition =
            if let Shape::Session { partition, .. } = &windows.shape { &partition[..] } else { &[] };
        let others: Vec<_> = rows
            .fields
            .iter()
            .filter(|field| !partition.contains(&field.id))
            .map(|field| (field.id, field.meaning.clone()))
            .collect();
        let whole =
            self.binder.built_in("row", others.iter().map(|(id, _)| self.columns.typed(*id)).collect())?;
        let (list, item) = (
            self.columns.add("rows", Some(Type::List(Box::new(whole.column_type())))),
            self.columns.add("row", whole.kind.clone()),
        );
        let mut measures = Vec::new();
        self.binder.built_in_aggregate("list", vec![whole], &mut |aggregator| {
            measures.push(Measure { column: list, aggregator, sql: Term::at(Expr::NULL, "SESSION", at).sql });
            Expr::NULL
        })?;
        let sessions = self.window_aggregate(rows, partition, windows, &measures, at)?;
        let mut rows = self.unnest(sessions, list, item, at)?;
        let item = Expr::column(rows.position(item)?);
        let field = |(index, (id, meaning))| {
            let role = if id == windows.time { Role::FormerEventTime } else { Role::Plain };
            Field {
                value: Term::at(Op::Field(index).of([item.clone()]), "SESSION", at),
                ..Field::new(id, meaning, role)
            }
        };
        rows.fields.extend(others.into_iter().enumerate().map(field));
        Ok(rows)
    }

    pub(super) fn window_aggregate(
        &mut self,
        rows: Rows,
        keys: &[Id],
        windows: &Windowing,
        measures: &[Measure],
        at: Place,
    ) -> Fallible<Rows> {
        let (mut rows, domain) = self.timed_inserts(rows, windows.time, USER, at)?;
        let kind = match (windows.grid(), domain, windows.zone.fixed_offset()) {
            (Err(gap), TimeDomain::EventTime, _) => WindowKind::ByEventTime(Windows::session(gap)),
            (Err(gap), ..) => WindowKind::ByWallClock(ClockWindows::session(gap)),
            (Ok(grid), TimeDomain::EventTime, Some(ahead)) => {
                let offset = Span::millis(grid.offset.as_millis() - ahead.as_millis());
                match grid.cumulates {
                    true => WindowKind::Cumulating(Cumulate::new(grid.step, grid.size, offset)),
                    false => WindowKind::ByEventTime(Windows::sliding(grid.size, grid.step).offset(offset)),
                }
            }
            // Where clocks change, instants do not tell what the clocks showed at a window's bounds.
            (Ok(_), TimeDomain::EventTime, None) => {
                let rows = self.windows(rows, windows, at)?;
                return self.by_bounds(rows, &[keys, &windows.bounds].concat(), measures, at);
            }
            (Ok(grid), ..) => {
                WindowKind::ByWallClock(ClockWindows::assigned_by(&grid.to_string(), move |now| {
                    grid.instants(now)
                }))
            }
        };
        rows.release(
            windows.time,
            &keys.iter().copied().chain(measures.iter().flat_map(Measure::reads)).collect(),
        );

        let instant = |index| Typed::slot(Window::RESULTS, index, Type::Timestamp);
        let on_clocks = |time| {
            self.binder
                .built_in("at_zone", vec![time, Typed::literal(windows.zone.to_string(), Type::String)])
        };
        let last = self.binder.arithmetic(
            Arithmetic::Subtract,
            instant(1),
            Typed::literal(Span::TICK, Type::Interval),
        )?;
        let last =
            if self.columns.kind(windows.bounds[2]) == Type::Timestamp { last } else { on_clocks(last)? };
        let values = [on_clocks(instant(0))?, on_clocks(instant(1))?, last];
        let bounds = windows
            .fields(domain)
            .into_iter()
            .zip(values)
            .map(|(field, value)| Field { value: Term::at(value.expr, USER, at), ..field });
        self.window(rows, (kind, windows.description()), keys, bounds.collect(), measures, at)
    }

    /// For rows that have their windows already, among `keys`. All rows of one window have the same event time.
    pub(super) fn by_bounds(
        &mut self,
        rows: Rows,
        keys: &[Id],
        measures: &[Measure],
        at: Place,
    ) -> Fallible<Rows> {
        let windows = (
            WindowKind::ByEventTime(Windows::tumbling(Span::TICK)),
            rows.window_in(keys).unwrap_or_default(),
        );
        self.window(rows, windows, keys, Vec::new(), measures, at)
    }

    /// `bounds` are the fields that are computed from the window's own.
    fn window(
        &mut self,
        rows: Rows,
        (windows, description): (WindowKind, String),
        keys: &[Id],
        bounds: Vec<Field>,
        measures: &[Measure],
        at: Place,
    ) -> Fallible<Rows> {
        let rows = rows.having_passed(&description);
        let step = self.name_with_state("window", keys, &[&rows]);
        let rows = self.for_state(rows, &step, at)?;
        let (keys, Measures { aggregators, fields: results, names, .. }) =
            (rows.in_order(keys), self.measures(&rows, measures)?);
        let key = self.keying(&rows, &keys)?;
        let in_row = |row, first: usize| {
            move |(index, field): (usize, Field)| Field {
                value: Term::at(Expr::Slot { row, index: first + index }, USER, at),
                ..field
            }
        };
        let keeps_roles = bounds.is_empty();
        let of_key = keys.iter().map(|&id| {
            rows.field(id).map(|field| Field {
                role: if keeps_roles { field.role.clone() } else { Role::Plain },
                ..field.clone()
            })
        });
        let mut fields: Vec<_> = of_key
            .collect::<Fallible<Vec<_>>>()?
            .into_iter()
            .enumerate()
            .map(in_row(Window::KEY, 0))
            .collect();
        fields.extend(
            bounds
                .into_iter()
                .chain(results.into_iter().enumerate().map(in_row(Window::RESULTS, Window::BOUNDS.len()))),
        );
        let schema = self.schema(&fields, false)?;
        let select = self.projection(schema, fields.iter().map(|field| field.value.clone()))?;
        let aggregators = aggregators
            .into_iter()
            .map(|(aggregator, formula)| (aggregator.clone(), formula, aggregator.sql));
        let window = Window { windows, key, aggregators: aggregators.collect(), having: None, select };
        let relation =
            self.add(&step, at, vec![rows.relation.clone()], Operator::Window(Box::new(window)), schema)?;
        self.plan.note(
            &relation,
            Note {
                text: format!(
                    "{description}, {}{}",
                    if names.is_empty() { "distinct" } else { &names },
                    self.by(&keys)
                ),
                grows_with: None,
            },
        );
        Ok(Rows::after(&[rows], relation, fields, step))
    }

    /// For the operators that documents have too. `rows` come from `for_state`.
    pub(super) fn keying(&self, rows: &Rows, keys: &[Id]) -> Fallible<Keying> {
        let fields = keys.iter().map(|&id| rows.field(id).cloned()).collect::<Fallible<Vec<_>>>()?;
        let meanings = format!("{}, plan {PLAN_VERSION}", rows.meanings(keys));
        let formulas = fields.iter().map(|field| self.formula(&field.value)).collect();
        Ok(Keying {
            schema: self.schema(&fields, false)?,
            formulas,
            computed: Some(Setting { value: meanings.clone(), shown: meanings }),
        })
    }
}
