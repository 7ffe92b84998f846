//! An open data directory, with whatever this process runs on it.

use std::{
    net::SocketAddr,
    sync::{Arc, Once, OnceLock},
};

use anyhow::{Result, ensure};
use arc_swap::ArcSwap;
use compeer_peering::{
    Job, JobError, Site, Upkeep,
    mesh::{Federation, KeepingStatus, LinkStatus, Mesh, Role},
    nntp::Outfeeds,
    now,
};
use compeer_protocol::{Edition, PathName, Scope, mesh::NodeId};
use compeer_store::{Store, View};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use toml_edit::DocumentMut;

use super::{
    config::{accounts::Accounts, home::Home, settings::Config},
    progress::Backfills,
    reading::{
        account::{Account, Quotas},
        fetches::Fetches,
    },
};

pub(crate) struct Node {
    pub(crate) home: Home,
    pub(crate) site: Arc<Site>,
    pub(crate) federation: Arc<Federation>,
    pub(crate) outfeeds: Arc<Outfeeds>,
    pub(crate) upkeep: Arc<Upkeep>,
    outfeeds_started: Once,
    config: ArcSwap<Config>,
    /// The settings that the node started with, by which a reload tells what needs a restart.
    initial_config: Config,
    accounts: ArcSwap<Accounts>,
    /// This lock is held while the settings or the accounts change, so that no change undoes another. Readers skip it.
    editing: Mutex<()>,
    /// The value of `serve --reader-edition`, which overrules the settings.
    pub(crate) reader_edition: OnceLock<Edition>,
    /// The node's addresses, which are set once it is serving.
    pub(crate) bound: OnceLock<Bound>,
    pub(crate) mesh: OnceCell<Arc<Mesh>>,
    pub(crate) backfills: Backfills,
    pub(crate) fetches: Fetches,
    quotas: Quotas,
}

/// The addresses that a serving node has bound.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Bound {
    pub(crate) nntp: Option<SocketAddr>,
    pub(crate) nntps: Option<SocketAddr>,
    pub(crate) mesh: Option<SocketAddr>,
    pub(crate) http: Option<SocketAddr>,
    pub(crate) https: Option<SocketAddr>,
    pub(crate) imap: Option<SocketAddr>,
    pub(crate) imaps: Option<SocketAddr>,
    pub(crate) pop3: Option<SocketAddr>,
    pub(crate) pop3s: Option<SocketAddr>,
}

impl Bound {
    pub(crate) fn by_service(&self) -> [(&'static str, Option<SocketAddr>); 9] {
        [
            ("nntp", self.nntp),
            ("nntps", self.nntps),
            ("http", self.http),
            ("https", self.https),
            ("imap", self.imap),
            ("imaps", self.imaps),
            ("pop3", self.pop3),
            ("pop3s", self.pop3s),
            ("mesh", self.mesh),
        ]
    }
}

impl Node {
    /// Opens a data directory, and makes a new node in an empty one. It gives `None` if another process has it open.
    pub(crate) fn open(home: &Home) -> Result<Option<Arc<Self>>> {
        let store = match Store::open(home.path(), home.config()?.bucket.as_ref(), now()) {
            Err(compeer_store::Error::InUse(_)) => return Ok(None),
            store => store?,
        };
        let identity = home.create_missing_files()?;
        let config = home.config()?;
        store.set_charsets(config.charsets.clone());
        let site = Site::new(store, config.settings(&identity))?;
        let upkeep = Upkeep::new(site.clone());
        if site.store().is_read_only() {
            upkeep.exchange();
        }
        let federation = Federation::open(site.clone(), identity)?;
        federation.set_read_through_rules(config.read_through.clone());
        Ok(Some(Arc::new(Self {
            upkeep,
            home: home.clone(),
            outfeeds: Outfeeds::new(site.clone())?,
            outfeeds_started: Once::new(),
            accounts: ArcSwap::from_pointee(Accounts::load(&home.accounts_path())?),
            federation,
            site,
            initial_config: config.clone(),
            config: ArcSwap::from_pointee(config),
            editing: Mutex::new(()),
            reader_edition: OnceLock::new(),
            bound: OnceLock::new(),
            mesh: OnceCell::new(),
            backfills: Backfills::default(),
            fetches: Fetches::default(),
            quotas: Quotas::default(),
        })))
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        self.site.store()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.load_full()
    }

    /// Tells whether `compeer serve` runs this node, and not just a command that has opened it.
    pub(crate) fn is_serving(&self) -> bool {
        self.bound.get().is_some()
    }

    /// Gives what readers without a login see, wherever they are let in.
    pub(crate) fn anonymous_scope(&self) -> Scope {
        Scope::of(self.reader_edition.get().copied().unwrap_or(self.config().readers.edition))
    }

    /// Gives a reader's view, which also shows what other members keep if this node reads through.
    pub(crate) fn reader_view(&self, scope: Scope) -> View {
        let view = self.store().view(scope);
        match self.mesh.get() {
            Some(mesh) => view.reading_through(mesh.elsewhere()),
            None => view,
        }
    }

