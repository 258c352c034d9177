//! State far larger than the memory budget.

use flow_core::Fallible;

use crate::probes::Cost;

pub(crate) fn measure() -> Fallible {
    for keys in [2_000_000, 20_000_000] {
        let folder = crate::files::input(keys, |index| {
            format!(
                r#"{{"key":"{:016x}{index:034}","at":{index}}}"#,
                index.wrapping_mul(0x9e37_79b9_7f4a_7c15)
            )
        })?;
        let window = "from: in, key: key, window: { tumbling: 1d }, select: [key, count(*) AS n]";
        let Cost { seconds, peak_mib: peak, .. } =
            crate::files::run(&folder, "key: string", window, "--memory 128MiB")?;
        println!(
            "{keys} keys of 50 bytes in one window, --memory 128MiB: {seconds:.1} s, peak RSS {peak} MiB"
        );
    }
    Ok(())
}
