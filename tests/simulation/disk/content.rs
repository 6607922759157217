//! A file's bytes: what a read sees, and what would outlast a loss of power.

use std::ops::Range;

use bytes::Bytes;
use rand::RngExt;
use rand::rngs::SmallRng;
use ringkeeper::runtime::fs::SECTOR_BYTES;

/// The unit that a device really writes whole.
const BLOCK_BYTES: usize = 512;
static ZEROS: [u8; SECTOR_BYTES] = [0; SECTOR_BYTES];

#[derive(Default)]
pub struct Content {
    visible: Vec<Bytes>,
    durable: Vec<Bytes>,
    /// It was emptied, and the disk does not know yet.
    is_truncated: bool,
    /// The sectors of the last durable write.
    pub last_write: Range<usize>,
}

impl Content {
    pub fn sectors(&self) -> usize {
        self.visible.len()
    }

    pub fn truncate(&mut self) {
        self.visible.clear();
        self.is_truncated = true;
    }

    pub fn read(&self, offset: usize, bytes: usize) -> Vec<u8> {
        let sectors = self.visible.iter().skip(offset / SECTOR_BYTES);
        let skip = offset % SECTOR_BYTES;
        let sectors: Vec<_> =
            sectors.take((skip + bytes).div_ceil(SECTOR_BYTES)).cloned().collect();
        let mut out = sectors.concat();
        out.drain(..skip.min(out.len()));
        out.truncate(bytes);
        out
    }

    pub fn write(&mut self, first: usize, bytes: &[u8]) -> Range<usize> {
        let sectors = first..first + bytes.len() / SECTOR_BYTES;
        extend(&mut self.visible, sectors.end);
        for (sector, bytes) in sectors.clone().zip(bytes.chunks(SECTOR_BYTES)) {
            self.visible[sector] =
                if *bytes == ZEROS { Bytes::from_static(&ZEROS) } else { bytes.to_vec().into() };
        }
        sectors
    }

    pub fn sync(&mut self, sectors: Range<usize>) {
        if std::mem::take(&mut self.is_truncated) {
            self.durable.clear();
        }
        let sectors = sectors.start.min(self.sectors())..sectors.end.min(self.sectors());
        extend(&mut self.durable, sectors.end);
        self.durable[sectors.clone()].clone_from_slice(&self.visible[sectors]);
    }

    /// Each unsynced sector lands, is lost or lands in part, whatever its neighbours do.
    /// Returns whether any was not synced.
    pub fn tear(&mut self, rng: &mut SmallRng) -> bool {
        if self.is_truncated && rng.random() {
            self.is_truncated = false;
            self.visible = self.durable.clone();
            return true;
        }
        self.sync(0..0);
        let was_dirty = self.visible != self.durable;
        let length = rng.random_range(self.durable.len()..=self.visible.len());
        extend(&mut self.durable, length);
        for (old, new) in self.durable.iter_mut().zip(&self.visible).filter(|(old, new)| old != new)
        {
            match rng.random_range(0..3) {
                0 => {}
                1 => *old = new.clone(),
                _ => {
                    let blocks = old.chunks(BLOCK_BYTES).zip(new.chunks(BLOCK_BYTES));
                    let landed = blocks.map(|(old, new)| if rng.random() { old } else { new });
                    *old = landed.collect::<Vec<_>>().concat().into();
                }
            }
        }
        self.visible = self.durable.clone();
        was_dirty
    }

    /// A bit within the used part of a sector, where it is likely to matter.
    pub fn choose_bit(&self, rng: &mut SmallRng, spared: &Range<usize>) -> Option<usize> {
        let sector = rng.random_range(..self.durable.len().max(1));
        let bytes = self.durable.get(sector).filter(|it| self.visible.get(sector) == Some(it))?;
        let used = bytes.iter().rposition(|byte| *byte != 0)? + 1;
        let bit = 8 * sector * SECTOR_BYTES + rng.random_range(..8 * used);
        (!spared.contains(&sector)).then_some(bit)
    }

    /// Returns the sector as it was, and as it is now.
    pub fn flip(&mut self, bit: usize) -> (Bytes, Bytes) {
        let (sector, byte) = (bit / 8 / SECTOR_BYTES, bit / 8 % SECTOR_BYTES);
        let sound = self.durable[sector].clone();
        let mut flipped = sound.to_vec();
        flipped[byte] ^= 1 << (bit % 8);
        self.durable[sector] = flipped.into();
        self.visible[sector] = self.durable[sector].clone();
        (sound, self.durable[sector].clone())
    }

    pub fn replace(&mut self, flipped: &Bytes, sound: &Bytes) {
        let sectors = self.visible.iter_mut().chain(&mut self.durable);
        sectors.filter(|sector| *sector == flipped).for_each(|sector| *sector = sound.clone());
    }
}

fn extend(sectors: &mut Vec<Bytes>, length: usize) {
    sectors.resize(sectors.len().max(length), Bytes::from_static(&ZEROS));
}
