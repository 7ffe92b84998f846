//! The settings in `compeer.toml`, their defaults, and the checks on them.

use std::{collections::BTreeMap, fmt::Debug, path::PathBuf};

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use compeer_peering::{
    GateRules, Limits, Network, NntpPeer, Policy, RetentionRule, Scrub, Settings, curation,
    mail::MailSettings,
    mesh::{MemberRules, MeshRules, ReadThroughRules},
    nntp::{PullOptions, ServerAddress},
    subscriber::Subscriber,
};
use compeer_protocol::{
    Edition, GroupName, PathName, Wildmat,
    article::Charsets,
    mesh::{Identity, MAX_ARTICLE_BYTES, NodeId},
};
use compeer_store::BucketSettings;
use serde::Deserialize;

use super::{control::Control, files::parse_toml, listen::Listeners};

const VERSION: u32 = 1;
pub(crate) const MAX_CONNECTIONS_PER_SERVER: u8 = 16;
const MAX_SUBSCRIBERS: usize = 256;
/// The most open files that are kept back from clients, for the archive and for outgoing connections.
const MAX_RESERVED_FILES: usize = 2048;
pub(super) const TEMPLATE: &str = include_str!("template.toml");

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    version: Option<u32>,
    name: Option<PathName>,
    pub(crate) listen: Listeners,
    pub(crate) mesh: MeshRules,
    pub(crate) members: BTreeMap<NodeId, MemberRules>,
    pub(crate) readers: Readers,
    pub(crate) read_through: ReadThroughRules,
    pub(crate) web: Web,
    pub(crate) limits: Limits,
    pub(crate) tls: Tls,
    policy: Policy,
    pub(crate) charsets: Charsets,
    pub(crate) curation: curation::Policy,
    gate: GateRules,
    pub(crate) scrub: Scrub,
    pub(crate) retention: Vec<RetentionRule>,
    pub(crate) bucket: Option<BucketSettings>,
    pub(crate) peers: BTreeMap<PathName, NntpPeer>,
    pub(crate) subscriptions: BTreeMap<ServerAddress, PullOptions>,
    pub(crate) subscribers: BTreeMap<PathName, Subscriber>,
    pub(crate) mail: Option<MailSettings>,
    pub(crate) control: Control,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tls {
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Web {
    pub(crate) public: bool,
    pub(crate) hosts: Vec<PathName>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Readers {
    pub(crate) edition: Edition,
    pub(crate) from: Vec<Network>,
    pub(crate) motd: String,
    pub(crate) subscriptions: Vec<GroupName>,
    /// The groups that the node fetches when an account follows them.
    pub(crate) fetch_followed: Option<Wildmat>,
}

impl Default for Readers {
    fn default() -> Self {
        let loopback = ["127.0.0.0/8", "::1"].iter().flat_map(|text| text.parse()).collect();
        Self {
            edition: Edition::Pur,
            from: loopback,
            motd: String::new(),
            subscriptions: Vec::new(),
            fetch_followed: None,
        }
    }
}

impl Config {
    pub(super) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        // The version is read alone first, since a newer file may have settings that this program would call mistakes.
        if let Ok(Versioned { version }) = toml::from_str(text) {
            ensure!(version <= VERSION, "it is for a newer version of Compeer: upgrade");
        }
        let config: Self = parse_toml(text)?;
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        let of_peers = self.peers.values().map(|peer| peer.connections);
        let of_subscriptions = self.subscriptions.values().map(|pull| pull.connections);
        for connections in of_peers.chain(of_subscriptions) {
            ensure!(
                (1..=MAX_CONNECTIONS_PER_SERVER).contains(&connections),
                "connections must be from 1 to {MAX_CONNECTIONS_PER_SERVER}"
            );
        }
        self.curation.check().map_err(anyhow::Error::msg)?;
        self.mesh.check().map_err(anyhow::Error::msg)?;
        RetentionRule::check_all(&self.retention).map_err(anyhow::Error::msg)?;
        ensure!(
            !self.read_through.groups.has_poison(),
            "[read_through]: groups cannot have a pattern with @: use ! instead"
        );
        ensure!(
            !self.members.values().any(|rules| rules.groups.has_poison()),
            "a member's groups cannot have a pattern with @: use ! instead"
        );
        check_article_size("max_article", self.limits.max_article)?;
        check_article_size("max_data_article", self.limits.max_data_article)?;
        if let Some(mail) = &self.mail {
            mail.check().map_err(|cause| anyhow!("[mail]: {cause}"))?;
        }
        ensure!(self.subscribers.len() <= MAX_SUBSCRIBERS, "there may be up to {MAX_SUBSCRIBERS} subscribers");
        for (name, subscriber) in &self.subscribers {
            subscriber.check(self.mail.as_ref()).map_err(|cause| anyhow!("subscriber {name}: {cause}"))?;
        }
        Ok(())
    }

    /// Names the settings that differ from `old`, and that a running node cannot change.
    pub(crate) fn needs_restart(&self, old: &Self) -> Vec<String> {
        let mesh_differs = self.mesh.relay != old.mesh.relay || self.mesh.public_addresses != old.mesh.public_addresses;
        let settings = [
            ("[listen]", differ(&self.listen, &old.listen)),
            ("[tls]", differ(&self.tls, &old.tls)),
            ("[bucket]", differ(&self.bucket, &old.bucket)),
            ("[scrub]", differ(&self.scrub, &old.scrub)),
            ("relay or public_addresses", mesh_differs),
        ];
        settings.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name.into()).collect()
    }

    /// Gives the part of the settings that `compeer-peering` works by. It also raises the limit on open files.
    pub(crate) fn settings(&self, identity: &Identity) -> Settings {
        let name = self.name.clone().unwrap_or_else(|| default_name(identity));
        let max_files = rlimit::increase_nofile_limit(u64::MAX).map_or(usize::MAX, |files| files as usize);
        let reserved_files = (max_files / 2).min(MAX_RESERVED_FILES);
        let max_connections = self.gate.max_connections.min(max_files - reserved_files);
        let gate = GateRules { max_connections, ..self.gate.clone() };
        Settings {
            name,
            gate,
            policy: self.policy.clone(),
            curation: self.curation.clone(),
            limits: self.limits.clone(),
            peers: self.peers.clone(),
            mesh: self.mesh.clone(),
            members: self.members.clone(),
        }
    }
}

