//! `compeer group`: shows and changes the list of groups.

use std::{fmt, path::PathBuf};

use anyhow::Result;
use compeer_protocol::{GroupName, Wildmat};
use compeer_store::{Listing, Posting};
use serde_json::json;

use crate::{
    cli::{connection::with_node, inn_files, terminal::Output},
    service::{
        config::home::Home,
        operations::group::{GroupRequest, GroupResponse, GroupUpdate, ListedGroup, Pruned},
        text::counted,
    },
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List a group for newsreaders, or change how it is listed
    Add {
        name: GroupName,
        /// Posts need an Approved header
        #[arg(long)]
        moderated: bool,
        /// It takes no posts from this node's users
        #[arg(long, conflicts_with = "moderated")]
        closed: bool,
        /// Anyone may post, as in a new group
        #[arg(long, conflicts_with_all = ["moderated", "closed"])]
        open: bool,
        /// One line about it
        #[arg(long)]
        description: Option<String>,
    },
    /// Show the groups
    List {
        #[arg(value_name = "W", default_value = "*")]
        groups: Wildmat,
    },
    /// Take a group off the list; its articles stay in the archive
    Remove { name: GroupName },
    /// Show what floods of cross-posts have left: their articles, and the group names that nothing else uses
    Prune {
        /// Take those articles down, and forget those names
        #[arg(long)]
        apply: bool,
    },
    /// List the groups in INN's files, which may end in .gz
    Load {
        active: PathBuf,
        newsgroups: Option<PathBuf>,
        /// Number new articles on from where that server stopped
        #[arg(long)]
        keep_numbers: bool,
    },
}

pub(crate) async fn run(home: &Home, command: Command, output: Output) -> Result<()> {
    match command {
        Command::List { groups } => show(send(home, GroupRequest::List(groups)).await?, output),
        Command::Prune { apply } => show(send(home, GroupRequest::Prune { apply }).await?, output),
        Command::Remove { name } => {
            send(home, GroupRequest::Remove(name)).await?;
            show_count("Removed", 1, output)
        }
        Command::Add { name, moderated, closed, open, description } => {
            let posting = match (moderated, closed, open) {
                (true, _, _) => Some(Posting::Moderated),
                (_, true, _) => Some(Posting::Closed),
                (_, _, true) => Some(Posting::Open),
                _ => None,
            };
            let description = description.map(|text| Listing::clean_description(&text));
            send(home, GroupRequest::Set(vec![(name, GroupUpdate { posting, description, reserved: None })])).await?;
            show_count("Listed", 1, output)
        }
        Command::Load { active, newsgroups, keep_numbers } => {
            let mut groups = inn_files::read_active(&active, keep_numbers)?;
            if let Some(newsgroups) = newsgroups {
                inn_files::add_descriptions(&newsgroups, &mut groups)?;
            }
            let count = groups.len() as u64;
            send(home, GroupRequest::Set(groups.into_iter().collect())).await?;
            show_count("Listed", count, output)
        }
    }
}

async fn send(home: &Home, request: GroupRequest) -> Result<GroupResponse> {
    with_node(home, async |node| node.call(request).await).await
}

fn show(response: GroupResponse, output: Output) -> Result<()> {
    match response {
        GroupResponse::Groups(groups) => output.show_list(&groups, line, "There are no such groups."),
        GroupResponse::Pruned(pruned) => output.show(&pruned),
    }
}

fn show_count(verb: &str, count: u64, output: Output) -> Result<()> {
    output.show_as(&json!({ "groups": count }), format!("{verb} {}.", counted(count, "group")))
}

fn line(ListedGroup { name, articles, listing }: &ListedGroup) -> String {
    let line = format!("{:40} {articles:9} {} {}", name.as_str(), listing.posting.flag(), listing.description);
    line.trim_end().into()
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let articles = counted(self.articles, "cross-posted article");
        let groups = counted(self.groups, "group name");
        if self.articles == 0 && self.groups == 0 {
            writeln!(f, "There is nothing to prune.")?;
        } else if self.applied {
            writeln!(f, "Took down {articles}, and forgot {groups}.")?;
        } else {
            writeln!(f, "`compeer group prune --apply` would take down {articles}, and forget {groups}.")?;
        }
        for name in &self.examples {
            writeln!(f, "    {name}")?;
        }
        Ok(())
    }
}
