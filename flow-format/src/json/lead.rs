//! Tells in one comparison whether a field is named as it was in the object before.

/// Up to 16 bytes that came before a value, such as `,"id":`.
#[derive(Clone, Copy)]
pub(super) struct ShortLead {
    bytes: u128,
    mask: u128,
}

impl ShortLead {
    pub(super) fn new(lead: &[u8]) -> Option<Self> {
        let (mut bytes, mut mask) = ([0; 16], [0; 16]);
        bytes.get_mut(..lead.len())?.copy_from_slice(lead);
        mask[..lead.len()].fill(0xff);
        Some(Self { bytes: u128::from_le_bytes(bytes), mask: u128::from_le_bytes(mask) })
    }

    /// `None` if `text` is too short to tell this way.
    #[inline]
    pub(super) fn starts(self, text: &[u8]) -> Option<bool> {
        Some(u128::from_le_bytes(*text.first_chunk()?) & self.mask == self.bytes)
    }
}