    /// Gives how safely the federation keeps its archive, or `None` if this node is in none and has not pledged.
    pub(crate) fn keeping(&self) -> Result<Option<KeepingStatus>> {
        let has_part = !self.federation.members().is_empty() || self.federation.pledge().is_some();
        Ok(if has_part && !self.store().is_read_only() { Some(self.federation.keeping()?) } else { None })
    }

    /// Starts to index for search if members will ask this node to search what it keeps.
    pub(crate) fn index_if_pledged(&self) {
        if self.is_serving() && self.federation.pledge().is_some() {
            self.upkeep.start_indexing();
        }
    }

    /// Changes `compeer.toml`, and puts it into force.
    pub(crate) fn edit_config(&self, edit: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
        let _editing = self.editing.lock();
        let config = Arc::new(self.home.edit_config(edit)?);
        self.config.store(config.clone());
        self.enforce(&config)
    }

    /// Puts `compeer.toml` into force as it is.
    pub(crate) fn reread_config(&self) -> Result<()> {
        let _editing = self.editing.lock();
        let config = Arc::new(self.home.config()?);
        self.config.store(config.clone());
        self.enforce(&config)
    }

    /// Reads the settings and the accounts again, and names the settings that need a restart.
    ///
    /// If any of the operator's files is invalid, nothing changes.
    pub(crate) fn reload(&self) -> Result<Vec<String>> {
        let _editing = self.editing.lock();
        let config = Arc::new(self.home.config()?);
        let accounts = Accounts::load(&self.home.accounts_path())?;
        config.control.trust(self.home.path())?;
        self.config.store(config.clone());
        self.accounts.store(Arc::new(accounts));
        self.enforce(&config)?;
        Ok(config.needs_restart(&self.initial_config))
    }

    /// Hands new settings to each part of the node that keeps its own copy of them.
    fn enforce(&self, config: &Config) -> Result<()> {
        if !self.store().is_read_only() {
            self.site.enrol(&config.subscribers)?;
        }
        self.store().set_charsets(config.charsets.clone());
        self.site.configure(config.settings(self.federation.identity()));
        self.fetches.wanted.notify_one();
        self.federation.follow_settings()?;
        self.federation.set_read_through_rules(config.read_through.clone());
        Ok(self.outfeeds.follow_settings()?)
    }

    pub(crate) fn accounts(&self) -> Arc<Accounts> {
        self.accounts.load_full()
    }

    /// Gives what an account has read, follows and hides.
    pub(crate) fn account(&self, name: &str) -> Account {
        Account::new(name, self.store().clone(), &self.quotas)
    }

    /// Changes `accounts.toml`, and has open connections look at it again.
    pub(crate) fn edit_accounts<T>(&self, edit: impl FnOnce(&mut Accounts) -> T) -> Result<T> {
        let _editing = self.editing.lock();
        let path = self.home.accounts_path();
        let mut accounts = Accounts::load(&path)?;
        let result = edit(&mut accounts);
        accounts.save(&path)?;
        self.accounts.store(Arc::new(accounts));
        // The settings have not changed, but announcing them again is what wakes the open connections.
        self.site.configure(self.config().settings(self.federation.identity()));
        Ok(result)
    }

    /// Starts the jobs to peers, and the feeds too if `with_feeds` is set. Any call after the first does nothing.
    pub(crate) fn start_outfeeds(&self, with_feeds: bool) {
        self.outfeeds_started.call_once(|| {
            let outfeeds = self.outfeeds.clone();
            tokio::spawn(self.site.tasks().supervise("the feeds".into(), move || outfeeds.clone().run(with_feeds)));
        });
    }

    /// Gives the mesh that `serve` has started, or else starts one that only dials out.
    pub(crate) async fn mesh(&self) -> Result<&Arc<Mesh>> {
        ensure!(!self.store().is_read_only(), compeer_store::Error::ReadOnly);
        Ok(self.mesh.get_or_try_init(|| Mesh::start(self.federation.clone(), Role::default())).await?)
    }

    /// Gives the state of the link with a member or host, without starting the mesh if it is not running.
    pub(crate) fn link_status(&self, other: NodeId) -> Result<LinkStatus> {
        match self.mesh.get() {
            Some(mesh) => Ok(mesh.status(other)?),
            None => Ok(LinkStatus::default()),
        }
    }

    /// Queues a job for the peer that this node feeds under that name, or else for the member of that name.
    pub(crate) fn order_job(&self, name: &PathName, scope: Scope) -> Result<Job, JobError> {
        let for_peer = self.outfeeds.order(name, scope.clone());
        if let Err(JobError::UnknownPeer(_)) = for_peer
            && let Ok(member) = self.federation.find(name.as_str())
        {
            return self.federation.offer(member, scope);
        }
        for_peer
    }

    pub(crate) async fn stop(&self) {
        if let Some(mesh) = self.mesh.get() {
            mesh.stop().await;
        }
        self.upkeep.finish(self.is_serving()).await;
    }
}
