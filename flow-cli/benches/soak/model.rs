//! The input of `job.yaml`, and the output that it must give.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) const PARTITIONS: i32 = 8;
const SESSION_GAP: i64 = 2000;

/// Of a set of lines that counts repeats. It takes no more memory in a week than in a minute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Digest {
    pub(crate) lines: u64,
    hashes: u64,
}

impl Digest {
    pub(crate) fn add(&mut self, line: &[u8]) {
        let mut hasher = DefaultHasher::new();
        line.hash(&mut hasher);
        (self.lines, self.hashes) = (self.lines + 1, self.hashes.wrapping_add(hasher.finish()));
    }

    fn expect(&mut self, what: &str, id: i64, n: i64) {
        self.add(format!(r#"{{"what":"{what}","id":{id},"n":{n}}}"#).as_bytes());
    }
}

#[derive(Default)]
pub(crate) struct Model {
    visits: i64,
    pub(crate) events: u64,
    /// The current second, and each user's views in it.
    second: i64,
    counts: BTreeMap<i64, i64>,
    /// By user: the time of the last view, and the views of its session.
    sessions: BTreeMap<i64, (i64, i64)>,
    expected: Digest,
}

fn event(kind: &str, id: i64, user: i64, at: i64) -> String {
    format!(r#"{{"kind":"{kind}","id":{id},"user":{user},"at":{at}}}"#)
}

impl Model {
    /// The events of one more visit, and their partition. Half of all visits have one user, and half one partition.
    pub(crate) fn visit(&mut self, at: i64) -> (i32, Vec<String>) {
        self.visits += 1;
        let id = self.visits;
        // A few hundred of the other users are live at a time, and new ones keep taking their places.
        let user = if id % 2 == 0 { 0 } else { 1 + id / 100 + id / 2 % 300 };
        let (is_clicked, is_bought) = (id % 3 == 0, id % 9 == 0);
        let mut events = vec![event("view", id, user, at); if id % 5 == 0 { 2 } else { 1 }];
        events.extend(is_bought.then(|| event("buy", id, user, at + 600)));
        events.extend(is_clicked.then(|| event("click", id, user, at + 1 + id % 500)));
        self.events += events.len() as u64;

        self.expected.expect("joined", id, if is_clicked { user } else { -1 });
        if is_bought {
            self.expected.expect("funnel", id, user);
        }
        if at / 1000 > self.second {
            self.close_until(at);
        }
        *self.counts.entry(user).or_default() += 1;
        let (last, views) = self.sessions.entry(user).or_insert((at, 0));
        if at > *last + SESSION_GAP {
            self.expected.expect("session", user, std::mem::take(views));
        }
        (*last, *views) = (at, *views + 1);
        (if id % 4 < 2 { 0 } else { (id / 4 % i64::from(PARTITIONS)) as i32 }, events)
    }

    /// An event that closes all windows once each partition has it, and then the whole output.
    pub(crate) fn end(&mut self, at: i64) -> (String, Digest) {
        self.close_until(at + 60_000);
        (event("end", 0, 0, at + 60_000), self.expected)
    }

    fn close_until(&mut self, at: i64) {
        self.second = at / 1000;
        std::mem::take(&mut self.counts)
            .into_iter()
            .for_each(|(user, n)| self.expected.expect("count", user, n));
        for (user, (_, views)) in self.sessions.extract_if(.., |_, (last, _)| at > *last + SESSION_GAP) {
            self.expected.expect("session", user, views);
        }
    }
}
