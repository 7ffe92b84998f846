//! The flags of `compeer serve` and `compeer demo`, and what a node prints once it serves. The `serve` folder runs them.

use std::fmt;

use anyhow::Result;
use compeer_protocol::Edition;
use serde_json::json;

use crate::{
    cli::terminal::Output,
    service::{
        config::listen::Listen,
        node::{Bound, Node},
        text::counted,
    },
};

#[derive(Default, clap::Args)]
pub(crate) struct ServeArgs {
    /// For newsreaders and news servers: IP:PORT or off [default: 127.0.0.1:1119]
    #[arg(long, value_name = "ADDR")]
    pub(crate) nntp: Option<Listen>,
    /// The same, with TLS from the start: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    pub(crate) nntps: Option<Listen>,
    /// For other nodes, over UDP: IP:PORT or off [default: 127.0.0.1:4119]
    #[arg(long, value_name = "ADDR")]
    pub(crate) mesh: Option<Listen>,
    /// For the web reader: IP:PORT or off [default: 127.0.0.1:8119]
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<Listen>,
    /// The same, with TLS: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    pub(crate) https: Option<Listen>,
    /// For mail programs: IP:PORT or off [default: 127.0.0.1:1143]
    #[arg(long, value_name = "ADDR")]
    pub(crate) imap: Option<Listen>,
    /// The same, with TLS from the start: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    pub(crate) imaps: Option<Listen>,
    /// For mail programs that download the followed groups: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    pub(crate) pop3: Option<Listen>,
    /// The same, with TLS from the start: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    pub(crate) pop3s: Option<Listen>,
    /// What readers without a login see: cur, pur or raw [default: pur]
    #[arg(long, value_name = "E")]
    pub(crate) reader_edition: Option<Edition>,
}

#[derive(clap::Args)]
pub(crate) struct DemoArgs {
    /// Keep the nodes running until interrupted, as is the default on a terminal
    #[arg(long)]
    pub(crate) stay: bool,
}

/// Prints that the node is serving, and where it listens.
pub(crate) fn announce(node: &Node, bound: Bound, output: Output) -> Result<()> {
    let name = node.site.settings().name.clone();
    let articles = counted(node.store().totals().articles(Edition::Raw), "article");
    let text = format!("{name} is serving {articles} from {:?}\nListening: {bound}", node.home.path());
    output.show_as(&json!({ "node": node.federation.identity().id(), "listen": bound }), text)
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let services = [
            ("NNTP ", self.nntp, ""),
            ("NNTP over TLS ", self.nntps, ""),
            ("mesh ", self.mesh, "/udp"),
            ("IMAP ", self.imap, ""),
            ("IMAP over TLS ", self.imaps, ""),
            ("POP3 ", self.pop3, ""),
            ("POP3 over TLS ", self.pop3s, ""),
            ("http://", self.http, "/"),
            ("https://", self.https, "/"),
        ];
        let mut open = Vec::new();
        for (prefix, address, suffix) in services {
            if let Some(address) = address {
                open.push(format!("{prefix}{address}{suffix}"));
            }
        }
        if open.is_empty() { f.write_str("on no port") } else { f.write_str(&open.join(", ")) }
    }
}
