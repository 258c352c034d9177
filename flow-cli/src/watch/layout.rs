//! Where the steps go in the drawing. `dagre` places them, and leads the edges around the boxes.

use dagre::graph::{Graph, GraphOptions};
use dagre::layout::types::LabelPos;
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use flow_runtime::StepStatus;

/// More would be too small to read, and slow to lay out.
const MAX_STEPS: usize = 200;
/// The page's own width. Pages scroll down more easily than sideways.
const PAGE_WIDTH: f64 = 1110.0;
const LONGEST_NAME: usize = 56;
/// That of the monospaced letters of names.
const LETTER_WIDTH: f64 = 7.9;
const LEAST_WIDTH: f64 = 150.0;
pub(super) const HEIGHT: f64 = 38.0;
const MARGIN: f64 = 4.0;

pub(super) type Point = (f64, f64);

pub(super) struct Layout {
    pub(super) size: Point,
    /// One for each step.
    pub(super) boxes: Vec<Place>,
    pub(super) edges: Vec<Route>,
}

pub(super) struct Place {
    pub(super) name: String,
    pub(super) corner: Point,
    pub(super) width: f64,
}

pub(super) struct Route {
    pub(super) points: Vec<Point>,
    /// For an output that is not the main one.
    pub(super) label: Option<(String, Point)>,
}

/// Long names tend to differ at their ends, so it is the middle that goes.
fn shortened(name: &str) -> String {
    let (letters, half): (Vec<char>, _) = (name.chars().collect(), LONGEST_NAME / 2);
    if letters.len() <= LONGEST_NAME {
        return name.to_owned();
    }
    letters[..half - 1].iter().chain(&['…']).chain(&letters[letters.len() - half..]).collect()
}

fn width_of(text: &str) -> f64 {
    console::measure_text_width(text) as f64 * LETTER_WIDTH
}

impl Layout {
    /// From left to right if that fits the page, and otherwise in the direction that is narrower.
    pub(super) fn of(steps: &[StepStatus]) -> Option<Self> {
        if steps.len() > MAX_STEPS {
            return None;
        }
        let across = Self::towards(RankDir::LR, steps)?;
        if across.size.0 <= PAGE_WIDTH {
            return Some(across);
        }
        let down = Self::towards(RankDir::TB, steps)?;
        Some(if down.size.0 < across.size.0 { down } else { across })
    }

    fn towards(rankdir: RankDir, steps: &[StepStatus]) -> Option<Self> {
        let mut graph =
            Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
        let mut edges = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let width = (width_of(&shortened(&step.name)) + 20.0).max(LEAST_WIDTH);
            graph.set_node(
                index.to_string(),
                Some(NodeLabel { width, height: HEIGHT, ..NodeLabel::default() }),
            );
            for input in &step.inputs {
                let output = input.output.as_deref().map(shortened);
                edges.push((input.step.to_string(), index.to_string(), edges.len().to_string(), output));
            }
        }
        for (from, to, name, output) in &edges {
            let (width, height) = output.as_ref().map_or((0.0, 0.0), |output| (width_of(output), 14.0));
            let label = EdgeLabel { width, height, labelpos: LabelPos::Center, ..EdgeLabel::default() };
            graph.set_edge(from, to, Some(label), Some(name));
        }
        let ranksep = if rankdir == RankDir::LR { 44.0 } else { 24.0 };
        let options = LayoutOptions {
            rankdir,
            ranksep,
            nodesep: 14.0,
            edgesep: 14.0,
            marginx: MARGIN,
            marginy: MARGIN,
            ..LayoutOptions::default()
        };
        dagre::layout(&mut graph, Some(options));

        let place = |(index, step): (usize, &StepStatus)| {
            let node = graph.node(&index.to_string())?;
            let corner = (node.x? - node.width / 2.0, node.y? - HEIGHT / 2.0);
            Some(Place { name: shortened(&step.name), corner, width: node.width })
        };
        let route = |(from, to, name, output): (String, String, String, Option<String>)| {
            let edge = graph.edge(&from, &to, Some(&name))?;
            Some(Route {
                points: edge.points.iter().map(|point| (point.x, point.y)).collect(),
                label: output.zip(edge.x.zip(edge.y)),
            })
        };
        let boxes: Vec<_> = steps.iter().enumerate().map(place).collect::<Option<_>>()?;
        let edges: Vec<_> = edges.into_iter().map(route).collect::<Option<_>>()?;
        let corners = boxes.iter().map(|place| (place.corner.0 + place.width, place.corner.1 + HEIGHT));
        let labels = edges
            .iter()
            .flat_map(|route| &route.label)
            .map(|(text, (x, y))| (x + width_of(text) / 2.0, y + 7.0));
        let all = corners.chain(labels).chain(edges.iter().flat_map(|route| route.points.iter().copied()));
        let size = all.fold((0.0, 0.0), |(width, height): Point, (x, y)| {
            (width.max(x + MARGIN), height.max(y + MARGIN))
        });
        Some(Self { size, boxes, edges })
    }
}
