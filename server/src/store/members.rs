//! Some of a pack's events, as the text that is stored: one character for each step from one to the next, so that most
//! take a byte.

use serde::Serialize;

/// The character for a step of 0. Those before it include the space, which parts one list from another.
const NO_STEP: u32 = '0' as u32;

/// Each event is known by how far its first `seq` is from the pack's.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Members {
    steps: String,
    #[serde(skip)]
    last: Option<u16>,
}

impl Members {
    /// Every step up to this is a character, since the surrogates come later.
    pub const MAX_OFFSET: u16 = 50_000;

    /// False unless it is beyond the last, and so has been added.
    pub fn push(&mut self, offset: u16) -> bool {
        if self.last >= Some(offset) {
            return false;
        }
        self.steps.extend(char::from_u32(NO_STEP + u32::from(offset - self.last.unwrap_or(0))));
        self.last = Some(offset);
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// The offsets in one stored list, or in several with spaces between them.
    pub(super) fn read(lists: &str) -> impl Iterator<Item = u16> {
        lists.split(' ').flat_map(|steps| {
            steps.chars().scan(0_u16, |offset, step| {
                *offset = offset.checked_add(u16::try_from(u32::from(step).checked_sub(NO_STEP)?).ok()?)?;
                Some(*offset)
            })
        })
    }
}

#[test]
fn any_step_is_read_back() {
    for step in 1..=Members::MAX_OFFSET {
        let mut members = Members::default();
        let added = [0, 0, step].map(|offset| members.push(offset));
        assert_eq!(added, [true, false, true]);
        assert_eq!(Vec::from_iter(Members::read(&members.steps)), [0, step]);
    }
}
