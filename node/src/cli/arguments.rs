//! The list of commands, and the flags that all of them take. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::commands::{
    backup, export, fetch, group, import, init, library, manifest,
    serve::{DemoArgs, ServeArgs},
    sim, source, variant, verify,
};
use crate::service::operations::{
    audit::AuditMembers, author::AuthorRequest, backup::Restore, coverage::GetCoverage, federation::FederationRequest,
    invite::Invite, join::Join, keep::Keep, key::KeyRequest, leave::Leave, mail::PostMail, member::MemberRequest,
    missing::ListMissing, named_article::NamedArticle, peer::PeerRequest, policy::PolicyRequest, post::Post,
    pull::PullRequest, retention::RetentionRequest, retransfer::Retransfer, scope::ChangeScope, search::Search,
    steward::StewardRequest, subscriber::SubscriberRequest, takedown::Takedown, ticket::TicketRequest,
    user::UserRequest,
};

/// A peer-to-peer archive node for text Usenet.
#[derive(Parser)]
#[command(name = "compeer", version)]
pub(crate) struct Cli {
    /// The node's directory, created on first use [default: the platform's data directory]
    #[arg(long, global = true, env = "COMPEER_DATA", value_name = "DIR")]
    pub(crate) data: Option<PathBuf>,
    /// Print the result as one JSON value
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the node
    Serve(ServeArgs),
    /// Show the node at a glance
    Status,
    /// Watch traffic, backlogs and latency
    Top,
    /// Check ports, certificates, disk, clock and peers, and say what to do
    Doctor,
    /// Put changed settings into force, without dropping clients
    Reload,
    /// Find articles by their words, author, subject, group or date
    Search(Search),
    /// Read articles or list mail from mailboxes, rnews batches and folders, however they are packed
    Import(import::Args),
    /// See where the articles came from, or take back what one source gave
    #[command(subcommand)]
    Source(source::Command),
    /// List the Message-IDs that held articles refer to and this node lacks, the most cited first
    Missing(ListMissing),
    /// Write articles as mbox, rnews, maildir, BFF, LFF, JSON Lines or Parquet, with a signed manifest
    Export(export::Args),
    /// Write only the manifest: a signed list of what this node holds
    Attest(export::AttestArgs),
    /// Check a manifest, without a node
    #[command(subcommand)]
    Manifest(manifest::Command),
    /// Use an LFF export, without a node
    #[command(subcommand)]
    Library(library::Command),
    /// Print a ticket with which another node can join this one's federation
    Invite(Invite),
    /// List the tickets that this node has issued, and withdraw one
    #[command(subcommand)]
    Ticket(TicketRequest),
    /// Join a federation, and fetch what it has
    Join(Join),
    /// Pull from every member in reach until level
    Sync,
    /// Show or change what this node fetches from the members; what it holds stays
    Scope(ChangeScope),
    /// Show by group and year what this node and the members hold, and what has only one copy
    Coverage(GetCoverage),
    /// Pledge disk space, in which this node keeps a share of the federation's archive
    Keep(Keep),
    /// Show or set how many copies the federation keeps
    #[command(subcommand)]
    Federation(FederationRequest),
    /// Have members show that they hold what they claim
    Audit(AuditMembers),
    /// See the members, and trust, limit, block or revoke one
    #[command(subcommand)]
    Member(MemberRequest),
    /// See the stewards, who decide for the federation by majority, and appoint or dismiss one
    #[command(subcommand)]
    Steward(StewardRequest),
    /// Replace this node's key, as when somebody else may have it
    #[command(subcommand)]
    Key(KeyRequest),
    /// Leave the federation, keeping the articles
    Leave(Leave),
    /// Set up news servers to exchange articles with
    #[command(subcommand)]
    Peer(PeerRequest),
    /// Fetch what this node lacks from a news server, as a newsreader would
    Pull(Box<PullRequest>),
    /// Offer a part of the archive to a peer or member, or ask the members for one
    Retransfer(Retransfer),
    /// Post standard input, which is a whole article or only a body; or a file
    Post(Post),
    /// Write the files that articles carry
    Fetch(fetch::Args),
    /// Have new articles written to a folder, given to a program, or mailed
    #[command(subcommand, alias = "subscribe")]
    Subscriber(SubscriberRequest),
    /// Post the mail on standard input, as a mail server's pipe
    Mail(PostMail),
    /// Explain which edition an article is in
    Why(NamedArticle),
    /// See how authors stand, and rule on them
    #[command(subcommand)]
    Author(AuthorRequest),
    /// Preview or apply a change to the [curation] settings
    #[command(subcommand)]
    Policy(PolicyRequest),
    /// Stop serving an article, and never take it again
    Takedown(Takedown),
    /// See copies of an article that differ, and choose which is served
    #[command(subcommand)]
    Variant(variant::Command),
    /// Preview or apply the [[retention]] rules, by which articles expire
    #[command(subcommand)]
    Retention(RetentionRequest),
    /// Check every byte of the archive, and withhold what is damaged
    Verify,
    /// Fetch damaged articles again, from the members or a backup
    Repair(verify::RepairArgs),
    /// Bring a backup in a folder up to date, also while the node runs
    Backup(backup::Args),
    /// Make a new data directory from a backup
    Restore(Restore),
    /// Rebuild the index from the archive, with the same numbers
    Reindex,
    /// Manage the list of groups
    #[command(subcommand)]
    Group(group::Command),
    /// Manage accounts for NNTP, IMAP and the web reader
    #[command(subcommand)]
    User(UserRequest),
    /// Make the node's key and a commented compeer.toml (other commands do this when needed)
    Init(init::Args),
    /// Run a small federation on loopback, with made-up articles
    Demo(DemoArgs),
    /// Simulate a network of real nodes, under virtual time
    #[command(subcommand)]
    Sim(sim::command::Command),
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
}
