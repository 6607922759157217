//! Jute, ZooKeeper's encoding: big-endian integers and length-prefixed bytes.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

/// A string from the network. It is borrowed unless it was not valid UTF-8.
pub type Text<'a> = Cow<'a, str>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a record is cut short or holds a value that its type does not allow")]
pub struct Malformed;

/// A value that can be read from jute.
pub trait Decode<'a>: Sized {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed>;

    /// Passes over a value, and fails just where [`Decode::decode`] would.
    fn skip(reader: &mut Reader<'a>) -> Result<(), Malformed> {
        Self::decode(reader).map(drop)
    }
}

/// A cursor over jute-encoded bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..len).ok_or(Malformed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (head, rest) = self.rest.split_first_chunk().ok_or(Malformed)?;
        self.rest = rest;
        Ok(*head)
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn bool(&mut self) -> Result<bool, Malformed> {
        Ok(self.u8()? != 0)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    /// A buffer, which ZooKeeper distinguishes from an empty one when it is null.
    pub fn nullable(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match self.i32()? {
            -1 => Ok(None),
            len => self.take(usize::try_from(len).map_err(|_| Malformed)?).map(Some),
        }
    }

    /// A buffer, with null read as empty.
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        Ok(self.nullable()?.unwrap_or_default())
    }

    /// A string, with null read as empty: some clients send one for the other.
    pub fn text(&mut self) -> Result<Text<'a>, Malformed> {
        self.bytes().map(lossy)
    }

    /// A string that must not be null. Its syntax is not checked.
    pub fn path(&mut self) -> Result<Text<'a>, Malformed> {
        self.nullable()?.map(lossy).ok_or(Malformed)
    }

    /// A string that we wrote ourselves, so that bad UTF-8 is damage.
    pub fn str(&mut self) -> Result<&'a str, Malformed> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed)
    }

    pub fn read<T: Decode<'a>>(&mut self) -> Result<T, Malformed> {
        T::decode(self)
    }
}

fn lossy(bytes: &[u8]) -> Text<'_> {
    if bytes.is_ascii() {
        // SAFETY: ASCII is UTF-8. On a path, that check takes a fraction of the general one's time.
        return Cow::Borrowed(unsafe { str::from_utf8_unchecked(bytes) });
    }
    String::from_utf8_lossy(bytes)
}

impl<'a> Decode<'a> for Text<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        reader.path()
    }
}

/// A vector whose items are known to decode. Null is read as empty.
pub struct List<'a, T> {
    len: usize,
    items: Reader<'a>,
    item: PhantomData<fn() -> T>,
}

impl<'a, T> List<'a, T> {
    /// The encoded items that have not been iterated yet, without their count.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.items.rest()
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for List<'a, T> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let len = usize::try_from(reader.i32()?).unwrap_or(0);
        let start = reader.rest();
        for _ in 0..len {
            T::skip(reader)?;
        }
        let items = Reader::new(&start[..start.len() - reader.rest().len()]);
        Ok(Self { len, items, item: PhantomData })
    }
}

impl<'a, T: Decode<'a>> Iterator for List<'a, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
        Some(self.items.read().expect("the list was checked when it was parsed"))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<'a, T: Decode<'a>> ExactSizeIterator for List<'a, T> {}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self { len: 0, items: Reader::default(), item: PhantomData }
    }
}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        Self { len: self.len, items: self.items, item: PhantomData }
    }
}

impl<'a, T: Decode<'a> + fmt::Debug> fmt::Debug for List<'a, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

/// Appends jute values.
pub trait Put {
    fn put_raw(&mut self, bytes: &[u8]);

    fn put_bool(&mut self, value: bool) {
        self.put_raw(&[u8::from(value)]);
    }

    fn put_i32(&mut self, value: i32) {
        self.put_raw(&value.to_be_bytes());
    }

    fn put_u32(&mut self, value: u32) {
        self.put_raw(&value.to_be_bytes());
    }

    fn put_i64(&mut self, value: i64) {
        self.put_raw(&value.to_be_bytes());
    }

    /// A byte or item count.
    fn put_len(&mut self, len: usize) {
        self.put_raw(&encode_len(len));
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_len(bytes.len());
        self.put_raw(bytes);
    }

    fn put_str(&mut self, text: &str) {
        self.put_bytes(text.as_bytes());
    }

    fn put_nullable(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.put_bytes(bytes),
            None => self.put_i32(-1),
        }
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn put_raw(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

#[inline]
fn encode_len(len: usize) -> [u8; 4] {
    i32::try_from(len).expect("lengths are limited long before they are encoded").to_be_bytes()
}

/// Room for a count that is known only after what it counts has been appended.
#[must_use]
#[derive(Debug)]
pub struct Counted {
    at: usize,
}

impl Counted {
    pub fn begin(out: &mut Vec<u8>) -> Self {
        let at = out.len();
        out.put_i32(0);
        Self { at }
    }

    pub fn end_items(self, out: &mut [u8], items: usize) {
        out[self.at..self.at + 4].copy_from_slice(&encode_len(items));
    }

    /// Fills in the number of bytes appended since [`Counted::begin`].
    pub fn end_bytes(self, out: &mut [u8]) {
        let bytes = out.len() - self.at - 4;
        self.end_items(out, bytes);
    }
}
