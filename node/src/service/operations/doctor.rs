//! Looks for what would keep a node from its work. It contacts only those whom the operator has named.

use std::{
    fmt::Display,
    io,
    net::{IpAddr, SocketAddr, TcpListener, UdpSocket},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::{
    TaskFailure,
    nntp::{Endpoint, RefusedPost},
    now,
};
use compeer_protocol::{Edition, Scope, Time};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::{net::TcpStream, process::Command, task::block_in_place, time::timeout};

use super::{
    operation::Operation,
    rivalry::{SourceRecord, source_records},
    steward::Stewards,
    subscriber::{self, SubscriberStatus},
};
use crate::service::{
    keeping::{self, Assessment, Gravity},
    listener::certificate::Certificate,
    node::Node,
    progress::Watcher,
    subscriptions,
    text::counted,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SKEW_S: i64 = 120;
const RENEW_BEFORE_S: i64 = 21 * Time::DAY_S;
const MAX_REFUSALS_SHOWN_PER_PEER: usize = 10;

#[derive(Serialize, Deserialize)]
pub(crate) struct Examine;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Finding {
    pub(crate) check: String,
    pub(crate) level: Level,
    /// What the check found. For a warning or a problem, it ends with what to do.
    pub(crate) detail: String,
}

impl Operation for Examine {
    type Response = Vec<Finding>;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Vec<Finding>> {
        let mut doctor = Doctor { node, findings: Vec::new() };
        block_in_place(|| doctor.check_settings());
        block_in_place(|| doctor.check_certificate());
        block_in_place(|| doctor.check_disk())?;
        block_in_place(|| doctor.check_clock())?;
        doctor.check_ports().await;
        doctor.check_news_servers().await;
        doctor.check_mail_server().await;
        block_in_place(|| doctor.check_feeds())?;
        block_in_place(|| doctor.check_subscriptions())?;
        doctor.check_members().await?;
        block_in_place(|| doctor.check_copies())?;
        block_in_place(|| doctor.check_stewards());
        block_in_place(|| doctor.check_texts())?;
        doctor.check_tasks();
        block_in_place(|| doctor.check_subscribers())?;
        doctor.check_gpgv().await;
        Ok(doctor.findings)
    }
}

struct Doctor<'a> {
    node: &'a Node,
    findings: Vec<Finding>,
}

impl Doctor<'_> {
    fn add(&mut self, check: &str, level: Level, detail: impl Display) {
        self.findings.push(Finding { check: check.into(), level, detail: detail.to_string() });
    }

    fn ok(&mut self, check: &str, detail: impl Display) {
        self.add(check, Level::Ok, detail);
    }

    fn warning(&mut self, check: &str, detail: impl Display) {
        self.add(check, Level::Warning, detail);
    }

    fn problem(&mut self, check: &str, detail: impl Display) {
        self.add(check, Level::Problem, detail);
    }

    fn check_settings(&mut self) {
        let home = &self.node.home;
        match home.config().and_then(|config| config.control.trust(home.path())) {
            Ok(_) => self.ok("settings", "they are valid"),
            Err(error) => self.problem("settings", format!("{error:#}: correct that, then run `compeer reload`")),
        }
    }

    fn check_certificate(&mut self) {
        match Certificate::open(self.node).and_then(|certificate| certificate.expiry()) {
            Ok(end) if end < now() => self.problem("certificate", format!("it expired at {end}: renew it")),
            Ok(end) if end < now().plus(RENEW_BEFORE_S) => {
                self.warning("certificate", format!("it expires at {end}: renew it"))
            }
            Ok(end) => self.ok("certificate", format!("it is good until {end}")),
            Err(error) => self.problem("certificate", format!("{error:#}: see [tls] in compeer.toml")),
        }
    }

    fn check_disk(&mut self) -> Result<()> {
        let node = self.node;
        let free = ByteSize(node.store().free_bytes()?);
        match node.site.check_space() {
            Ok(()) => self.ok("disk", format!("{free} is free")),
            Err(error) => self.problem("disk", error),
        }
        let damaged = node.store().totals().damaged;
        if damaged > 0 {
            self.problem("disk", format!("{} damaged: run `compeer repair`", counted(damaged, "article")));
        }
        if let Some(error) = node.store().sealing_failure() {
            self.problem("disk", format!("a pack cannot be compressed ({error}): mend that"));
        }
        if let Some(error) = node.upkeep.bucket_error() {
            self.problem("disk", error);
        }
        Ok(())
    }

    fn check_clock(&mut self) -> Result<()> {
        let last_change = self.node.store().view(Scope::of(Edition::Raw)).last_change()?;
        let time = now();
        match last_change {
            Some(last) if last > time.plus(MAX_SKEW_S) => {
                let advice = "set the clock, and keep it by NTP. If it is right now, it was fast then: until that time \
                              comes, NEWNEWS lists more than is new, and undated articles do not expire";
                self.problem("clock", format!("it is {time}, but an article came at {last}: {advice}"));
            }
            _ => self.ok("clock", format!("it is {time}")),
        }
        if let Some(leap) = self.node.site.clock_leap()? {
            self.warning("clock", leap);
        }
        Ok(())
    }

    /// Checks that a serving node answers on its ports, or that another could bind the ports in its settings.
    async fn check_ports(&mut self) {
        let is_serving = self.node.is_serving();
        let addresses = match self.node.bound.get() {
            Some(bound) => bound.by_service(),
            None => self.node.config().listen.by_service(),
        };
        for (service, address) in addresses {
            let Some(address) = address else { continue };
            match probe_port(service, address, is_serving).await {
                Ok(state) => self.ok("ports", format!("{service} at {address} {state}")),
                Err(error) => self.problem(
                    "ports",
                    format!("{service} at {address} fails ({error}): free the port, or change it under [listen]"),
                ),
            }
        }
        if !is_serving {
            self.warning("ports", "the node is not serving: run `compeer serve`");
        }
    }

    async fn check_news_servers(&mut self) {
        let config = self.node.config();
        let mut endpoints = Vec::new();
        for peer in config.peers.values() {
            if let Some(address) = &peer.to {
                endpoints.push(Endpoint { address: address.clone(), credentials: peer.credentials.clone() });
            }
        }
        for (address, pull) in &config.subscriptions {
            endpoints.push(Endpoint { address: address.clone(), credentials: pull.credentials.clone() });
        }
        let outcomes = join_all(endpoints.iter().map(probe_clock_skew)).await;
        for (Endpoint { address, .. }, outcome) in endpoints.iter().zip(outcomes) {
            if let Ok(Some(skew)) = outcome
                && skew > MAX_SKEW_S
            {
                self.warning("clock", format!("{address} differs by {skew} s: see that both keep their clocks by NTP"));
            }
            match outcome {
                Ok(_) => self.ok("peers", format!("{address} answers")),
                Err(cause) => self.problem(
                    "peers",
                    format!("{address}: {cause}: check the address and the login, and that it lets this node in"),
                ),
            }
        }
    }

    async fn check_mail_server(&mut self) {
        let config = self.node.config();
        let Some(mail) = &config.mail else { return };
        match timeout(PROBE_TIMEOUT, mail.probe()).await {
            Ok(Ok(())) => self.ok("mail", "its server answers"),
            Ok(Err(cause)) => self.problem("mail", format!("{cause}: see [mail] in compeer.toml")),
            Err(_) => self.problem("mail", "no answer: see [mail] in compeer.toml"),
        }
    }

    /// Reports feeds that are stuck and posts that were refused. A peer may let this node in, and still take nothing.
    fn check_feeds(&mut self) -> Result<()> {
        let node = self.node;
        for name in node.config().peers.keys() {
            if let Some(feed) = node.outfeeds.status(name)?
                && let Some(error) = feed.tallies.error
            {
                let waiting = counted(feed.backlog, "article");
                let detail =
                    format!("{name} has {waiting} waiting, since {error}: mend that, and it goes on by itself");
                self.warning("feeds", detail);
            }
            let refused = node.outfeeds.refused_posts(name)?;
            for RefusedPost { id, poster, reason, time } in refused.iter().rev().take(MAX_REFUSALS_SHOWN_PER_PEER) {
                let detail = format!(
                    "{name} refused {id} by {poster} at {time} ({reason}): post it anew, or offer it again with \
                     `compeer retransfer {name} --since {}`",
                    time.day()
                );
                self.warning("posts", detail);
            }
            if refused.len() > MAX_REFUSALS_SHOWN_PER_PEER {
                self.warning("posts", format!("{name} refused earlier posts too: see the log"));
            }
        }
        Ok(())
    }

    fn check_subscriptions(&mut self) -> Result<()> {
        for server in self.node.config().subscriptions.keys() {
            if let Some(trouble) = subscriptions::last_trouble(self.node, server)? {
                let detail = format!("the last pull from {server} {trouble}: mend that, and it goes on by itself");
                self.warning("pulls", detail);
            }
        }
        Ok(())
    }

    async fn check_members(&mut self) -> Result<()> {
        let node = self.node;
        let members = node.federation.members().len() as u64;
        if members == 0 {
            self.ok("peers", "it is in no federation");
            return Ok(());
        }
        if node.store().is_read_only() {
            self.ok("peers", "it is read-only, so it calls no member");
            return Ok(());
        }
        let mesh = node.mesh().await?;
        let (reached, ()) = tokio::try_join!(mesh.tell_all(), mesh.take_census())?;
        if reached == 0 {
            self.problem("peers", "no member answers: see that UDP can leave this machine, and `compeer member list`");
        } else {
            self.ok("peers", format!("{reached} of {} can be reached", counted(members, "member")));
        }
        match mesh.addresses().into_iter().find(|address| is_public(address.socket.ip())) {
            Some(address) => self.ok("reachability", format!("members are told to call {address}")),
            None => self.warning(
                "reachability",
                "it has no public address and no relay, so it can only call others. That will do if another member \
                 can be called. Or else serve with --mesh 0.0.0.0:4119, and behind a router forward that port and set \
                 public_addresses",
            ),
        }
        Ok(())
    }

    /// A loss makes `doctor` fail only if this node has pledged. Scripts on other nodes rely on the old exit status.
    fn check_copies(&mut self) -> Result<()> {
        let Some(status) = self.node.keeping()? else { return Ok(()) };
        if let (Some(pledge), Some(text)) = (&status.pledge, keeping::pledge(&status)) {
            if status.used_bytes > Some(pledge.space) {
                self.warning("pledge", format!("{text}: go on serving, and it sheds what others have copied"));
            } else {
                self.ok("pledge", text);
            }
        }
        if self.node.federation.reads_through() && status.spent_cache_bytes * 2 > status.cache_bytes {
            let detail = format!(
                "about {} of its {} hold the numbers of groups that were listed earlier, so large groups are cut \
                 short: raise `cache` under [read_through], or the pledge",
                keeping::size(status.spent_cache_bytes),
                keeping::size(status.cache_bytes)
            );
            self.warning("cache", detail);
        }
        for Assessment { gravity, text } in keeping::assessments(&status) {
            let level = match gravity {
                Gravity::Fine => Level::Ok,
                Gravity::Lost if status.pledge.is_some() => Level::Problem,
                Gravity::Lost | Gravity::AtRisk => Level::Warning,
            };
            self.add("copies", level, text);
        }
        Ok(())
    }

    fn check_stewards(&mut self) {
        if self.node.federation.members().is_empty() {
            return;
        }
        let council = Stewards::of(self.node);
        match council.warning() {
            Some(warning) => self.warning("stewards", warning),
            None => self.ok("stewards", format!("{} of {} decide", council.majority, council.stewards.len())),
        }
    }

    fn check_texts(&mut self) -> Result<()> {
        for warning in source_records(self.node)?.iter().filter_map(SourceRecord::warning) {
            self.warning("texts", warning);
        }
        Ok(())
    }

    fn check_tasks(&mut self) {
        for TaskFailure { task, count, last, cause } in self.node.site.tasks().failures() {
            let times = counted(count, "time");
            let advice = "report this fault in Compeer. A restart clears this line";
            self.problem("tasks", format!("{task} has failed {times}, last at {last} ({cause}): {advice}"));
        }
    }

    fn check_subscribers(&mut self) -> Result<()> {
        for SubscriberStatus { name, status, .. } in subscriber::list(self.node)? {
            match status.error {
                None => self.ok("subscribers", format!("{name} has {} waiting", status.backlog)),
                Some(error) => {
                    self.problem("subscribers", format!("{name}: {error}: mend that, and it goes on by itself"))
                }
            }
        }
        Ok(())
    }

    /// Checks for the program that verifies signed control messages, if the settings trust any signer.
    async fn check_gpgv(&mut self) {
        let trust = self.node.config().control.trust(self.node.home.path());
        if !matches!(trust, Ok(Some(_))) {
            return;
        }
        match Command::new("gpgv").arg("--version").output().await {
            Ok(_) => self.ok("control", "gpgv runs"),
            Err(error) => self.problem("control", format!("{error}: install gpgv")),
        }
    }
}

/// Gives the state of a port that is as it should be, in words that follow its address.
async fn probe_port(service: &str, address: SocketAddr, is_serving: bool) -> io::Result<&'static str> {
    let is_udp = service == "mesh";
    match (is_serving, is_udp) {
        (false, true) => UdpSocket::bind(address).map(|_| "is free"),
        (false, false) => TcpListener::bind(address).map(|_| "is free"),
        (true, true) => Ok("is open"),
        (true, false) => timeout(PROBE_TIMEOUT, TcpStream::connect(address)).await?.map(|_| "answers"),
    }
}

/// Logs in to a news server, and gives the seconds by which its clock differs from ours, if it tells its time.
async fn probe_clock_skew(endpoint: &Endpoint) -> Result<Option<i64>, String> {
    match timeout(PROBE_TIMEOUT, endpoint.probe()).await {
        Ok(Ok(their_time)) => Ok(their_time.map(|theirs| (theirs.0 - now().0).abs())),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("no answer".into()),
    }
}

fn is_public(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_private() && !ip.is_link_local(),
        IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unique_local() && !ip.is_unicast_link_local(),
    }
}
