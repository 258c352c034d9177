//! Runs a job for a long time under skew, bursts, a slow sink and kills: `cargo xtask soak [DURATION]`.
//!
//! A restart would hide a leak, so the kills come at the start and at the end. Trends are judged between them.

mod gauges;
mod model;
mod traffic;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flow_checkpoint::Storage;
use flow_core::engine::Locking;
use flow_core::{Clock, Fallible, Span, SystemClock};
use flow_runtime::Location;
use flow_testkit::{KafkaBroker, Process, S3Server, Scratch, Topic, Usage, wait_until};
use gauges::{Sample, Trend};

const CHECKPOINTS: &str = "s3://flow/soak";
const MEMORY_MIB: f64 = 64.0;
/// As shares of the run.
const KILLS: [f64; 10] = [0.01, 0.02, 0.035, 0.05, 0.06, 0.08, 0.09, 0.1, 0.98, 0.99];
const JUDGED: std::ops::Range<f64> = 0.2..0.98;
/// For the last 15 s of every two minutes, the sink may write less than the job gives it.
const QUOTAS: [&str; 2] = ["producer_byte_rate=1000000000", "producer_byte_rate=20000"];
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/soak.svg");

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("the job has ended by itself:\n{log}")]
    Ended { log: String },
    #[error("the output is wrong: it has {seen} rows, and should have {expected}")]
    Output { seen: u64, expected: u64 },
    #[error("these trend upward: {}", names.join("; "))]
    Upward { names: Vec<&'static str> },
    #[error("resident memory has reached {peak:.0} MiB, which is more than twice the budget and 40 MiB")]
    Memory { peak: f64 },
}

struct Rig {
    broker: KafkaBroker,
    s3: S3Server,
    input: Topic,
    output: Topic,
    folder: Scratch,
    store: Arc<dyn Storage>,
    runtime: tokio::runtime::Runtime,
}

fn main() -> Fallible {
    let duration: Span = std::env::args()
        .skip(1)
        .find(|argument| argument != "--bench")
        .as_deref()
        .unwrap_or("30m")
        .parse()?;
    let (rig, seconds) = (Rig::new()?, duration.to_duration().as_secs_f64());
    let (input_is_over, all_is_over, seen) =
        (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)), Arc::new(Mutex::default()));
    let writing = std::thread::spawn({
        let (topic, is_over) = (rig.input.clone(), input_is_over.clone());
        move || traffic::write(&topic, &is_over)
    });
    let reading = std::thread::spawn({
        let (topic, seen, is_over) = (rig.output.clone(), seen.clone(), all_is_over.clone());
        move || traffic::read(&topic, &seen, &is_over)
    });
    let (job, samples) = rig.strain(seconds)?;

    input_is_over.store(true, Relaxed);
    let (events, expected) = writing.join().or(Err("the writer has panicked"))??;
    // If it never is, the comparison below says so.
    drop(wait_until("the output is whole", || Ok(seen.locked().lines >= expected.lines)));
    job.terminate()?.assert(0, &["has stopped"]);
    std::thread::sleep(Duration::from_secs(2));
    all_is_over.store(true, Relaxed);
    reading.join().or(Err("the reader has panicked"))??;

    let judged = JUDGED.start * seconds..JUDGED.end * seconds;
    let trends = gauges::trends(&samples, &judged);
    std::fs::write(CHART, gauges::chart(&samples, &judged)?)?;
    println!(
        "{duration}, {events} events, {} checkpoints, {} kills; the chart is target/soak.svg",
        rig.checkpoints()?,
        KILLS.len()
    );
    println!("| | Early | Late | Peak |\n|---|--:|--:|--:|");
    trends.iter().for_each(|Trend { name, early, late, peak, .. }| {
        println!("| {name} | {early:.1} | {late:.1} | {peak:.1} |")
    });

    let peak = samples.iter().map(|sample| sample.peak_mib).fold(0.0, f64::max);
    println!("resident memory peaked at {peak:.0} MiB, code included");

    let seen: model::Digest = *seen.locked();
    let names: Vec<_> = trends.iter().filter(|trend| trend.is_upward).map(|trend| trend.name).collect();
    match peak {
        _ if seen != expected => Err(Failure::Output { seen: seen.lines, expected: expected.lines }),
        _ if !names.is_empty() => Err(Failure::Upward { names }),
        peak if peak > 2.0 * MEMORY_MIB + 40.0 => Err(Failure::Memory { peak }),
        _ => Ok(()),
    }?;
    println!("all {} rows of output are right, and nothing trends upward", seen.lines);
    Ok(())
}

