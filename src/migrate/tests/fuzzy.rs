//! ZooKeeper goes on writing while it takes a snapshot, which then matches no single moment.

use std::fs;

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::member::{Body, Member, seal};
use crate::migrate::{input, snapshot};
use crate::state::AclList;
use crate::wire::Put;

/// Few, so that paths come and go often. Two differ only after the bytes that sorting caches.
const NAMES: [&str; 3] = ["a", "a-name-with-a-long-start-1", "a-name-with-a-long-start-2"];

fn write_at_random(member: &mut Member, random: &mut SmallRng) {
    let depth = random.random_range(1..=3);
    let path: String = (0..depth).map(|_| format!("/{}", NAMES.choose(random).unwrap())).collect();
    let draft = &member.live.draft;
    let parent = draft.get(path.rsplit_once('/').unwrap().0);
    let body = match (parent, draft.get(&path), random.random_range(0..6)) {
        (None, ..) => Body::error(),
        (Some(parent), None, _) => Body::create(&path, false, parent.stat.cversion + 1),
        (_, Some(znode), 0) => Body::set(&path, &[random.random()], znode.stat.version + 1),
        (_, Some(znode), 1) => {
            Body::set_acl(&path, &member.zxid.to_string(), znode.stat.aversion + 1)
        }
        (_, Some(_), _) => {
            let doomed = draft.below(&path).into_iter().chain([path.clone()]);
            Body::multi(&Vec::from_iter(doomed.map(|path| Body::delete(&path))))
        }
    };
    member.write(body);
}

/// As ZooKeeper does it: the ACLs first, then each znode with its children of that moment.
fn snapshot_while_writing(member: &mut Member, random: &mut SmallRng) {
    member.roll_log();
    let name = format!("snapshot.{:x}", member.zxid);
    let acls: Vec<AclList> = member.live.draft.state().acl_lists().collect();
    let mut bytes = input::header(snapshot::MAGIC);
    bytes.put_len(0);
    bytes.put_len(acls.len());
    for (key, acl) in (0..).zip(&acls) {
        bytes.put_i64(key);
        acl.store(&mut bytes);
    }
    let mut pending = vec!["/".to_owned()];
    while let Some(path) = pending.pop() {
        (0..random.random_range(0..12)).for_each(|_| write_at_random(member, random));
        let draft = &member.live.draft;
        let Some(znode) = draft.get(&path) else { continue };
        let key = acls.iter().position(|acl| acl == znode.acl).unwrap_or(acls.len()) as i64;
        let is_open = *znode.acl == AclList::default();
        snapshot::put_znode(&mut bytes, znode, if is_open { -1 } else { key });
        let children = draft.state().children_after(&path, "").unwrap();
        let mut children: Vec<String> = children.map(|child| child.path).collect();
        children.shuffle(random);
        pending.extend(children);
    }
    bytes.put_str("/");
    seal(&mut bytes);
    fs::write(member.path(&name), bytes).unwrap();
}

#[test]
fn replay_makes_any_fuzzy_snapshot_exact() {
    for seed in 0..200 {
        println!("seed {seed}");
        let (mut member, random) = (Member::new(), &mut SmallRng::seed_from_u64(seed));
        (0..60).for_each(|_| write_at_random(&mut member, random));
        snapshot_while_writing(&mut member, random);
        write_at_random(&mut member, random);
        let last = member.zxid;
        let imported = member.assert_imports_whole();
        assert_eq!((imported.transactions, imported.verified_at), (last as u64 - 60, Some(last)));
    }
}
