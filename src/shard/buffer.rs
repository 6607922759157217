//! Buffers that connections borrow while they are busy, so that an idle one holds none.

use std::collections::VecDeque;

/// Spare buffers that a shard keeps of each kind.
const SPARES_MAX: usize = 1024;
/// All the spares of one kind together.
const SPARE_BYTES_MAX: usize = 4 << 20;

/// Bytes that are added at the back and consumed from the front.
#[derive(Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// The vector to append to. What it holds already is not the caller's to change.
    pub fn back(&mut self, pool: &mut Pool<Vec<u8>>) -> &mut Vec<u8> {
        pool.lend(&mut self.bytes)
    }

    pub fn extend(&mut self, bytes: &[u8], pool: &mut Pool<Vec<u8>>) {
        if !bytes.is_empty() {
            self.back(pool).extend_from_slice(bytes);
        }
    }

    /// Gives back memory that was borrowed and then not needed.
    pub fn tidy(&mut self, pool: &mut Pool<Vec<u8>>) {
        self.consume(0, pool);
    }

    pub fn consume(&mut self, count: usize, pool: &mut Pool<Vec<u8>>) {
        self.start += count;
        if self.is_empty() {
            self.bytes.clear();
            self.start = 0;
            pool.reclaim(&mut self.bytes);
        } else if self.start > self.len() {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
    }
}

pub trait Reusable: Default {
    fn capacity_bytes(&self) -> usize;
}

impl Reusable for Vec<u8> {
    fn capacity_bytes(&self) -> usize {
        self.capacity()
    }
}

impl<T> Reusable for VecDeque<T> {
    fn capacity_bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }
}

#[derive(Default)]
pub struct Pool<T> {
    spares: Vec<T>,
    bytes: usize,
}

impl<T: Reusable> Pool<T> {
    /// Puts a spare in `slot`, unless that has memory of its own.
    pub fn lend<'a>(&mut self, slot: &'a mut T) -> &'a mut T {
        if slot.capacity_bytes() == 0
            && let Some(spare) = self.spares.pop()
        {
            self.bytes -= spare.capacity_bytes();
            *slot = spare;
        }
        slot
    }

    /// Takes the memory of `slot`, which must be empty.
    pub fn reclaim(&mut self, slot: &mut T) {
        let spare = std::mem::take(slot);
        let bytes = spare.capacity_bytes();
        if bytes > 0 && self.spares.len() < SPARES_MAX && self.bytes + bytes <= SPARE_BYTES_MAX {
            self.bytes += bytes;
            self.spares.push(spare);
        }
    }
}
