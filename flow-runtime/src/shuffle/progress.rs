//! How far a shuffle has got in event time, going by what each sender has said.
//!
//! Within a process, an idle stream can be passed over because its next row would arrive at once. Across a shuffle that
//! row first waits for its sender's checkpoint, or for the slot to find a new process. So an idle sender repeats its mark
//! at every checkpoint, and is taken past only what had been heard before the last but one.

use flow_core::Timestamp;

use crate::mark::Mark;

pub(super) struct Senders {
    /// By slot.
    all: Vec<Heard>,
    /// The highest watermark short of the end.
    highest: Timestamp,
    /// Whether they are themselves fed by a shuffle, and so all hear the same watermarks in the end.
    agree: bool,
}

struct Heard {
    mark: Mark,
    /// While it is idle: the highest watermark when it last said so, and when it did before that.
    offered: Timestamp,
    confirmed: Timestamp,
}

impl Heard {
    fn new(mark: Mark) -> Self {
        Self { mark, offered: Timestamp::MIN, confirmed: Timestamp::MIN }
    }
}

impl Senders {
    pub(super) fn new(marks: impl Iterator<Item = Mark>, agree: bool) -> Self {
        let all: Vec<_> = marks.map(Heard::new).collect();
        let watermarks = all.iter().map(|heard| heard.mark.watermark);
        let highest = watermarks.filter(|&time| time != Timestamp::MAX).fold(Timestamp::MIN, Timestamp::max);
        Self { all, highest, agree }
    }

    pub(super) fn last_of(&self, sender: usize) -> Mark {
        self.all[sender].mark
    }

    pub(super) fn hear(&mut self, sender: usize, mark: Mark) {
        let heard = &mut self.all[sender];
        let watermark = heard.mark.watermark.max(mark.watermark);
        if watermark != Timestamp::MAX {
            self.highest = self.highest.max(watermark);
        }
        *heard = if mark.idle && watermark != Timestamp::MAX {
            Heard { mark: Mark { watermark, ..mark }, offered: self.highest, confirmed: heard.offered }
        } else {
            Heard::new(Mark::active(watermark))
        };
    }

    pub(super) fn mark(&self) -> Mark {
        let together = Mark::of_all(self.all.iter().map(|heard| heard.mark));
        // Of senders that agree, one that is idle and behind has only not caught up, and may yet get earlier rows.
        let reached = |heard: &Heard| {
            heard.mark.watermark.max(if self.agree { Timestamp::MIN } else { heard.confirmed })
        };
        let watermark = self.all.iter().map(reached).fold(Timestamp::MAX, Timestamp::min);
        if together.idle && watermark >= self.highest {
            Mark { watermark, ..together }
        } else {
            Mark::active(watermark)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn busy(millis: i64) -> Mark {
        Mark::active(Timestamp::from_millis(millis))
    }

    fn idle(millis: i64) -> Mark {
        Mark { idle: true, ..busy(millis) }
    }

    /// Each step is a sender, its mark, and the shuffle's mark after that. Both senders start idle at 50.
    #[track_caller]
    fn assert_marks(agree: bool, steps: &[(usize, Mark, Mark)]) {
        let mut senders = Senders::new([idle(50); 2].into_iter(), agree);
        for (step, &(sender, mark, expected)) in steps.iter().enumerate() {
            senders.hear(sender, mark);
            assert_eq!(senders.mark(), expected, "step {step}");
        }
    }

    #[test]
    fn an_idle_sender_is_passed_only_once_a_whole_checkpoint_of_it_has_stayed_idle() {
        assert_marks(
            false,
            &[
                (0, busy(100), busy(50)),
                (1, idle(50), busy(50)),
                (0, busy(200), busy(50)),
                (1, idle(50), busy(100)),
                (0, busy(300), busy(100)),
                (1, busy(120), busy(120)),
            ],
        );
    }

    #[test]
    fn a_sender_that_was_idle_when_it_fell_silent_is_waited_for() {
        assert_marks(
            false,
            &[
                (0, busy(100), busy(50)),
                (0, idle(100), busy(50)),
                (0, idle(100), busy(50)),
                (1, idle(50), busy(50)),
                (1, idle(50), idle(100)),
            ],
        );
    }

    #[test]
    fn of_senders_that_agree_one_that_is_behind_is_waited_for_even_if_all_are_idle() {
        assert_marks(
            true,
            &[
                (0, idle(100), busy(50)),
                (1, idle(50), busy(50)),
                (1, idle(50), busy(50)),
                (1, idle(100), idle(100)),
            ],
        );
    }

    #[test]
    fn of_senders_that_agree_an_idle_one_holds_back_a_busy_one() {
        assert_marks(true, &[(0, busy(100), busy(50)), (1, idle(50), busy(50)), (1, idle(50), busy(50))]);
    }

    #[test]
    fn it_ends_once_all_have_ended() {
        assert_marks(false, &[(0, Mark::END, idle(50)), (1, Mark::END, Mark::END)]);
    }
}
