//! Arranges articles as trees, by their references. Nothing here recurses, so a thread may be of any depth.

use std::collections::HashMap;

/// A line of a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place<'a> {
    /// The Message-ID.
    pub id: &'a str,
    /// Which of the articles given it is, unless it is only referred to.
    pub article: Option<usize>,
    /// 0 for a root.
    pub depth: usize,
}

/// Which articles that are only referred to get a place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    /// A root that joins several branches, as in RFC 5256.
    Roots,
    /// Those, and the parent of any article.
    Parents,
}

#[derive(Default)]
struct Node<'a> {
    id: &'a str,
    article: Option<usize>,
    parent: Option<usize>,
    /// Leads to the root of its tree, in few steps.
    above: usize,
    is_shown: bool,
    children: Vec<usize>,
}

#[derive(Default)]
struct Forest<'a> {
    nodes: Vec<Node<'a>>,
    by_id: HashMap<&'a str, usize>,
}

/// Takes each article's id and references, and gives each parent before its replies. Siblings keep their order.
pub fn arrange<'a>(articles: &[(&'a str, Vec<&'a str>)], missing: Missing) -> Vec<Place<'a>> {
    let mut forest = Forest::default();
    let own: Vec<_> = articles.iter().map(|(id, _)| forest.node(id)).collect();
    for (index, ((_, references), &node)) in articles.iter().zip(&own).enumerate() {
        (forest.nodes[node].article, forest.nodes[node].is_shown) = (Some(index), true);
        if let Some(parent) = references.last().map(|id| forest.node(id)) {
            forest.link(parent, node);
            forest.nodes[parent].is_shown |= missing == Missing::Parents;
        }
    }
    // What an article says of its own parent counts for more than what others say of it.
    for pair in articles.iter().flat_map(|(_, references)| references.windows(2)) {
        let (parent, child) = (forest.node(pair[0]), forest.node(pair[1]));
        if forest.nodes[child].article.is_none() {
            forest.link(parent, child);
        }
    }
    let roots = forest.gather_children(&own);
    forest.flatten(&roots)
}

impl<'a> Forest<'a> {
    fn node(&mut self, id: &'a str) -> usize {
        *self.by_id.entry(id).or_insert_with(|| {
            self.nodes.push(Node { id, above: self.nodes.len(), ..Node::default() });
            self.nodes.len() - 1
        })
    }

    fn root_of(&mut self, mut node: usize) -> usize {
        while self.nodes[node].above != node {
            self.nodes[node].above = self.nodes[self.nodes[node].above].above;
            node = self.nodes[node].above;
        }
        node
    }

    /// Does nothing if the child has a parent, or if that would close a loop.
    fn link(&mut self, parent: usize, child: usize) {
        if self.nodes[child].parent.is_none() && self.root_of(parent) != child {
            (self.nodes[child].parent, self.nodes[child].above) = (Some(parent), parent);
        }
    }

    /// The nearest ancestor that is shown, or else the root.
    fn shown_parent(&mut self, node: usize) -> Option<usize> {
        let (mut parent, mut skipped) = (self.nodes[node].parent?, Vec::new());
        while let Some(next) = self.nodes[parent].parent.filter(|_| !self.nodes[parent].is_shown) {
            skipped.push(std::mem::replace(&mut parent, next));
        }
        skipped.into_iter().for_each(|node| self.nodes[node].parent = Some(parent));
        Some(parent)
    }

    /// Gives the roots. A missing article sorts as its first reply does.
    fn gather_children(&mut self, articles: &[usize]) -> Vec<usize> {
        let mut roots = Vec::new();
        for mut node in articles.iter().copied() {
            loop {
                let Some(parent) = self.shown_parent(node) else { break roots.push(node) };
                self.nodes[parent].children.push(node);
                if self.nodes[parent].article.is_some() || self.nodes[parent].children.len() > 1 {
                    break;
                }
                node = parent;
            }
        }
        roots
    }

    fn flatten(&self, roots: &[usize]) -> Vec<Place<'a>> {
        let (mut places, mut waiting) = (Vec::new(), Vec::from_iter(roots.iter().rev().map(|&root| (root, 0))));
        while let Some((node, depth)) = waiting.pop() {
            let Node { id, article, is_shown, ref children, .. } = self.nodes[node];
            let has_place = is_shown || children.len() > 1;
            places.extend(has_place.then_some(Place { id, article, depth }));
            waiting.extend(children.iter().rev().map(|&child| (child, depth + usize::from(has_place))));
        }
        places
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    /// Each article is its references, then its id.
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
