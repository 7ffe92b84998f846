//! An open data directory, with whatever this process runs on it.

use std::{
    net::SocketAddr,
    sync::{Arc, Once, OnceLock},
};

use anyhow::{Result, ensure};
use compeer_peering::{
    Job, JobError, Site, Upkeep,
    mesh::{Federation, Mesh, Role},
    nntp::Outfeeds,
    now,
};
use compeer_protocol::{Edition, PathName, Scope};
use compeer_store::Store;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use toml_edit::DocumentMut;

use super::{
    config::{Config, accounts::Accounts, home::Home},
    progress::Backfills,
};

pub(crate) struct Node {
    pub(crate) home: Home,
    pub(crate) site: Arc<Site>,
    pub(crate) federation: Arc<Federation>,
    pub(crate) outfeeds: Arc<Outfeeds>,
    pub(crate) upkeep: Arc<Upkeep>,
    outfeeds_started: Once,
    config: Mutex<Arc<Config>>,
    /// As it was at the start.
    first_config: Config,
    accounts: Mutex<Arc<Accounts>>,
    /// From `serve --reader-edition`.
    pub(crate) reader_edition: OnceLock<Edition>,
    pub(crate) bound: OnceLock<Bound>,
    pub(crate) mesh: OnceCell<Arc<Mesh>>,
    pub(crate) backfills: Backfills,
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
}

impl Node {
    /// Gives `None` if another process has the directory.
    pub(crate) fn open(home: &Home) -> Result<Option<Arc<Self>>> {
        let store = match Store::open(home.path(), home.config()?.bucket.as_ref(), now()) {
            Err(compeer_store::Error::InUse(_)) => return Ok(None),
            store => store?,
        };
        let (identity, config) = (home.furnish()?, home.config()?);
        let site = Site::new(store, config.settings(&identity))?;
        let upkeep = Upkeep::new(site.clone());
        if site.store().is_read_only() {
            upkeep.exchange();
        }
        Ok(Some(Arc::new(Self {
            upkeep,
            home: home.clone(),
            outfeeds: Outfeeds::new(site.clone())?,
            outfeeds_started: Once::new(),
            accounts: Mutex::new(Arc::new(Accounts::load(&home.accounts_path())?)),
            federation: Federation::open(site.clone(), identity)?,
            site,
            first_config: config.clone(),
            config: Mutex::new(Arc::new(config)),
            reader_edition: OnceLock::new(),
            bound: OnceLock::new(),
            mesh: OnceCell::new(),
            backfills: Backfills::default(),
        })))
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        self.site.store()
    }

    pub(crate) fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    /// What readers without a login see, where they are let in.
    pub(crate) fn anonymous_scope(&self) -> Scope {
        Scope::of(self.reader_edition.get().copied().unwrap_or(self.config().readers.edition))
    }

    /// Changes `compeer.toml`, and puts it into force.
    pub(crate) fn edit_config(&self, edit: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
        let mut config = self.config.lock();
        *config = Arc::new(self.home.edit_config(edit)?);
        self.enforce(&config)
    }

    /// Reads the operator's files again, and gives what must wait for a restart. If any is wrong, nothing changes.
    pub(crate) fn reload(&self) -> Result<Vec<&'static str>> {
        let mut config = self.config.lock();
        let (new, accounts) = (self.home.config()?, Accounts::load(&self.home.accounts_path())?);
        new.control.trust(&self.home)?;
        (*config, *self.accounts.lock()) = (Arc::new(new), Arc::new(accounts));
        self.enforce(&config).map(|()| config.needs_restart(&self.first_config))
    }

    fn enforce(&self, config: &Config) -> Result<()> {
        if !self.store().is_read_only() {
            self.site.enrol(&config.subscribers)?;
        }
        self.site.configure(config.settings(self.federation.identity()));
        self.federation.follow_settings()?;
        Ok(self.outfeeds.follow_settings()?)
    }

    pub(crate) fn accounts(&self) -> Arc<Accounts> {
        self.accounts.lock().clone()
    }

    /// Changes `accounts.toml`, and has open connections look at it again.
    pub(crate) fn edit_accounts<T>(&self, edit: impl FnOnce(&mut Accounts) -> T) -> Result<T> {
        let (config, path) = (self.config.lock(), self.home.accounts_path());
        let mut accounts = Accounts::load(&path)?;
        let result = edit(&mut accounts);
        accounts.save(&path)?;
        *self.accounts.lock() = Arc::new(accounts);
        self.site.configure(config.settings(self.federation.identity()));
        Ok(result)
    }

    /// Starts the jobs, and if asked the standing feeds. Only the first call counts.
    pub(crate) fn start_outfeeds(&self, with_feeds: bool) {
        self.outfeeds_started.call_once(|| {
            let outfeeds = self.outfeeds.clone();
            tokio::spawn(self.site.tasks().supervise("the feeds".into(), move || outfeeds.clone().run(with_feeds)));
        });
    }

    /// The mesh that `serve` started, or else one that only dials.
    pub(crate) async fn mesh(&self) -> Result<&Arc<Mesh>> {
        ensure!(!self.store().is_read_only(), compeer_store::Error::ReadOnly);
        Ok(self.mesh.get_or_try_init(|| Mesh::start(self.federation.clone(), Role::default())).await?)
    }

    /// Orders a retransfer to the NNTP peer that is fed under that name, or else to the member.
    pub(crate) fn order_job(&self, name: &PathName, scope: Scope) -> Result<Job, JobError> {
        match (self.outfeeds.order(name, scope.clone()), self.federation.find(name.as_str())) {
            (Err(JobError::UnknownPeer(_)), Ok(member)) => self.federation.offer(member, scope),
            (ordered, _) => ordered,
        }
    }

    pub(crate) async fn stop(&self) {
        if let Some(mesh) = self.mesh.get() {
            mesh.stop().await;
        }
        let is_serving = self.bound.get().is_some();
        self.upkeep.finish(is_serving).await;
    }
}
