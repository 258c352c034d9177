//! What librdkafka offers, and the `rdkafka` crate has no safe way to yet. All of this crate's `unsafe` is here.
//!
//! Every handle that is passed is borrowed for the call, and librdkafka copies the arguments that it keeps.
#![expect(
    unsafe_code,
    reason = "without these calls, a topic that was made anew or truncated is misread in silence"
)]

use std::ffi::{CStr, CString, c_char};
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;

use crate::events::Events;

/// Frees an object of librdkafka's when it is dropped.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each is made from a pointer that only it owns, and the destructor for that type.
            unsafe { self.1(self.0) }
        }
    }
}

fn c_text(text: &str) -> KafkaResult<CString> {
    Ok(CString::new(text)?)
}

fn check(code: rd_kafka_resp_err_t) -> KafkaResult<()> {
    match RDKafkaErrorCode::from(code) {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(KafkaError::AdminOp(code)),
    }
}

/// # Safety
///
/// `error` is null or valid.
unsafe fn check_error(error: *const rd_kafka_error_t) -> KafkaResult<()> {
    // SAFETY: as the caller promises.
    if error.is_null() { Ok(()) } else { check(unsafe { rd_kafka_error_code(error) }) }
}

/// # Safety
///
/// `get` returns null, or an array that lives for `'a` and whose length it has stored.
unsafe fn items<'a, T>(get: impl FnOnce(*mut usize) -> *mut *const T) -> &'a [*const T] {
    let mut count = 0;
    let first = get(&raw mut count);
    // SAFETY: as the caller promises.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// # Safety
///
/// `text` is null or ends with a zero.
unsafe fn text_of(text: *const c_char) -> String {
    // SAFETY: as the caller promises.
    if text.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
    }
}

