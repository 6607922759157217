use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::state::node::Meta;

/// Each child's version, by name.
type Model = BTreeMap<[u8; 2], i32>;

fn node(name: [u8; 2]) -> Node {
    Node::new(&name, None, Meta::default())
}

/// Checks the shape, and returns the height and the number of leaves.
fn check(page: &Page, above: Option<&[u8]>, at_most: Option<&[u8]>) -> (usize, usize) {
    assert!(page.len() <= PAGE_ENTRIES_MAX);
    match page {
        Page::Leaf(leaf) => {
            let fits = |name| above < Some(name) && at_most.is_none_or(|bound| name <= bound);
            assert!(leaf.nodes().iter().map(Node::name).all(fits));
            (1, 1)
        }
        Page::Branch(Branch { bounds, pages }) => {
            assert_eq!(bounds.len() + 1, pages.len());
            let bound = |at: usize| bounds.get(at).map(|bound| &bound.slice);
            let below = pages.iter().enumerate().map(|(at, page)| {
                assert_ne!(page.len(), 0);
                check(page, at.checked_sub(1).map_or(above, bound), bound(at).or(at_most))
            });
            let (height, leaves) = below
                .reduce(|(height, leaves), next| {
                    assert_eq!(height, next.0);
                    (height, leaves + next.1)
                })
                .unwrap();
            (height + 1, leaves)
        }
    }
}

fn check_body(children: &Children) -> Option<(usize, usize)> {
    let body = children.body.as_deref()?;
    assert_ne!(body.len(), 0);
    assert!(children.tail.nodes().iter().all(|node| node.name() > body.greatest_name()));
    Some(check(body, None, None))
}

fn assert_matches(children: &Children, model: &Model) {
    check_body(children);
    assert_eq!(children.len() as usize, model.len());
    let entries = children.iter().map(|node| (node.name(), node.meta().version));
    assert!(entries.eq(model.iter().map(|(name, &version)| (&name[..], version))));
    assert!(model.keys().all(|name| children.get(name).is_some_and(|node| node.name() == name)));
    for name in (0..1010u16).step_by(13).chain(1000..1010).map(u16::to_be_bytes) {
        let later = model.keys().filter(|key| **key > name).map(|key| &key[..]);
        assert!(children.after(&name).map(Node::name).eq(later));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(96))]

    /// Runs of names with any stride, so that pages at every level fill, split, merge and vanish.
    #[test]
    fn agrees_with_a_map_while_versions_are_held(
        loaded in 0..600u16,
        runs in vec((any::<bool>(), any::<bool>(), 0..1000i32, -3..40i32, 0..700i32), 1..12),
    ) {
        let mut model: Model = (0..loaded).map(|name| (name.to_be_bytes(), 0)).collect();
        let mut children = Children::from_sorted(model.keys().copied().map(node).collect());
        let mut held = Vec::new();
        for (hold, remove, start, stride, len) in runs {
            held.extend(hold.then(|| (children.clone(), model.clone())));
            for step in 0..len {
                let name = ((start + step * stride).rem_euclid(1009) as u16).to_be_bytes();
                if remove {
                    let removed = children.remove(&name).map(|node| node.meta().version);
                    prop_assert_eq!(removed, model.remove(&name));
                } else if let Some(child) = children.get_mut(&name) {
                    child.meta_mut().version += 1;
                    *model.get_mut(&name).unwrap() += 1;
                } else {
                    children.insert(node(name));
                    prop_assert_eq!(model.insert(name, 0), None);
                }
            }
            assert_matches(&children, &model);
        }
        for name in model.keys() {
            prop_assert!(children.remove(name).is_some());
        }
        assert_matches(&children, &Model::new());
        held.iter().for_each(|(children, model)| assert_matches(children, model));
    }
}

#[test]
fn ascending_names_fill_pages_and_removals_merge_them() {
    let mut children = Children::default();
    (0..4096u16).for_each(|name| children.insert(node(name.to_be_bytes())));
    assert_eq!(check_body(&children), Some((3, 4096 / PAGE_ENTRIES_MAX - 1)));
    for name in (0..4096u16).filter(|name| name % 16 != 0) {
        children.remove(&name.to_be_bytes()).unwrap();
    }
    let (_, leaves) = check_body(&children).unwrap();
    assert!(leaves <= 256 / 4, "{leaves} leaves hold 256 nodes");
}
