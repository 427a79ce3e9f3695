//! Some of a pack's events, as the text that is stored: one character for each step from one to the next, so that most
//! take a byte.

/// The character for a step of 0. Those before it include the space, which parts a list from the next entry.
const NO_STEP: u32 = '0' as u32;

/// Each event is known by how far its first `seq` is from the pack's.
#[derive(Default)]
pub struct Members {
    steps: String,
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
        self.steps.push(char::from_u32(NO_STEP + u32::from(offset - self.last.unwrap_or(0))).unwrap_or_default());
        self.last = Some(offset);
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    pub(super) fn as_str(&self) -> &str {
        &self.steps
    }

    pub(super) fn read(steps: &str) -> impl Iterator<Item = u16> {
        steps.chars().scan(0_u16, |offset, step| {
            *offset = offset.checked_add(u16::try_from(u32::from(step).checked_sub(NO_STEP)?).ok()?)?;
            Some(*offset)
        })
    }
}

impl FromIterator<u16> for Members {
    fn from_iter<I: IntoIterator<Item = u16>>(offsets: I) -> Self {
        let mut members = Self::default();
        for offset in offsets {
            members.push(offset);
        }
        members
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