/// Makes one request of the admin API with `send`, and returns the event that answers it.
fn ask(
    client: &Client<Events>,
    patience: Duration,
    send: impl FnOnce(*mut rd_kafka_t, *const rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> KafkaResult<Owned<rd_kafka_event_t>> {
    let (handle, millis) = (client.native_ptr(), patience.as_millis().min(600_000) as i32);
    // SAFETY: `handle` lives as long as `client`. The queue counts its references, so a late answer finds it, and the
    // length that is given is that of `reason`.
    unsafe {
        let queue = Owned(rd_kafka_queue_new(handle), rd_kafka_queue_destroy);
        let options = rd_kafka_AdminOptions_new(handle, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
        let (options, mut reason) = (Owned(options, rd_kafka_AdminOptions_destroy), [0; 128]);
        check(rd_kafka_AdminOptions_set_request_timeout(
            options.0,
            millis,
            reason.as_mut_ptr(),
            reason.len(),
        ))?;
        send(handle, options.0, queue.0);
        let event = Owned(rd_kafka_queue_poll(queue.0, millis + 1000), rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(KafkaError::AdminOp(RDKafkaErrorCode::OperationTimedOut));
        }
        check(rd_kafka_event_error(event.0)).map(|()| event)
    }
}

/// None from a broker that gives topics no ids, as before Kafka 2.8.
pub(crate) fn topic_id(
    client: &Client<Events>,
    topic: &str,
    patience: Duration,
) -> KafkaResult<Option<u128>> {
    let topic = c_text(topic)?;
    // SAFETY: the array of names has the one element that is stated. The event is of the type that was asked for, and
    // owns all that is read from it.
    unsafe {
        let names = rd_kafka_TopicCollection_of_topic_names([topic.as_ptr()].as_mut_ptr(), 1);
        let names = Owned(names, rd_kafka_TopicCollection_destroy);
        let event = ask(client, patience, |handle, options, queue| {
            rd_kafka_DescribeTopics(handle, names.0, options, queue)
        })?;
        let result = rd_kafka_event_DescribeTopics_result(event.0);
        let Some(&found) = items(|count| rd_kafka_DescribeTopics_result_topics(result, count)).first() else {
            return Err(KafkaError::AdminOp(RDKafkaErrorCode::UnknownTopicOrPartition));
        };
        check_error(rd_kafka_TopicDescription_error(found))?;
        let id = rd_kafka_TopicDescription_topic_id(found);
        let (high, low) = (rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
        Ok(Some(u128::from(high as u64) << 64 | u128::from(low as u64)).filter(|id| *id != 0))
    }
}

/// The groups that this client may describe.
pub(crate) fn groups(client: &Client<Events>, patience: Duration) -> KafkaResult<Vec<String>> {
    // SAFETY: the event is of the type that was asked for, and owns all that is read from it.
    unsafe {
        let event = ask(client, patience, |handle, options, queue| {
            rd_kafka_ListConsumerGroups(handle, options, queue)
        })?;
        let result = rd_kafka_event_ListConsumerGroups_result(event.0);
        let errors = items(|count| rd_kafka_ListConsumerGroups_result_errors(result, count));
        errors.iter().try_for_each(|&error| check_error(error))?;
        let groups = items(|count| rd_kafka_ListConsumerGroups_result_valid(result, count));
        Ok(groups.iter().map(|&group| text_of(rd_kafka_ConsumerGroupListing_group_id(group))).collect())
    }
}

/// The metadata that a group has committed for a topic's first partition; empty if it has none.
pub(crate) fn committed_metadata(
    client: &Client<Events>,
    group: &str,
    topic: &str,
    patience: Duration,
) -> KafkaResult<Vec<u8>> {
    let (group, name, mut wanted) = (c_text(group)?, c_text(topic)?, TopicPartitionList::new());
    wanted.add_partition(topic, 0);
    // SAFETY: the array of requests has the one element that is stated. The event is of the type that was asked for, and
    // owns all that is read from it; pointers that may be null are checked.
    unsafe {
        let request = rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), wanted.ptr());
        let request = Owned(request, rd_kafka_ListConsumerGroupOffsets_destroy);
        let event = ask(client, patience, |handle, options, queue| {
            rd_kafka_ListConsumerGroupOffsets(handle, [request.0].as_mut_ptr(), 1, options, queue);
        })?;
        let result = rd_kafka_event_ListConsumerGroupOffsets_result(event.0);
        let Some(&answer) =
            items(|count| rd_kafka_ListConsumerGroupOffsets_result_groups(result, count)).first()
        else {
            return Ok(Vec::new());
        };
        check_error(rd_kafka_group_result_error(answer))?;
        let partitions = rd_kafka_group_result_partitions(answer).as_ref();
        let only =
            partitions.and_then(|list| rd_kafka_topic_partition_list_find(list, name.as_ptr(), 0).as_ref());
        let only = only.filter(|only| !only.metadata.is_null());
        Ok(only.map_or_else(Vec::new, |only| {
            std::slice::from_raw_parts(only.metadata.cast(), only.metadata_size).to_vec()
        }))
    }
}

#[inline]
pub(crate) fn leader_epoch(message: &BorrowedMessage<'_>) -> Option<i32> {
    // SAFETY: the message is borrowed.
    Some(unsafe { rd_kafka_message_leader_epoch(message.ptr()) }).filter(|epoch| *epoch >= 0)
}

pub(crate) fn leader_epoch_in(list: &TopicPartitionList, topic: &str, partition: i32) -> Option<i32> {
    let topic = c_text(topic).ok()?;
    // SAFETY: the list is borrowed, and owns the element.
    unsafe {
        let element = rd_kafka_topic_partition_list_find(list.ptr(), topic.as_ptr(), partition).as_ref()?;
        Some(rd_kafka_topic_partition_get_leader_epoch(element)).filter(|epoch| *epoch >= 0)
    }
}

pub(crate) fn set_leader_epoch(
    list: &mut TopicPartitionList,
    topic: &str,
    partition: i32,
    epoch: i32,
) -> KafkaResult<()> {
    let topic = c_text(topic)?;
    // SAFETY: the list is borrowed mutably, and owns the element.
    unsafe {
        if let Some(element) =
            rd_kafka_topic_partition_list_find(list.ptr(), topic.as_ptr(), partition).as_mut()
        {
            rd_kafka_topic_partition_set_leader_epoch(element, epoch);
        }
    }
    Ok(())
}

/// Where the log ended at the last fetch, open transactions included. It asks no broker.
pub(crate) fn fetched_high_watermark(client: &Client<Events>, topic: &CStr, partition: i32) -> Option<i64> {
    let (mut low, mut high) = (0, -1);
    // SAFETY: all pointers are borrowed for the call.
    let code = unsafe {
        rd_kafka_get_watermark_offsets(
            client.native_ptr(),
            topic.as_ptr(),
            partition,
            &raw mut low,
            &raw mut high,
        )
    };
    check(code).ok().map(|()| high).filter(|high| *high >= 0)
}

pub(crate) fn add_brokers(client: &Client<Events>, brokers: &str) {
    if let Ok(brokers) = c_text(brokers) {
        // SAFETY: both pointers are borrowed for the call.
        unsafe { rd_kafka_brokers_add(client.native_ptr(), brokers.as_ptr()) };
    }
}
