//! Shares the plans for links and visits between the tasks that report events and the task that carries them out.

use std::time::Duration;

use compeer_protocol::mesh::NodeId;
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{
    link_plan::{LinkAction, LinkPlan},
    visit_plan::{NextVisit, VisitPlan},
};

pub(crate) struct Plans {
    pub(crate) links: LinkPlan,
    pub(crate) visits: VisitPlan,
}

pub(crate) struct Planner {
    started: Instant,
    plans: Mutex<Plans>,
    changed: Notify,
}

impl Planner {
    pub(crate) fn new(own: NodeId) -> Self {
        let plans = Plans { links: LinkPlan::new(own), visits: VisitPlan::new(own) };
        Self { started: Instant::now(), plans: Mutex::new(plans), changed: Notify::new() }
    }

    /// The time since the mesh started, which is the clock that the plans go by.
    pub(crate) fn clock(&self) -> Duration {
        self.started.elapsed()
    }

    /// Changes the plans, and wakes the task that carries them out.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Plans) -> T) -> T {
        let result = change(&mut self.plans.lock());
        self.changed.notify_one();
        result
    }

    pub(crate) async fn wait_for_change(&self) {
        self.changed.notified().await;
    }

    /// Notes that a member has said that it has news.
    pub(crate) fn note_news(&self, node: NodeId) {
        let is_visit_sooner = self.plans.lock().visits.handle_news(node);
        if is_visit_sooner {
            self.changed.notify_one();
        }
    }

    /// Notes that a member has dialled this node.
    pub(crate) fn note_call(&self, node: NodeId) {
        let is_worth_trying = self.plans.lock().links.handle_call(node);
        if is_worth_trying {
            self.changed.notify_one();
        }
    }

    /// Notes that the task which carries out the plans has started, perhaps after a panic.
    pub(crate) fn note_restart(&self) {
        self.plans.lock().links.handle_restart();
    }

    pub(crate) fn is_linked(&self, node: NodeId) -> bool {
        self.plans.lock().links.is_up(node)
    }

    pub(crate) fn has_any_link(&self) -> bool {
        self.plans.lock().links.is_any_up()
    }

    /// Gives the links to start and stop now, and when to ask again if nothing changes.
    pub(crate) fn poll_links(&self, now: Duration) -> (Vec<LinkAction>, Duration) {
        self.plans.lock().links.poll(now)
    }

    pub(crate) fn poll_visits(&self, now: Duration) -> NextVisit {
        let Plans { links, visits } = &mut *self.plans.lock();
        visits.poll(|node| links.is_up(node), links.is_covered(), now)
    }
}