fn check_article_size(name: &str, size: ByteSize) -> Result<()> {
    let allowed = ByteSize::kib(1)..=ByteSize(MAX_ARTICLE_BYTES as u64);
    ensure!(allowed.contains(&size), "{name} must be from \"1 KiB\" to \"64 MiB\"");
    Ok(())
}

/// Compares two sections by their debug text, since not all of them implement `PartialEq`.
fn differ<T: Debug>(new: &T, old: &T) -> bool {
    format!("{new:?}") != format!("{old:?}")
}

/// Makes a name from the node's key, which is unique and does not tell the world the machine's name.
pub(super) fn default_name(identity: &Identity) -> PathName {
    format!("n{}.compeer.invalid", identity.id().brief()).parse().expect("hexadecimal digits are fit for a name")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_template_shows_the_real_defaults() {
        let is_setting = |line: &&str| line.split_once(" = ").is_some_and(|(name, _)| !name.contains(' '));
        let template = TEMPLATE.replace("{name}", "x");
        let lines: Vec<_> =
            template.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
        assert_ne!(lines.join("\n"), template.trim_end());
        let [shown, real] = [lines.join("\n"), template].map(|text| format!("{:?}", Config::parse(&text).unwrap()));
        assert_eq!(shown, real);
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, expected) in [
            ("\n[limits]\nmax_artcle = 1", "line 3: unknown field `max_artcle`: did you mean `max_article`?"),
            ("[listen]\nnntp = \"119\"", "line 2: \"119\" is not IP:PORT"),
            ("[limits]\nmax_article = 4", "from \"1 KiB\""),
            ("[limits]\nmin_free = \"x\"", "expected a size such as"),
            ("version = 2\nnovelty = 1", "newer version"),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
