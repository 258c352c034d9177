//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`.

use flow_core::{Fallible, Span, Type, Zone};
use flow_expr::engine::Ast;
use flow_options::engine::Place;

use super::Planner;
use crate::error::{invalid, unsupported};
use crate::logical::{Bound, Id, Operation, Shape, Windowing};
use crate::syntax::{Name, WindowCall};

const BOUNDS: [&str; 3] = ["window_start", "window_end", "window_time"];

impl Planner<'_> {
    pub(super) fn windows(&mut self, call: &WindowCall, at: Place) -> Fallible<Bound> {
        let (mut rel, names) = self.item(&call.input, &[], None)?;
        let find =
            |name: &Name| Fallible::Ok(names.find(None, &name.value).map_err(|fault| name.at.fault(fault))?);
        if let Some(first) = call.partition.first().filter(|_| call.function != "SESSION") {
            return Err(invalid(first.at, "PARTITION BY", "is only for SESSION"));
        }
        let partition = call.partition.iter().map(find).collect::<Fallible<_>>()?;
        let windows =
            self.windowing(call.function, find(&call.time)?, &call.spans, partition, call.time.at)?;
        let mut columns = names.star(None)?;
        if let Some((taken, _)) = columns.iter().find(|(name, _)| BOUNDS.contains(&name.as_str())) {
            return Err(invalid(
                at,
                format_args!("the input of {}", call.function),
                format_args!("has a column `{taken}` already; give that another name"),
            ));
        }
        columns.extend(BOUNDS.map(str::to_owned).into_iter().zip(windows.bounds));
        self.push(&mut rel, call.time.at, Operation::Windows(windows))?;
        Ok(Bound { rel, columns })
    }

    pub(super) fn windowing(
        &mut self,
        function: &str,
        time: Id,
        spans: &[Ast],
        partition: Vec<Id>,
        at: Place,
    ) -> Fallible<Windowing> {
        let spans = spans.iter().map(|span| self.span(span)).collect::<Fallible<Vec<_>>>()?;
        let grid = |step, size, offset: &[Span]| Shape::Grid {
            size,
            step,
            offset: offset.first().copied().unwrap_or_default(),
            cumulates: function == "CUMULATE",
        };
        let shape = match (function, &spans[..]) {
            ("SESSION", &[gap]) => Shape::Session { gap, partition },
            ("TUMBLE", [size, offset @ ..]) if offset.len() < 2 => grid(*size, *size, offset),
            ("HOP" | "CUMULATE", [step, size, offset @ ..]) if offset.len() < 2 => grid(*step, *size, offset),
            _ => return Err(unsupported(at, format_args!("{function} with {} intervals", spans.len()), "")),
        };
        let fault = match shape {
            Shape::Session { gap: size @ step, .. } | Shape::Grid { size, step, .. }
                if size.min(step) <= Span::ZERO =>
            {
                Some("must be more than zero")
            }
            Shape::Grid { size, step, cumulates: true, .. } if size.as_millis() % step.as_millis() != 0 => {
                Some("must make its size a whole number of steps")
            }
            Shape::Grid { size, step, .. } if size.as_millis() / step.as_millis() > 100_000 => {
                Some("put a row in more than 100,000 windows")
            }
            _ => None,
        };
        if let Some(fault) = fault {
            return Err(invalid(at, format_args!("the intervals of {function}"), fault));
        }
        let is_local = matches!(self.logical.columns.kind(time), Type::DateTime(_));
        let kinds = [
            Type::DateTime(3),
            Type::DateTime(3),
            if is_local { Type::DateTime(3) } else { Type::Timestamp },
        ];
        let bounds =
            [0, 1, 2].map(|bound| self.logical.columns.add(BOUNDS[bound], Some(kinds[bound].clone())));
        Ok(Windowing {
            at,
            time,
            shape,
            zone: if is_local { Zone::default() } else { self.catalog.config.zone.clone() },
            bounds,
        })
    }
}
