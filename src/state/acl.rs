//! Access control lists: checking, resolving and sharing them.

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;

use imbl::OrdMap;
use triomphe::ThinArc;

use super::Identities;
use super::identities::{Presented, Scheme, digest_user};
use crate::wire::{Acl, Counted, ErrorCode, List, Malformed, Reader, perm};

/// The one entry `world:anyone` with every permission, encoded.
const OPEN: &[u8] = b"\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone";

/// A znode's ACL: its encoded entries behind their checksum. The open ACL, which nearly every
/// node has, is the default and takes no memory.
#[derive(Clone, Default)]
pub struct AclList(Option<ThinArc<u32, u8>>);

impl AclList {
    fn new(entries: &[u8]) -> Self {
        let shared = || ThinArc::from_header_and_slice(crc32fast::hash(entries), entries);
        Self((entries != OPEN).then(shared))
    }

    pub(super) fn for_anyone(perms: i32) -> Self {
        let mut entries = Vec::new();
        Acl { perms, scheme: "world".into(), id: "anyone".into() }.encode(&mut entries);
        Self::new(&entries)
    }

    /// Takes what [`AclList::as_bytes`] gave.
    pub(super) fn from_bytes(entries: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(entries);
        while !reader.is_empty() {
            reader.read::<Acl>()?;
        }
        Ok(Self::new(entries))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        self.0.as_ref().map_or(OPEN, |shared| &shared.slice)
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn checksum(&self) -> u32 {
        self.0.as_ref().map_or(0, |shared| shared.header.header)
    }

    pub fn entries(&self) -> impl Iterator<Item = Acl<'_>> {
        let mut reader = Reader::new(self.as_bytes());
        std::iter::from_fn(move || reader.read().ok())
    }

    /// Whether any of the identities has any of the [`perm`] bits.
    pub fn permits(&self, identities: &Identities, perms: i32) -> bool {
        self.allows(identities.presented(), perms)
    }

    pub(super) fn allows(&self, identities: Presented, perms: i32) -> bool {
        self.is_open()
            || self.entries().any(|entry| entry.perms & perms != 0 && covers(&entry, identities))
            || identities.iter().any(|(scheme, _)| scheme == Scheme::Super)
    }

    pub(super) fn require(&self, identities: Presented, perms: i32) -> Result<(), ErrorCode> {
        self.allows(identities, perms).ok_or(ErrorCode::NoAuth)
    }

    /// Appends the list as getACL returns it.
    pub(super) fn encode(&self, out: &mut Vec<u8>, reveal_digests: bool) {
        let count = Counted::begin(out);
        let mut len = 0;
        for mut entry in self.entries() {
            if !reveal_digests && entry.scheme == Scheme::Digest.name() {
                entry.id = Cow::Owned(format!("{}:x", digest_user(&entry.id)));
            }
            entry.encode(out);
            len += 1;
        }
        count.end_items(out, len);
    }
}

fn covers(entry: &Acl, identities: Presented) -> bool {
    let Some(scheme) = Scheme::named(&entry.scheme) else { return is_anyone(entry) };
    identities.iter().filter(|&(held, _)| held == scheme).any(|(_, id)| match scheme {
        Scheme::Ip => Network::parse(&entry.id).is_some_and(|network| network.contains(id)),
        Scheme::Sasl => id == entry.id || id == "super",
        _ => id == entry.id,
    })
}

fn is_anyone(entry: &Acl) -> bool {
    entry.scheme == "world" && entry.id == "anyone"
}

fn is_valid(entry: &Acl) -> bool {
    let id = &*entry.id;
    match Scheme::named(&entry.scheme) {
        None => is_anyone(entry),
        Some(Scheme::Super) => false,
        Some(Scheme::Ip) => Network::parse(id).is_some(),
        // Two parts by Java's `split`, which drops empty ones at the end.
        Some(Scheme::Digest) => id.trim_end_matches(':').matches(':').count() == 1,
        // A plain name, or Kerberos's `service/host@REALM`.
        Some(Scheme::Sasl) => id.split_once('@').is_none_or(|(name, realm)| {
            name.matches('/').count() <= 1 && !realm.contains(['/', '@'])
        }),
        Some(Scheme::X509) => id.is_empty() || id.find('=').is_some_and(|at| at > 0),
    }
}

