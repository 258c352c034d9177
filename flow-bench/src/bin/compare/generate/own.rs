//! Writes the inputs of Flow's own workloads, as `FOLDER/SOURCE/{0,1}.jsonl`.
//! `bids`, `payments` and `visits` have EVENTS rows each; `hits` and `actions` share EVENTS rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::{self, File};
use std::io::{BufWriter, Result, Write};
use std::path::Path;

use super::random::{Random, mix};

const START: u64 = 1_767_225_600_000; // a midnight, so that one 1-day window holds a whole run
const MAX_DELAY: u64 = 2_000;
const CHANNELS: [&str; 4] = ["web", "mobile", "partner", "email"];
const KINDS: [&str; 4] = ["click", "cart", "share", "purchase"];

/// Deals rows to two partitions in order of arrival, which is up to `MAX_DELAY` after their event time.
struct Source {
    files: [BufWriter<File>; 2],
    in_flight: BinaryHeap<Reverse<(u64, String)>>,
    random: Random,
}

impl Source {
    fn create(folder: &Path, random: &mut Random) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let file = |name| File::create(folder.join(name)).map(BufWriter::new);
        let files = [file("0.jsonl")?, file("1.jsonl")?];
        Ok(Self { files, in_flight: BinaryHeap::new(), random: Random(random.below(u64::MAX)) })
    }

    /// Adds the event time, and fields that no query reads, to `fields`.
    fn send(&mut self, at: u64, fields: String) {
        let channel = CHANNELS[self.random.below(4) as usize];
        let item = self.random.below(1_000_000);
        let extra: String =
            (0..30 + self.random.below(50)).map(|_| (b'a' + self.random.below(26) as u8) as char).collect();
        let row = format!(
            r#"{{{fields},"channel":"{channel}","url":"/shop/items/{item}?ref=list","at":{at},"extra":"{extra}"}}"#
        );
        self.in_flight.push(Reverse((at + self.random.below(MAX_DELAY + 1), row)));
    }

    /// Writes the rows that have arrived by `now`. No row sent afterwards may be earlier than `now`.
    fn advance(&mut self, now: u64) -> Result<()> {
        while self.in_flight.peek().is_some_and(|Reverse((arrival, _))| *arrival <= now)
            && let Some(Reverse((_, row))) = self.in_flight.pop()
        {
            writeln!(self.files[self.random.below(2) as usize], "{row}")?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.advance(u64::MAX)?;
        // Writing the inputs back later would disturb a measurement.
        self.files.into_iter().try_for_each(|file| file.into_inner()?.sync_all())
    }
}

/// 10,000 a second, on 10,000 open auctions that last a minute each.
fn bids(folder: &Path, events: u64, random: &mut Random) -> Result<()> {
    let mut bids = Source::create(&folder.join("bids"), random)?;
    for id in 0..events {
        let at = START + id / 10;
        let rank = random.zipf(10_000);
        let auction = (id / 10 + mix(rank) % 60_000) / 60_000 * 10_000 + rank;
        let (bidder, price) = (random.zipf(100_000), 1 + random.below(100_000));
        bids.send(at, format!(r#""id":{id},"auction":{auction},"bidder":{bidder},"price":{price}"#));
        bids.advance(at)?;
    }
    bids.finish()
}

/// 10,000 hits a second. One in eight draws one to three actions within 12 s, so some miss a 10 s join.
fn clicks(folder: &Path, events: u64, random: &mut Random) -> Result<()> {
    let mut hits = Source::create(&folder.join("hits"), random)?;
    let mut actions = Source::create(&folder.join("actions"), random)?;
    let (mut hit, mut left) = (0, events);
    while left > 0 {
        let (at, hit_id) = (START + hit / 10, mix(hit));
        let (user_id, page) = (random.zipf(1_000_000), random.zipf(10_000));
        hits.send(at, format!(r#""hit_id":"{hit_id:016x}","user_id":{user_id},"page":{page}"#));
        let count = if random.below(8) == 0 { (1 + random.below(3)).min(left - 1) } else { 0 };
        for _ in 0..count {
            let (kind, cents) = (KINDS[random.below(4) as usize], random.below(10_000));
            let fields = format!(r#""hit_id":"{hit_id:016x}","kind":"{kind}","cents":{cents}"#);
            actions.send(at + random.below(12_000), fields);
        }
        hits.advance(at)?;
        actions.advance(at)?;
        hit += 1;
        left -= 1 + count;
    }
    hits.finish()?;
    actions.finish()
}

/// One a millisecond, so that no two tie and a run is several times 10 minutes long. About 4% are small.
/// One in fifty is on a stolen card, which is used for 15 minutes and mostly for small payments.
fn payments(folder: &Path, events: u64, random: &mut Random) -> Result<()> {
    const CARDS: u64 = 500_000;
    let mut payments = Source::create(&folder.join("payments"), random)?;
    for id in 0..events {
        let (card, small, large) = match random.below(50) {
            0 => (CARDS + id / 300 + random.below(3_000), 70, 20),
            _ => (random.long_tail(CARDS, 2), 3, 3),
        };
        let card = mix(card) % 10u64.pow(16);
        let cents = match random.below(100) {
            percent if percent < small => 1 + random.below(99),
            percent if percent < small + large => 50_001 + random.below(200_000),
            _ => 100 + random.below(20_000),
        };
        payments.send(START + id, format!(r#""id":{id},"card":"{card:016}","cents":{cents}"#));
        payments.advance(START + id)?;
    }
    payments.finish()
}

/// 10,000 a second, from about `events / 2` distinct visitors.
fn visits(folder: &Path, events: u64, random: &mut Random) -> Result<()> {
    let mut visits = Source::create(&folder.join("visits"), random)?;
    for id in 0..events {
        let (visitor, size) = (mix(random.long_tail(events + events / 10, 3)), random.below(100_000));
        visits.send(START + id / 10, format!(r#""id":{id},"visitor":"v-{visitor:016x}","size":{size}"#));
        visits.advance(START + id / 10)?;
    }
    visits.finish()
}

pub(crate) fn generate(folder: &Path, events: u64, sources: &[&str]) -> Result<()> {
    let all = [
        ("bids", bids as fn(&Path, u64, &mut Random) -> _),
        ("hits", clicks),
        ("payments", payments),
        ("visits", visits),
    ];
    all.iter()
        .filter(|(name, _)| sources.contains(name))
        .try_for_each(|(_, write)| write(folder, events, &mut Random(1)))
}
