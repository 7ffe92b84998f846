//! Builds the parts of a running mesh, gives each the parts below it, and starts their standing tasks.

use std::sync::{Arc, Once};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{
    federation::Federation,
    keeping::{answering::Answerer, coverage::CoverageSurvey, keeper::Keeper},
    notices::admissions::Admissions,
    reading::read_through::ReadThrough,
    replication::{
        answering::{
            acceptor::{Acceptor, IncomingStreams},
            articles::ArticleServer,
            to_members::MemberAnswerer,
            to_strangers::StrangerAnswerer,
        },
        contact::{opener::StreamOpener, status::Contacts},
        fetching::{fetcher::Fetcher, in_flight::InFlight},
        gossip::Gossiper,
        guest::HostPoller,
        joining::Joiner,
        link::LinkRunner,
        notice_intake::NoticeIntake,
        notice_trade::NoticeTrader,
        plan_runner::PlanRunner,
        planning::planner::Planner,
        report::Totals,
        retransfer_jobs::MemberJobs,
        roll_call::RollCall,
        sync::Syncer,
    },
    tasks::MeshTasks,
    transport::{
        network::{Event, Incoming, Network, Role},
        quotas::Quotas,
    },
};
use crate::base::signal::Signal;

/// The parts that others are built from. Each exists once in a mesh.
pub(super) struct Parts {
    pub(super) federation: Arc<Federation>,
    pub(super) tasks: MeshTasks,
    pub(super) network: Arc<dyn Network>,
    pub(super) quotas: Arc<Quotas>,
    pub(super) totals: Arc<Totals>,
    pub(super) contacts: Arc<Contacts>,
    pub(super) planner: Arc<Planner>,
    opener: Arc<StreamOpener>,
    intake: Arc<NoticeIntake>,
    trader: Arc<NoticeTrader>,
    fetcher: Arc<Fetcher>,
    pub(super) roll_call: Arc<RollCall>,
    pub(super) keeper: Keeper,
    pub(super) read_through: Arc<ReadThrough>,
}

impl Parts {
    pub(super) fn new(federation: Arc<Federation>, network: Arc<dyn Network>) -> Self {
        let Federation { site, members, notices, bandwidth, knowledge, .. } = &*federation;
        let tasks = MeshTasks::new(site.tasks().clone());
        let quotas = Arc::new(Quotas::new(site.clone()));
        let totals = Arc::new(Totals::default());
        let contacts = Arc::new(Contacts::default());
        let planner = Arc::new(Planner::new(members.own_id()));
        let opener = Arc::new(StreamOpener {
            network: network.clone(),
            members: members.clone(),
            notices: notices.clone(),
            stewardship: federation.stewardship.clone(),
            contacts: contacts.clone(),
        });
        let intake = Arc::new(NoticeIntake {
            site: site.clone(),
            members: members.clone(),
            notices: notices.clone(),
            planner: planner.clone(),
            contacts: contacts.clone(),
            trade_due: Signal::default(),
            check_due: Signal::default(),
        });
        let trader = Arc::new(NoticeTrader {
            members: members.clone(),
            notices: notices.clone(),
            opener: opener.clone(),
            contacts: contacts.clone(),
            intake: intake.clone(),
        });
        let fetcher = Arc::new(Fetcher {
            site: site.clone(),
            members: members.clone(),
            opener: opener.clone(),
            contacts: contacts.clone(),
            bandwidth: bandwidth.clone(),
            quotas: quotas.clone(),
            totals: totals.clone(),
            in_flight: InFlight::new(),
        });
        let roll_call = Arc::new(RollCall { members: members.clone(), opener: opener.clone(), trader: trader.clone() });
        let keeper = Keeper::new(knowledge.clone(), opener.clone(), fetcher.clone(), notices.clone(), trader.clone());
        let read_through = Arc::new(ReadThrough::new(&keeper, fetcher.clone()));
        Self {
            federation,
            keeper,
            read_through,
            tasks,
            network,
            quotas,
            totals,
            contacts,
            planner,
            opener,
            intake,
            trader,
            fetcher,
            roll_call,
        }
    }

    /// Starts the standing tasks. The simulator's replays depend on the order in which they are started.
    pub(super) fn start_tasks(&self, role: Role, incoming: Incoming) {
        self.keeper.resume();
        let acceptor = Arc::new(self.acceptor(role, incoming.streams));
        let gossiper = Arc::new(self.gossiper(incoming.events));
        self.tasks.keep_running("answering members", &acceptor, Acceptor::run);
        self.tasks.keep_running("hearing the members' gossip", &gossiper, Gossiper::take_events);
        if !role.is_serving {
            return;
        }
        let plan_runner = Arc::new(self.plan_runner());
        let host_poller = Arc::new(self.host_poller());
        let admissions = &self.federation.admissions;
        self.tasks.keep_running("following the list of members", &plan_runner, PlanRunner::track_roster);
        self.tasks.keep_running("keeping links with members", &plan_runner, PlanRunner::run);
        self.tasks.keep_running("spreading notices", &gossiper, Gossiper::send_own_notices);
        self.tasks.keep_running("announcing news", &gossiper, Gossiper::announce_news);
        self.tasks.keep_running("following hosts as a guest", &host_poller, HostPoller::run);
        self.tasks.keep_running("keeping the dates of tickets", admissions, Admissions::keep_ticket_dates);
        self.keeper.start_tasks(&self.tasks);
        self.tasks.keep_running("keeping outlines up to date", &self.read_through, ReadThrough::run);
    }

