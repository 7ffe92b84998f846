//! Looks for what would keep a node from its work. It contacts only those whom the operator has named.

use std::{
    fmt::Display,
    net::{SocketAddr, TcpListener, UdpSocket},
    time::Duration,
};

use anyhow::{Result, ensure};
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

use super::subscriber;
use crate::{
    cli::terminal::{Output, progress_bar},
    control::{Control, request::Request},
    service::{listener::certificate::Certificate, node::Node, text::counted},
};

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_SKEW_S: i64 = 120;
const RENEW_BEFORE_S: i64 = 21 * Time::DAY_S;
/// For each peer.
const MAX_REFUSALS_SHOWN: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize, Deserialize)]
struct Finding {
    check: String,
    level: Level,
    /// Unless all is well, it ends with what to do.
    detail: String,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Findings(Vec<Finding>);

pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    let spinner = progress_bar("Checking", "{elapsed}");
    let Findings(findings) = node.call(Request::Doctor).await?;
    drop(spinner);
    output.show_list(
        &findings,
        |Finding { check, level, detail }| format!("{:8} {check:13} {detail}", format!("{level:?}")),
        "",
    )?;
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count() as u64;
    ensure!(problems == 0, "found {}: each line says what to do", counted(problems, "problem"));
    Ok(())
}

pub(crate) async fn examine(node: &Node) -> Result<Findings> {
    let mut findings = Findings::default();
    block_in_place(|| findings.of_files(node))?;
    findings.of_ports(node).await;
    findings.of_servers(node).await;
    block_in_place(|| findings.of_feeds(node))?;
    block_in_place(|| findings.of_subscriptions(node))?;
    findings.of_members(node).await?;
    findings.of_tasks(node);
    for subscriber::SubscriberStatus { name, status, .. } in block_in_place(|| subscriber::list(node))? {
        let outcome = status
            .error
            .map_or(Ok(format!("{name} has {} waiting", status.backlog)), |error| Err(format!("{name}: {error}")));
        findings.judge("subscribers", outcome, "mend that, and it goes on by itself");
    }
    if matches!(node.config().control.trust(&node.home), Ok(Some(_))) {
        findings.judge(
            "control",
            Command::new("gpgv").arg("--version").output().await.map(|_| "gpgv runs"),
            "install gpgv",
        );
    }
    Ok(findings)
}

impl Findings {
    fn add(&mut self, check: &str, level: Level, detail: impl Display) {
        self.0.push(Finding { check: check.into(), level, detail: detail.to_string() });
    }

    fn judge(&mut self, check: &str, outcome: Result<impl Display, impl Display>, advice: &str) {
        match outcome {
            Ok(detail) => self.add(check, Level::Ok, detail),
            Err(cause) => self.add(check, Level::Problem, format_args!("{cause:#}: {advice}")),
        }
    }

    fn of_files(&mut self, node: &Node) -> Result<()> {
        let settings = node.home.config().and_then(|config| config.control.trust(&node.home));
        self.judge("settings", settings.map(|_| "they are valid"), "correct that, then run `compeer reload`");

        match Certificate::open(node).and_then(|certificate| certificate.expiry()) {
            Ok(end) if end < now() => {
                self.add("certificate", Level::Problem, format_args!("it expired at {end}: renew it"))
            }
            Ok(end) if end < now().plus(RENEW_BEFORE_S) => {
                self.add("certificate", Level::Warning, format_args!("it expires at {end}: renew it"))
            }
            expiry => self.judge(
                "certificate",
                expiry.map(|end| format!("it is good until {end}")),
                "see [tls] in compeer.toml",
            ),
        }

        let (free, damaged) = (ByteSize(node.store().free_bytes()?), node.store().totals().damaged);
        match node.site.check_space() {
            Ok(()) => self.add("disk", Level::Ok, format_args!("{free} is free")),
            Err(error) => self.add("disk", Level::Problem, error),
        }
        (damaged > 0).then(|| {
            self.add(
                "disk",
                Level::Problem,
                format_args!("{} damaged: run `compeer repair`", counted(damaged, "article")),
            )
        });
        if let Some(error) = node.store().sealing_failure() {
            self.add("disk", Level::Problem, format_args!("a pack cannot be compressed ({error}): mend that"));
        }
        node.upkeep.bucket_error().into_iter().for_each(|error| self.add("disk", Level::Problem, error));

        let last =
            node.store().view(Scope::of(Edition::Raw)).last_change()?.filter(|last| *last > now().plus(MAX_SKEW_S));
        let clock = last.map_or(Ok(format!("it is {}", now())), |last| {
            Err(format!("it is {}, but an article came at {last}", now()))
        });
        let advice = "set the clock, and keep it by NTP. If it is right now, it was fast then: until that time comes, \
                      NEWNEWS lists more than is new, and undated articles do not expire";
        self.judge("clock", clock, advice);
        if let Some(leap) = node.site.clock_leap()? {
            self.add("clock", Level::Warning, leap);
        }
        Ok(())
    }

