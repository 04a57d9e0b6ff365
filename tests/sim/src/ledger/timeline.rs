//! A setting over time. Between a change's first try and its acknowledgement, either value may hold.

use hookspan_model::time::Time;

struct Change<T> {
    value: T,
    began: Time,
    acknowledged: Time,
}

/// Its changes are made one after another.
pub struct Timeline<T>(Vec<Change<T>>);

impl<T> Timeline<T> {
    pub fn new(value: T) -> Self {
        Self(vec![Change { value, began: Time(0), acknowledged: Time(0) }])
    }

    pub fn begin(&mut self, value: T, now: Time) {
        self.0.push(Change { value, began: now, acknowledged: Time::END });
    }

    pub fn acknowledge(&mut self, now: Time) {
        if let Some(last) = self.0.last_mut() {
            last.acknowledged = last.acknowledged.min(now);
        }
    }

    pub fn latest(&self) -> &T {
        &self.0[self.0.len() - 1].value
    }

    /// Every value that may have held at some time from `from` to `to`.
    pub fn possible(&self, from: Time, to: Time) -> impl Iterator<Item = &T> {
        let settled = self.0.iter().rposition(|change| change.acknowledged < from).unwrap_or(0);
        self.0[settled..].iter().take_while(move |change| change.began <= to).map(|change| &change.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_value_may_hold_until_a_change_is_acknowledged() {
        let mut timeline = Timeline::new('a');
        timeline.begin('b', Time(10));
        timeline.acknowledge(Time(20));
        let at = |time| timeline.possible(Time(time), Time(time)).collect::<String>();
        assert_eq!([at(9), at(10), at(20), at(21)], ["a", "ab", "ab", "b"]);
    }
}
