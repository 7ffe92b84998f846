//! Keeps the pyramid's top tally up to date for the scopes that were asked for last.
//!
//! Adding up such a tally reads a row for each group, or with dates for each group and year, and peers ask all the time.
//! It is added up one period at a time, so that commits can come in between.

use std::collections::VecDeque;

use compeer_protocol::{Day, GroupName, Scope, pyramid::Tally};
use parking_lot::Mutex;

use super::cell_rows::{CellRow, Counted};

/// A scope takes up to two roots: one for articles and one for copies. A node has links to fewer than 32 members.
const MAX_ROOTS: usize = 64;

#[derive(Default)]
pub(crate) struct Roots(Mutex<VecDeque<Root>>);

struct Root {
    scope: Scope,
    counted: Counted,
    subtotal: Subtotal,
}

/// A scope's tally, as far as it has been added up.
#[derive(Clone, Copy)]
pub(crate) struct Subtotal {
    pub(crate) tally: Tally,
    /// The code of the first day that the tally leaves out. It is `None` once the tally is whole.
    pub(crate) next_code: Option<u32>,
}

impl Subtotal {
    pub(crate) fn unbegun() -> Self {
        Self { tally: Tally::default(), next_code: Some(0) }
    }

    fn covers(self, day: Day) -> bool {
        self.next_code.is_none_or(|next| day.code() < next)
    }
}

impl Root {
    fn is_for(&self, scope: &Scope, counted: Counted) -> bool {
        self.counted == counted && self.scope == *scope
    }
}

impl Roots {
    /// Gives a scope's subtotal. If none is remembered, this begins one, for which the oldest may have to make way.
    pub(crate) fn get_or_begin(&self, scope: &Scope, counted: Counted) -> Subtotal {
        let mut roots = self.0.lock();
        if let Some(root) = roots.iter().find(|root| root.is_for(scope, counted)) {
            return root.subtotal;
        }
        let subtotal = Subtotal::unbegun();
        roots.truncate(MAX_ROOTS - 1);
        roots.push_front(Root { scope: scope.clone(), counted, subtotal });
        subtotal
    }

    pub(crate) fn get(&self, scope: &Scope, counted: Counted) -> Option<Subtotal> {
        self.0.lock().iter().find(|root| root.is_for(scope, counted)).map(|root| root.subtotal)
    }

    /// Replaces a scope's subtotal, if one is remembered. The new one must be true of the index as it is now.
    pub(crate) fn replace(&self, scope: &Scope, counted: Counted, subtotal: Subtotal) {
        if let Some(root) = self.0.lock().iter_mut().find(|root| root.is_for(scope, counted)) {
            root.subtotal = subtotal;
        }
    }

    /// Updates the remembered tallies after a change to one group on one day.
    pub(super) fn add(&mut self, group: &GroupName, day: Day, change: CellRow<Tally>) {
        for Root { scope, counted, subtotal } in self.0.get_mut() {
            if subtotal.covers(day) && scope.day_codes().contains(&day.code()) && scope.has_group(group) {
                subtotal.tally = subtotal.tally + change.within(scope.edition, *counted);
            }
        }
    }
}