    fn acceptor(&self, role: Role, streams: IncomingStreams) -> Acceptor {
        let Federation { site, members, notices, admissions, bandwidth, .. } = &*self.federation;
        let articles = Arc::new(ArticleServer {
            site: site.clone(),
            members: members.clone(),
            bandwidth: bandwidth.clone(),
            quotas: self.quotas.clone(),
            totals: self.totals.clone(),
        });
        let to_members = MemberAnswerer {
            site: site.clone(),
            is_serving: role.is_serving,
            network: self.network.clone(),
            members: members.clone(),
            notices: notices.clone(),
            contacts: self.contacts.clone(),
            planner: self.planner.clone(),
            trader: self.trader.clone(),
            fetcher: self.fetcher.clone(),
            articles: articles.clone(),
            questions: Arc::new(Answerer::new(
                self.keeper.caller.clone(),
                self.keeper.leaving.clone(),
                self.contacts.clone(),
                bandwidth.clone(),
                self.quotas.clone(),
            )),
        };
        let to_strangers = StrangerAnswerer::new(
            site.clone(),
            members.clone(),
            admissions.clone(),
            self.federation.stewardship.clone(),
            articles,
        );
        Acceptor { tasks: self.tasks.clone(), to_members, to_strangers, streams: streams.into() }
    }

    fn gossiper(&self, events: mpsc::Receiver<Event>) -> Gossiper {
        let Federation { site, members, notices, .. } = &*self.federation;
        Gossiper {
            site: site.clone(),
            network: self.network.clone(),
            members: members.clone(),
            notices: notices.clone(),
            planner: self.planner.clone(),
            intake: self.intake.clone(),
            events: events.into(),
        }
    }

    fn plan_runner(&self) -> PlanRunner {
        let Federation { site, members, hosts, .. } = &*self.federation;
        let links = LinkRunner {
            site: site.clone(),
            members: members.clone(),
            opener: self.opener.clone(),
            contacts: self.contacts.clone(),
            planner: self.planner.clone(),
            trader: self.trader.clone(),
            fetcher: self.fetcher.clone(),
        };
        PlanRunner {
            site: site.clone(),
            tasks: self.tasks.clone(),
            network: self.network.clone(),
            members: members.clone(),
            hosts: hosts.clone(),
            contacts: self.contacts.clone(),
            planner: self.planner.clone(),
            trader: self.trader.clone(),
            fetcher: self.fetcher.clone(),
            links: Arc::new(links),
        }
    }

    fn host_poller(&self) -> HostPoller {
        let Federation { members, hosts, .. } = &*self.federation;
        HostPoller {
            tasks: self.tasks.clone(),
            members: members.clone(),
            hosts: hosts.clone(),
            contacts: self.contacts.clone(),
            fetcher: self.fetcher.clone(),
        }
    }

    pub(super) fn new_jobs(&self) -> MemberJobs {
        let Federation { site, members, .. } = &*self.federation;
        MemberJobs {
            site: site.clone(),
            members: members.clone(),
            opener: self.opener.clone(),
            contacts: self.contacts.clone(),
            tasks: self.tasks.clone(),
            started: Once::new(),
        }
    }

    pub(super) fn new_syncer(&self) -> Syncer {
        let Federation { site, members, notices, hosts, .. } = &*self.federation;
        Syncer {
            site: site.clone(),
            members: members.clone(),
            notices: notices.clone(),
            hosts: hosts.clone(),
            opener: self.opener.clone(),
            contacts: self.contacts.clone(),
            totals: self.totals.clone(),
            fetcher: self.fetcher.clone(),
            roll_call: self.roll_call.clone(),
            unsent: Mutex::default(),
        }
    }

    pub(super) fn new_joiner(&self, syncer: Arc<Syncer>) -> Joiner {
        let Federation { members, admissions, hosts, .. } = &*self.federation;
        Joiner {
            members: members.clone(),
            admissions: admissions.clone(),
            hosts: hosts.clone(),
            opener: self.opener.clone(),
            totals: self.totals.clone(),
            trader: self.trader.clone(),
            roll_call: self.roll_call.clone(),
            syncer,
        }
    }

    pub(super) fn new_survey(&self) -> CoverageSurvey {
        let Federation { knowledge, members, .. } = &*self.federation;
        CoverageSurvey {
            knowledge: knowledge.clone(),
            members: members.clone(),
            asker: self.keeper.caller.asker.clone(),
        }
    }
}
