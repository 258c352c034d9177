//! Writes Nexmark's inputs, as `FOLDER/{person,auction,bid,label}/{0,1}.jsonl`.
//! Event number n happens n milliseconds after the start, so no two tie. Of every 50, the first is a person, the next
//! three are auctions, and the rest are bids.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{BufWriter, Result, Write};
use std::path::Path;

use super::random::Random;

const START: u64 = 86_360_000; // 40 s before the first midnight, so that even a short run has two days
const FIRST_ID: u64 = 1_000;
const ACTIVE_PEOPLE: u64 = 1_000;
const OPEN_AUCTIONS: u64 = 100;
const MEAN_AUCTION_MS: u64 = OPEN_AUCTIONS * 50 / 3;
const HOT_EVERY: u64 = 100; // one id in this many is hot, until the next hot one appears
const EARLY: u64 = 10; // a row may name an id this far ahead of the newest
const LABELS: u64 = 10_000;
const HOT_CHANNELS: [&str; 4] = ["Apple", "Baidu", "Facebook", "Google"];
const COLD_CHANNELS: u64 = 10_000;
const STATES: [&str; 6] = ["AZ", "CA", "ID", "OR", "WA", "WY"];
const CITIES: [&str; 10] = [
    "Tucson",
    "Fresno",
    "San Diego",
    "Nampa",
    "Salem",
    "Eugene",
    "Tacoma",
    "Spokane",
    "Casper",
    "Santa Rosa",
];
const GIVEN: [&str; 11] =
    ["Ada", "Bruno", "Chen", "Dora", "Emil", "Farah", "Gus", "Hana", "Ivan", "Jorge", "Keiko"];
const FAMILY: [&str; 9] = ["Novak", "Okafor", "Park", "Quinn", "Rossi", "Silva", "Tanaka", "Ulrich", "Varga"];

impl Random {
    fn pick<'a, T>(&mut self, from: &'a [T]) -> &'a T {
        &from[self.below(from.len() as u64) as usize]
    }

    /// From 100 to 100,000,000, with as many in each power of ten.
    fn price(&mut self) -> u64 {
        10f64.powf(2.0 + self.below(6 << 32) as f64 / (1u64 << 32) as f64).round() as u64
    }

    fn letters(&mut self, length: u64) -> String {
        (0..length).map(|_| (b'a' + self.below(26) as u8) as char).collect()
    }

    /// At least 3 and under `limit` characters, of which about one in 13 is `gap`.
    fn words(&mut self, limit: u64, gap: char) -> String {
        let length = 3 + self.below(limit - 3);
        let text = self.letters(length);
        text.char_indices()
            .map(|(i, letter)| if i > 0 && self.below(13) == 0 { gap } else { letter })
            .collect()
    }

    /// Fills a row of `used` bytes up to `size`, give or take a fifth of the filling.
    fn padding(&mut self, size: u64, used: usize) -> String {
        let room = size - used as u64;
        let length = room - room / 5 + self.below(room / 5 * 2 + 1);
        self.letters(length)
    }

    /// One of the `span` newest ids, or one that is about to appear.
    fn recent(&mut self, newest: u64, span: u64) -> u64 {
        let oldest = newest.saturating_sub(span - 1);
        oldest + self.below(newest - oldest + 1 + EARLY)
    }

    fn url(&mut self) -> String {
        let folders = [(); 3].map(|()| self.words(5, '_')).join("/");
        format!("https://www.example.com/{folders}/item.htm?query=1")
    }
}

/// Milliseconds into January 2026, shown as an SQL timestamp.
struct Time(u64);

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let seconds = self.0 / 1_000;
        let (day, hour, minute) = (1 + seconds / 86_400, seconds / 3_600 % 24, seconds / 60 % 60);
        write!(out, "2026-01-{day:02} {hour:02}:{minute:02}:{:02}.{:03}", seconds % 60, self.0 % 1_000)
    }
}

/// Deals rows to two files in turn.
struct Table([BufWriter<File>; 2]);

impl Table {
    fn create(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder)?;
        let file = |name| File::create(folder.join(name)).map(BufWriter::new);
        Ok(Self([file("1.jsonl")?, file("0.jsonl")?]))
    }

    fn add(&mut self, fields: String) -> Result<()> {
        self.0.swap(0, 1);
        writeln!(self.0[0], "{{{fields}}}")
    }
}

fn hot(newest: u64) -> u64 {
    newest - newest % HOT_EVERY
}

