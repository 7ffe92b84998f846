//! Arranges articles as trees, by their references. Nothing here recurses, so a thread may be of any depth.

use std::collections::HashMap;

/// One line of a thread that is shown as an indented tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place<'a> {
    /// The Message-ID of the article that has this place in the thread.
    pub id: &'a str,
    /// The article's index in the list given to [`arrange`]. It is `None` for a missing article, which is known only
    /// because others refer to it.
    pub article: Option<usize>,
    /// How far the line is indented. The root of a tree has depth 0.
    pub depth: usize,
}

/// Which missing articles get a line in the tree. An article is missing if others refer to it, but it was not given to
/// [`arrange`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// A missing article gets a line only if it is a root that joins several branches, as in RFC 5256.
    Roots,
    /// A missing article gets a line if it is such a root, and also if it is the parent of a given article.
    Parents,
}

/// An article, or a Message-ID that articles refer to. Nodes name each other by their index in the `Forest`.
#[derive(Default)]
struct Node<'a> {
    id: &'a str,
    article: Option<usize>,
    parent: Option<usize>,
    /// An ancestor of this node, or the node itself if it is a root. As in a union-find structure, these links are
    /// shortened as they are followed, so that the root is found in few steps.
    towards_root: usize,
    is_shown: bool,
    children: Vec<usize>,
}

#[derive(Default)]
struct Forest<'a> {
    nodes: Vec<Node<'a>>,
    by_id: HashMap<&'a str, usize>,
}

/// Arranges articles as threads. Each article is given as its Message-ID and its references, oldest first.
///
/// In the result every parent comes before its replies, and siblings keep the order in which they were given.
pub fn arrange<'a>(articles: &[(&'a str, Vec<&'a str>)], missing: Missing) -> Vec<Place<'a>> {
    let mut forest = Forest::default();
    let mut article_nodes = Vec::with_capacity(articles.len());
    for (id, _) in articles {
        article_nodes.push(forest.node(id));
    }
    for (index, ((_, references), &node)) in articles.iter().zip(&article_nodes).enumerate() {
        forest.nodes[node].article = Some(index);
        forest.nodes[node].is_shown = true;
        if let Some(parent_id) = references.last() {
            let parent = forest.node(parent_id);
            forest.link(parent, node);
            forest.nodes[parent].is_shown |= missing == Missing::Parents;
        }
    }
    // An article's own references decide its parent. Other articles' references supply a parent only for missing ones.
    for pair in articles.iter().flat_map(|(_, references)| references.windows(2)) {
        let parent = forest.node(pair[0]);
        let child = forest.node(pair[1]);
        if forest.nodes[child].article.is_none() {
            forest.link(parent, child);
        }
    }
    let roots = forest.gather_children(&article_nodes);
    forest.flatten(&roots)
}

impl<'a> Forest<'a> {
    /// Returns the index of the node for a Message-ID, and adds the node if it is new.
    fn node(&mut self, id: &'a str) -> usize {
        let next = self.nodes.len();
        let index = *self.by_id.entry(id).or_insert(next);
        if index == next {
            self.nodes.push(Node { id, towards_root: index, ..Node::default() });
        }
        index
    }

    fn root_of(&mut self, mut node: usize) -> usize {
        while self.nodes[node].towards_root != node {
            self.nodes[node].towards_root = self.nodes[self.nodes[node].towards_root].towards_root;
            node = self.nodes[node].towards_root;
        }
        node
    }

    /// Makes one node the parent of another, unless the child already has a parent or the link would close a loop.
    fn link(&mut self, parent: usize, child: usize) {
        if self.nodes[child].parent.is_none() && self.root_of(parent) != child {
            self.nodes[child].parent = Some(parent);
            self.nodes[child].towards_root = parent;
        }
    }