impl Rig {
    fn new() -> Fallible<Self> {
        let (broker, s3, folder) = (KafkaBroker::start(0)?, S3Server::start()?, Scratch::new()?);
        let retention = [("retention.ms", "3600000"), ("segment.ms", "600000")];
        let (input, output) = (broker.topic(model::PARTITIONS, &retention)?, broker.topic(1, &retention)?);
        folder.write("job.yaml", include_str!("job.yaml"))?;
        let settings = s3.environment().into_iter().filter(|(name, _)| name.starts_with("AWS_"));
        let location = settings.fold(Location::parse(CHECKPOINTS)?, |location, (name, value)| {
            location.s3_option(&name.to_lowercase(), &value)
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { broker, s3, input, output, folder, store: location.open()?, runtime })
    }

    fn start(&self, workers: usize) -> Fallible<Process> {
        let options = format!(
            "--workers {workers} --memory {MEMORY_MIB}MiB --checkpoint-every 50ms --checkpoints {CHECKPOINTS}"
        );
        let mut command = self.folder.command(env!("CARGO_BIN_EXE_flow"), &format!("run job.yaml {options}"));
        command.envs(self.s3.environment());
        Ok(Process::start(command.envs([
            ("BROKERS", self.input.brokers()),
            ("IN", self.input.name()),
            ("OUT", self.output.name()),
        ]))?)
    }

    /// Runs the job for so many `seconds`, and leaves it running.
    fn strain(&self, seconds: f64) -> Fallible<(Process, Vec<Sample>)> {
        let (began, mut job, mut samples) = (SystemClock.monotonic(), self.start(2)?, Vec::new());
        let (mut kills, mut was_slow) = (0, false);
        loop {
            std::thread::sleep(Duration::from_secs(1));
            let now = (SystemClock.monotonic() - began).to_duration().as_secs_f64();
            let Some(usage) = Usage::of(job.id()) else {
                return Err(Failure::Ended { log: job.wait()?.stderr }.into());
            };
            samples.extend(self.sample(usage)?.map(|values| Sample {
                seconds: now,
                peak_mib: usage.peak_mib,
                values,
            }));
            self.s3.empty_trash();
            let is_slow = now % 120.0 >= 105.0 && now < seconds;
            if std::mem::replace(&mut was_slow, is_slow) != is_slow {
                self.broker.set_quota("soak-sink", QUOTAS[usize::from(is_slow)])?;
                eprintln!("{now:.0} s, {} checkpoints, {:.0} MiB", self.checkpoints()?, usage.resident_mib);
            }
            if now >= seconds {
                return Ok((job, samples));
            }
            if KILLS.get(kills).is_some_and(|share| now >= share * seconds) {
                job.kill()?;
                kills += 1;
                job = self.start(2 + kills % 2)?;
            }
        }
    }

    /// None if the job has just removed something that was being looked at.
    fn sample(&self, usage: Usage) -> Fallible<Option<[f64; 6]>> {
        let Ok(files) = self.folder.files("") else { return Ok(None) };
        let disk: u64 = files
            .iter()
            .filter_map(|file| self.folder.path(file).metadata().ok())
            .map(|file| file.len())
            .sum();
        let (manifests, data) = (self.list("manifests")?, self.list("data")?);
        let Some(newest) = manifests.iter().max() else { return Ok(None) };
        let Some(manifest) = self.runtime.block_on(self.store.get(newest))? else { return Ok(None) };
        let counts =
            [usage.descriptors, usage.threads, manifests.len() + data.len()].map(|count| count as f64);
        Ok(Some([
            usage.resident_mib - usage.code_mib,
            counts[0],
            counts[1],
            disk as f64 / 1048576.0,
            counts[2],
            manifest.len() as f64 / 1024.0,
        ]))
    }

    fn list(&self, folder: &str) -> Fallible<Vec<String>> {
        self.runtime.block_on(self.store.list(folder))
    }

    /// Those that were written. Each start has written a manifest too.
    fn checkpoints(&self) -> Fallible<usize> {
        let numbers = self
            .list("manifests")?
            .into_iter()
            .filter_map(|path| path.rsplit('/').next()?.parse::<usize>().ok());
        Ok(numbers.max().unwrap_or(0).saturating_sub(KILLS.len() + 1))
    }
}
