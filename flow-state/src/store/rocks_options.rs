//! How RocksDB is set up: for point reads, and for writes that arrive as whole sorted files.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, DBCompactionStyle, DBCompressionType, LogLevel, Options,
    ReadOptions, UniversalCompactOptions,
};

use super::Churn;
use crate::MemoryBudget;

/// Each run may cost a read a look-up. Where reads are rare and merging frees little, it waits for many runs.
pub(super) fn runs_before_compaction(churn: Churn, is_read_often: bool) -> i32 {
    match churn {
        _ if is_read_often => 4,
        Churn::Overwrites => 8,
        Churn::Mixed => 24,
        Churn::OneWay => 256,
    }
}

pub(super) fn options(budget: &MemoryBudget) -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(budget.block_cache());
    table.set_bloom_filter(10.0, false);
    // Indexes and filters count against the budget, in pieces small enough to be read again cheaply.
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);
    // Fixed, so that a newer RocksDB does not change what checkpoints hold.
    table.set_format_version(6);

    // The cache has merged repeated writes already, so rewriting as little as possible matters most.
    let mut universal = UniversalCompactOptions::default();
    universal.set_size_ratio(20);
    universal.set_max_size_amplification_percent(150);

    let mut options = Options::default();
    options.create_if_missing(true);
    // Only the computation can join the parts of a record, so RocksDB puts them one after another.
    options.set_merge_operator_associative("append", |_, record, parts| {
        let all = || record.into_iter().chain(parts);
        let mut joined = Vec::with_capacity(all().map(<[u8]>::len).sum());
        all().for_each(|part| joined.extend_from_slice(part));
        Some(joined)
    });
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_compaction_style(DBCompactionStyle::Universal);
    options.set_universal_compaction_options(&universal);
    options.set_level_zero_file_num_compaction_trigger(runs_before_compaction(Churn::Overwrites, false));
    // Writing waits by itself. RocksDB's own limits would be below the longest wait for compaction.
    options.set_level_zero_slowdown_writes_trigger(1000);
    options.set_level_zero_stop_writes_trigger(1000);
    options.set_compaction_readahead_size(32 << 10);
    options.set_target_file_size_base(128 << 20);
    options.set_write_buffer_size(1 << 20);
    // RocksDB keeps ten of them for other files, and would allow each shard of its cache at least one.
    options.set_max_open_files(budget.files_per_store() as i32 + 10);
    options.set_table_cache_num_shard_bits(0);
    options.set_max_file_opening_threads(1);
    // RocksDB's own manifest grows with every checkpoint until it is rewritten at this size, and is uploaded each time. RocksDB
    // raises the size by itself for a store of many files.
    options.set_max_manifest_file_size(64 << 10);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(1);
    options.set_max_log_file_size(1 << 20);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    options
}

pub(super) fn scanning() -> ReadOptions {
    let mut options = ReadOptions::default();
    // Every run gets such a buffer, outside the budget. RocksDB's own choice grows to 256 KiB.
    options.set_readahead_size(8 << 10);
    options
}
