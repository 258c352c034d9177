//! Runs `pipelines/payments/job.sql` on real servers, kills it again and again, and checks its output: `cargo xtask payments`.

mod shop;

use std::process::{Command, ExitCode};
use std::time::Duration;

use clap::Parser;
use flow_core::Fallible;
use flow_testkit::{Process, Random, wait_until};
use shop::Shop;

/// With this variable set, the program is `flow` itself.
const AS_FLOW: &str = "PAYMENTS_AS_FLOW";

/// Starts Kafka, a schema registry, PostgreSQL, Debezium and S3 on loopback, and runs a job between them.
#[derive(Parser)]
struct Options {
    /// How often to kill Flow. The database and the registry are each killed once
    #[arg(long, default_value_t = 4)]
    kills: u64,
    /// Share the job between two processes, in so many slots
    #[arg(long)]
    slots: Option<u16>,
    /// Leave everything running at the end, until Enter is pressed
    #[arg(long)]
    stay: bool,
}

fn main() -> Fallible<ExitCode> {
    if std::env::var_os(AS_FLOW).is_some() {
        return Ok(flow_cli::main(flow_spec::Registry::new()));
    }
    let options = Options::parse();
    println!("Starting Kafka, the schema registry, PostgreSQL, Debezium and S3.");
    let mut shop = Shop::start()?;
    let mut jobs = run_with_kills(&mut shop, &options)?;

    shop.trade()?;
    wait_for(&mut jobs, "the tables are up to date", || shop.are_tables_exact())?;
    if options.stay {
        println!("{:#?}\nPress Enter to stop.", shop.environment());
        std::io::stdin().read_line(&mut String::new())?;
    }
    // With slots, the rest of a process that stops goes to the other, which is stopped last.
    for job in jobs {
        job.terminate()?.assert(0, &[]);
    }
    let archive = Process::run(&mut flow(&shop, "cat s3://flow/archive")?)?.assert(0, &[]).json_lines()?;
    shop.check(archive.iter().filter_map(|payment| payment["id"].as_i64()).collect())?;
    Ok(ExitCode::SUCCESS)
}

fn flow(shop: &Shop, arguments: &str) -> Fallible<Command> {
    let mut command = shop.folder.command(&std::env::current_exe()?.to_string_lossy(), arguments);
    command.env(AS_FLOW, "1").envs(shop.environment());
    Ok(command)
}

/// Fails at once if a process has ended by itself.
fn wait_for(jobs: &mut [Process], what: &str, mut condition: impl FnMut() -> Fallible<bool>) -> Fallible {
    let waited = wait_until(what, || {
        std::thread::sleep(Duration::from_millis(50));
        for job in jobs.iter_mut() {
            if !job.is_running()? {
                return Err("Flow has ended".into());
            }
        }
        condition()
    });
    let logs = || jobs.iter().flat_map(Process::stderr).collect::<String>();
    waited.inspect_err(|_| eprintln!("{}", logs()))
}

/// Returns the processes that run at the end.
fn run_with_kills(shop: &mut Shop, options: &Options) -> Fallible<Vec<Process>> {
    let start = |shop: &Shop, workers: u64| {
        let sharing = match options.slots {
            Some(slots) => format!("--slots {slots} --checkpoints s3://flow/checkpoints"),
            None => format!("--workers {workers}"),
        };
        Fallible::Ok(Process::start(&mut flow(
            shop,
            &format!("run job.sql --checkpoint-every 200ms {sharing}"),
        )?)?)
    };
    let mut jobs =
        (0..=u64::from(options.slots.is_some())).map(|_| start(shop, 2)).collect::<Fallible<Vec<_>>>()?;
    let mut random = Random::new(1);
    for kill in 0..options.kills {
        if kill == options.kills / 3 {
            println!("Killing the registry, just as payments of a new schema arrive.");
            shop.add_a_field()?;
            shop.registry.kill();
            shop.trade()?;
            std::thread::sleep(Duration::from_secs(1));
            shop.registry.restart()?;
        }
        let before = shop.appended()?;
        shop.trade()?;
        if kill == 2 * options.kills / 3 {
            println!("Killing PostgreSQL, under Flow and Debezium.");
            shop.postgres.restart()?;
        }
        wait_for(&mut jobs, "more rows are appended", || Ok(shop.appended()? > before))?;

        // The kill comes while these are somewhere on their way.
        shop.trade()?;
        std::thread::sleep(Duration::from_millis(random.number(0..=400).unsigned_abs()));
        jobs.remove(0).kill()?;
        println!("Killed Flow with SIGKILL after {} payments.", shop.payments());
        jobs.push(start(shop, kill % 4 + 1)?);
    }
    Ok(jobs)
}