    /// Returns a node's nearest ancestor that is shown, or else the root of its tree. The ancestors that were skipped
    /// are linked straight to the result, so that later calls need not walk through them again.
    fn shown_parent(&mut self, node: usize) -> Option<usize> {
        let mut parent = self.nodes[node].parent?;
        let mut skipped = Vec::new();
        while !self.nodes[parent].is_shown
            && let Some(grandparent) = self.nodes[parent].parent
        {
            skipped.push(parent);
            parent = grandparent;
        }
        for ancestor in skipped {
            self.nodes[ancestor].parent = Some(parent);
        }
        Some(parent)
    }

    /// Fills in each node's list of children, and returns the roots. A missing article takes its position among its
    /// siblings from its first reply.
    fn gather_children(&mut self, articles: &[usize]) -> Vec<usize> {
        let mut roots = Vec::new();
        for mut node in articles.iter().copied() {
            loop {
                let Some(parent) = self.shown_parent(node) else {
                    roots.push(node);
                    break;
                };
                self.nodes[parent].children.push(node);
                // A missing parent is attached to the tree when its first child is found.
                if self.nodes[parent].article.is_some() || self.nodes[parent].children.len() > 1 {
                    break;
                }
                node = parent;
            }
        }
        roots
    }

    /// Walks the trees depth first, and returns a line for each node that gets one.
    fn flatten(&self, roots: &[usize]) -> Vec<Place<'a>> {
        let mut places = Vec::new();
        let mut waiting: Vec<_> = roots.iter().rev().map(|&root| (root, 0)).collect();
        while let Some((node, depth)) = waiting.pop() {
            let Node { id, article, is_shown, ref children, .. } = self.nodes[node];
            let has_place = is_shown || children.len() > 1;
            if has_place {
                places.push(Place { id, article, depth });
            }
            waiting.extend(children.iter().rev().map(|&child| (child, depth + usize::from(has_place))));
        }
        places
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    /// Arranges articles, each written as its references followed by its id. In the result each line is its depth and
    /// id, with `?` after a missing article.
    fn outline(articles: &[&str], missing: Missing) -> String {
        let split = |text| {
            let mut ids: Vec<_> = str::split(text, ' ').collect();
            (ids.pop().unwrap(), ids)
        };
        let places = arrange(&articles.iter().copied().map(split).collect::<Vec<_>>(), missing);
        let line = |place: &Place<'_>| {
            format!("{}{}{}", place.depth, place.id, if place.article.is_some() { "" } else { "?" })
        };
        places.iter().map(line).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn gaps_and_loops_give_trees() {
        for (articles, parents, roots) in [
            (&["a", "a b", "a c", "a b d"][..], "0a 1b 2d 1c", "0a 1b 2d 1c"),
            (&["a", "a x y b"], "0a 1y? 2b", "0a 1b"),
            (&["x y a"], "0y? 1a", "0a"),
            (&["x y a", "x z b"], "0x? 1y? 2a 1z? 2b", "0x? 1a 1b"),
            (&["b a", "a b", "c c"], "0b 1a 0c", "0b 1a 0c"),
        ] {
            assert_eq!([outline(articles, Missing::Parents), outline(articles, Missing::Roots)], [parents, roots]);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn each_article_has_one_place(references in vec(vec(0..16usize, 0..5), 0..10), shows_parents: bool) {
            let ids: Vec<_> = (0..16).map(|n| n.to_string()).collect();
            let named = |(own, all): (usize, &Vec<usize>)| (&*ids[own], all.iter().map(|&n| &*ids[n]).collect());
            let articles: Vec<_> = references.iter().enumerate().map(named).collect();
            let places = arrange(&articles, if shows_parents { Missing::Parents } else { Missing::Roots });
            let mut placed: Vec<_> = places.iter().filter_map(|place| place.article).collect();
            placed.sort_unstable();
            prop_assert_eq!(placed, Vec::from_iter(0..articles.len()));
            prop_assert!(places.windows(2).all(|pair| pair[1].depth <= pair[0].depth + 1));
        }
    }
}