fn person(random: &mut Random, at: u64, number: u64) -> String {
    let id = FIRST_ID + number;
    let name = format!("{} {}", random.pick(&GIVEN), random.pick(&FAMILY));
    let email = format!("{}@{}.test", random.words(7, '.'), random.words(5, '-'));
    let card = [(); 4].map(|()| format!("{:04}", random.below(10_000))).join(" ");
    let (city, state) = (random.pick(&CITIES), random.pick(&STATES));
    let extra = random.padding(200, 8 + name.len() + email.len() + card.len() + city.len() + state.len());
    format!(
        r#""id":{id},"name":"{name}","email":"{email}","card":"{card}","city":"{city}","state":"{state}","#
    ) + &format!(r#""ts":"{}","extra":"{extra}""#, Time(at))
}

/// Three in four are by the hot seller.
fn auction(random: &mut Random, at: u64, number: u64, newest_person: u64) -> String {
    let seller =
        if random.below(4) > 0 { hot(newest_person) } else { random.recent(newest_person, ACTIVE_PEOPLE) };
    let (id, seller, category) = (FIRST_ID + number, FIRST_ID + seller, 10 + random.below(5));
    let (item, description) = (random.words(20, ' '), random.words(100, ' '));
    let opening = random.price();
    let (reserve, expires) = (opening + random.price(), Time(at + 1 + random.below(2 * MEAN_AUCTION_MS)));
    let extra = random.padding(500, 48 + item.len() + description.len());
    format!(
        r#""id":{id},"item":"{item}","description":"{description}","opening":{opening},"reserve":{reserve},"#
    ) + &format!(r#""ts":"{}","expires":"{expires}","seller":{seller},"#, Time(at))
        + &format!(r#""category":{category},"extra":"{extra}""#)
}

/// Half are on the hot auction, three in four by the hot bidder, and half through a hot channel.
fn bid(random: &mut Random, at: u64, newest_auction: u64, newest_person: u64, channels: &[String]) -> String {
    let auction =
        if random.below(2) > 0 { hot(newest_auction) } else { random.recent(newest_auction, OPEN_AUCTIONS) };
    let bidder = if random.below(4) > 0 {
        hot(newest_person) + 1
    } else {
        random.recent(newest_person, ACTIVE_PEOPLE)
    };
    let (auction, bidder, price) = (FIRST_ID + auction, FIRST_ID + bidder, random.price());
    let (hot_channels, cold_channels) = channels.split_at(HOT_CHANNELS.len());
    let among = if random.below(2) > 0 { hot_channels } else { cold_channels };
    let (channel, extra) = (random.pick(among), random.padding(100, 32));
    format!(
        r#""auction":{auction},"bidder":{bidder},"price":{price},{channel},"ts":"{}","extra":"{extra}""#,
        Time(at)
    )
}

/// The `channel` and `url` fields of each channel, hot ones first. Nine in ten of the others have an id in their URL.
fn channels(random: &mut Random) -> Vec<String> {
    let fields = |name: &str, url: String| format!(r#""channel":"{name}","url":"{url}""#);
    let mut all = Vec::from(HOT_CHANNELS.map(|name| fields(name, random.url())));
    for number in 0..COLD_CHANNELS {
        let id = if random.below(10) > 0 {
            format!("&channel_id={}", random.below(1 << 31))
        } else {
            String::new()
        };
        all.push(fields(&format!("channel-{number}"), random.url() + &id));
    }
    all
}

pub(crate) fn generate(folder: &Path, events: u64) -> Result<()> {
    let (random, table) = (&mut Random(1), |name| Table::create(&folder.join(name)));
    let mut tables = [table("person")?, table("auction")?, table("bid")?, table("label")?];
    let [people, auctions, bids, labels] = &mut tables;
    let channels = channels(random);
    for event in 0..events {
        let (at, round) = (START + event, event / 50);
        match event % 50 {
            0 => people.add(person(random, at, round))?,
            place @ 1..=3 => auctions.add(auction(random, at, round * 3 + place - 1, round))?,
            _ => bids.add(bid(random, at, round * 3 + 2, round, &channels))?,
        }
    }
    for id in 0..LABELS {
        labels.add(format!(r#""id":{id},"title":"label-{id}","ts":"{}""#, Time(0)))?;
    }
    tables.iter_mut().flat_map(|table| &mut table.0).try_for_each(Write::flush)
}