/// An `ip` entry's `address` or `address/bits`.
struct Network {
    address: IpAddr,
    host_bits: u32,
}

impl Network {
    fn parse(text: &str) -> Option<Self> {
        let (address, bits) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let address: IpAddr = address.parse().ok()?;
        let width: u32 = if address.is_ipv4() { 32 } else { 128 };
        let bits = bits.map_or(Ok(width), str::parse).ok()?;
        Some(Self { address, host_bits: width.checked_sub(bits)? })
    }

    fn contains(&self, address: &str) -> bool {
        let difference = match (self.address, address.parse()) {
            (IpAddr::V4(a), Ok(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).into(),
            (IpAddr::V6(a), Ok(IpAddr::V6(b))) => a.to_bits() ^ b.to_bits(),
            _ => return false,
        };
        difference.checked_shr(self.host_bits).unwrap_or(0) == 0
    }
}

/// The ACLs in use and how many nodes have each, so that equal ones share their memory.
#[derive(Clone, Default)]
pub(super) struct AclTable {
    uses: OrdMap<AclList, u64>,
    bytes: usize,
}

impl AclTable {
    /// Checks what a client sent, drops duplicates and replaces `auth` by the client's identities.
    /// That can multiply its size, so the result is paid for from `budget_bytes`.
    pub(super) fn resolve<'a>(
        &self,
        requested: List<'a, Acl<'a>>,
        identities: Presented,
        budget_bytes: &mut usize,
    ) -> Result<AclList, ErrorCode> {
        if requested.as_bytes() == OPEN {
            return Ok(AclList::default());
        }
        let mut seen = BTreeSet::new();
        let mut entries = Vec::new();
        for entry in requested.filter(|entry| seen.insert(entry.clone())) {
            let before = entries.len();
            if entry.scheme == "auth" {
                let proven =
                    |(scheme, _): &(Scheme, _)| !matches!(scheme, Scheme::Ip | Scheme::Super);
                for (scheme, id) in identities.iter().filter(proven) {
                    let (scheme, id) = (scheme.name().into(), id.into());
                    Acl { perms: entry.perms, scheme, id }.encode(&mut entries);
                }
            } else if is_valid(&entry) {
                entry.encode(&mut entries);
            }
            if entries.len() == before || entries.len() > *budget_bytes {
                return Err(ErrorCode::InvalidAcl);
            }
        }
        if entries.is_empty() {
            return Err(ErrorCode::InvalidAcl);
        }
        *budget_bytes -= entries.len();
        let known = self.uses.get_key_value(&entries[..]);
        Ok(known.map_or_else(|| AclList::new(&entries), |(acl, _)| acl.clone()))
    }

    pub(super) fn retain(&mut self, acl: &AclList) {
        if !acl.is_open() {
            let uses = self.uses.entry(acl.clone()).or_insert(0);
            if *uses == 0 {
                self.bytes += acl.as_bytes().len();
            }
            *uses += 1;
        }
    }

    pub(super) fn release(&mut self, acl: &AclList) {
        if !acl.is_open() {
            let uses = self.uses.get_mut(acl).expect("every node's ACL is counted");
            *uses -= 1;
            if *uses == 0 {
                self.uses.remove(acl);
                self.bytes -= acl.as_bytes().len();
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        self.uses.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn lists(&self) -> impl Iterator<Item = &AclList> {
        self.uses.keys()
    }

    pub(super) fn into_lists(self) -> impl Iterator<Item = AclList> + Send {
        self.uses.into_iter().map(|(acl, _)| acl)
    }
}

impl Borrow<[u8]> for AclList {
    fn borrow(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl Ord for AclList {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl PartialOrd for AclList {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for AclList {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for AclList {}

impl fmt::Debug for AclList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries()).finish()
    }
}

const _: () = assert!(OPEN[3] as i32 == perm::ALL);
