//! `compeer pull`: prints what a pull has fetched, and what it had to leave.

use std::fmt;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use compeer_peering::nntp::{PullReport, Shortfall, Shortfalls};
use serde_json::json;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, progress_bar, remark},
    },
    service::{
        operations::{
            join::Estimate,
            pull::{PullRequest, Pulled},
        },
        text::{counted, failed_groups},
    },
};

pub(crate) async fn run(node: &mut Connection, request: PullRequest, output: Output) -> Result<()> {
    let PullRequest { dry_run, unsubscribe, .. } = request;
    let pulled = node.call_with_bar(request, progress_bar("Pulling", "{pos}/{len} groups, {prefix}")).await?;
    if unsubscribe {
        return output.show_as(&json!({ "fetched": 0 }), "The subscription has ended.");
    }
    make_remarks(&pulled);
    if dry_run {
        let PullReport { lacking, lacking_bytes, .. } = pulled.report;
        output.show_as(&pulled, Estimate { articles: lacking, bytes: lacking_bytes, free_bytes: pulled.free_bytes })?;
    } else {
        output.show(&pulled)?;
    }
    ensure!(
        pulled.shortfalls.groups_failed == 0,
        "{}: run this again later, or leave a group out with --groups '...,!NAME'",
        failed_groups(&pulled.shortfalls)
    );
    Ok(())
}

fn make_remarks(pulled: &Pulled) {
    if pulled.report.groups == 0 {
        remark("Warning: the server has no articles in any group that --groups names.");
    }
    if pulled.shortfalls.too_many_groups {
        remark("Warning: the server lists more groups than one pull takes: pull the rest with a narrower --groups.");
    }
    if let Some(groups) = &pulled.subscribed {
        remark(format_args!("Subscribed: `compeer serve` will pull {groups} again and again."));
    }
    if let Some(groups) = &pulled.replaced {
        remark(format_args!(
            "Warning: this replaces the subscription to {groups}. To follow those too, pull again with \
             --subscribe --add --groups '{groups}'."
        ));
    }
    if pulled.report.binary_groups > 0 {
        let groups = counted(pulled.report.binary_groups, "binary group");
        remark(format_args!("Left out {groups}: name them in --groups to get them."));
    }
}

impl fmt::Display for Pulled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PullReport { fetched, bytes, refused, missing, groups, .. } = self.report;
        let Shortfalls { put_off, groups_failed, .. } = self.shortfalls;
        let groups = counted(groups - groups_failed, "group");
        writeln!(f, "Fetched {} ({}) from {groups}.", counted(fetched, "article"), ByteSize(bytes))?;
        if refused > put_off {
            writeln!(f, "Refused {} for size, form or policy.", counted(refused - put_off, "article"))?;
        }
        if put_off > 0 {
            let articles = counted(put_off, "article");
            writeln!(f, "Put off {articles}, for lack of room for new groups or numbers. A later pull asks again.")?;
        }
        if missing > 0 {
            let articles = counted(missing, "article");
            writeln!(f, "The server listed {articles} that it would not give. A later pull asks again.")?;
            for Shortfall { name, cause } in &self.shortfalls.first_missing {
                writeln!(f, "    {name}: {cause}")?;
            }
        }
        if self.report.quota_reached {
            writeln!(f, "The quota is used up: run this again for more.")?;
        }
        Ok(())
    }
}