    async fn of_ports(&mut self, node: &Node) {
        let (set, bound) = (node.config().listen.clone(), node.bound.get());
        let names = ["nntp", "nntps", "http", "https", "imap", "imaps", "mesh"];
        let wanted = [set.nntp, set.nntps, set.http, set.https, set.imap, set.imaps, set.mesh].map(|listen| listen.0);
        let open =
            bound.map(|bound| [bound.nntp, bound.nntps, bound.http, bound.https, bound.imap, bound.imaps, bound.mesh]);
        for (name, address) in
            names.into_iter().zip(open.unwrap_or(wanted)).filter_map(|(name, address)| Some((name, address?)))
        {
            let outcome = match (open, name) {
                (None, "mesh") => UdpSocket::bind(address).map(|_| "is free"),
                (None, _) => TcpListener::bind(address).map(|_| "is free"),
                (Some(_), "mesh") => Ok("is open"),
                (Some(_), _) => timeout(PATIENCE, TcpStream::connect(address))
                    .await
                    .map_err(Into::into)
                    .flatten()
                    .map(|_| "answers"),
            };
            let about = |what: &dyn Display| format!("{name} at {address} {what}");
            self.judge(
                "ports",
                outcome.map(|state| about(&state)).map_err(|error| about(&format_args!("fails ({error})"))),
                "free the port, or change it under [listen]",
            );
        }
        if bound.is_none() {
            self.add("ports", Level::Warning, "the node is not serving: run `compeer serve`");
        }
    }

    async fn of_servers(&mut self, node: &Node) {
        let config = node.config();
        let fed = config.peers.values().filter_map(|peer| Some((peer.to.as_ref()?, &peer.credentials)));
        let endpoints = fed.chain(config.subscriptions.iter().map(|(address, pull)| (address, &pull.credentials)));
        let probes = endpoints.map(|(address, credentials)| {
            let endpoint = Endpoint { address: address.clone(), credentials: credentials.clone() };
            async move { (timeout(PATIENCE, endpoint.probe()).await, now(), endpoint.address) }
        });
        for (probed, time, address) in join_all(probes.collect::<Vec<_>>()).await {
            let probed =
                probed.map_err(|_| "no answer".into()).and_then(|probed| probed.map_err(|error| error.to_string()));
            if let Some(skew) =
                probed.clone().ok().flatten().map(|theirs| (theirs.0 - time.0).abs()).filter(|&skew| skew > MAX_SKEW_S)
            {
                self.add(
                    "clock",
                    Level::Warning,
                    format_args!("{address} differs by {skew} s: see that both keep their clocks by NTP"),
                );
            }
            let outcome = probed.map(|_| format!("{address} answers")).map_err(|cause| format!("{address}: {cause}"));
            self.judge("peers", outcome, "check the address and the login, and that it lets this node in");
        }
        if let Some(mail) = &config.mail {
            let probed = timeout(PATIENCE, mail.probe()).await.unwrap_or_else(|_| Err("no answer".into()));
            self.judge("mail", probed.map(|()| "its server answers"), "see [mail] in compeer.toml");
        }
    }

    /// A peer may let this node in, and still not take what it sends.
    fn of_feeds(&mut self, node: &Node) -> Result<()> {
        for name in node.config().peers.keys() {
            if let Some(feed) = node.outfeeds.status(name)?
                && let Some(error) = feed.tallies.error
            {
                let waiting = counted(feed.backlog, "article");
                let detail =
                    format!("{name} has {waiting} waiting, since {error}: mend that, and it goes on by itself");
                self.add("feeds", Level::Warning, detail);
            }
            let refused = node.outfeeds.refused_posts(name)?;
            for RefusedPost { id, poster, reason, time } in refused.iter().rev().take(MAX_REFUSALS_SHOWN) {
                let detail = format!(
                    "{name} refused {id} by {poster} at {time} ({reason}): post it anew, or offer it again with \
                     `compeer retransfer {name} --since {}`",
                    time.day()
                );
                self.add("posts", Level::Warning, detail);
            }
            if refused.len() > MAX_REFUSALS_SHOWN {
                self.add("posts", Level::Warning, format_args!("{name} refused earlier posts too: see the log"));
            }
        }
        Ok(())
    }

    fn of_subscriptions(&mut self, node: &Node) -> Result<()> {
        for server in node.config().subscriptions.keys() {
            if let Some(trouble) = crate::service::subscriptions::last_trouble(node, server)? {
                let detail = format!("the last pull from {server} {trouble}: mend that, and it goes on by itself");
                self.add("pulls", Level::Warning, detail);
            }
        }
        Ok(())
    }

    fn of_tasks(&mut self, node: &Node) {
        for TaskFailure { task, count, last, cause } in node.site.tasks().failures() {
            let times = counted(count, "time");
            let detail = format!(
                "{task} has failed {times}, last at {last} ({cause}): report this fault in Compeer. A restart clears this line"
            );
            self.add("tasks", Level::Problem, detail);
        }
    }

    async fn of_members(&mut self, node: &Node) -> Result<()> {
        let members = node.federation.members().len();
        if members == 0 || node.store().is_read_only() {
            self.add("peers", Level::Ok, "it is in no federation");
            return Ok(());
        }
        let mesh = node.mesh().await?;
        match mesh.tell_all().await? {
            0 => self.add(
                "peers",
                Level::Problem,
                "no member answers: see that UDP can leave this machine, and `compeer member list`",
            ),
            reached => self.add(
                "peers",
                Level::Ok,
                format_args!("{reached} of {} can be reached", counted(members as u64, "member")),
            ),
        }
        let is_public = |socket: SocketAddr| match socket.ip() {
            std::net::IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_private() && !ip.is_link_local(),
            std::net::IpAddr::V6(ip) => !ip.is_loopback() && !ip.is_unique_local() && !ip.is_unicast_link_local(),
        };
        match mesh.addresses().into_iter().find(|address| is_public(address.socket)) {
            Some(address) => self.add("reachability", Level::Ok, format_args!("members are told to call {address}")),
            None => self.add(
                "reachability",
                Level::Warning,
                "it has no public address and no relay, so it can only call others. That will do if another member \
                 can be called. Or else serve with --mesh 0.0.0.0:4119, and behind a router forward that port and set \
                 public_addresses",
            ),
        }
        Ok(())
    }
}
