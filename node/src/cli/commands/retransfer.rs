//! `compeer retransfer`: prints one job or all of them, or with `--here` what the members have sent.

use std::fmt;

use anyhow::Result;

use super::{peer::describe_delivery, sync};
use crate::{
    cli::{
        connection::Connection,
        terminal::{ARTICLE_FIGURES, Output, progress_bar},
    },
    service::operations::retransfer::{JobStatus, Retransfer, RetransferHere},
};

pub(crate) async fn run(node: &mut Connection, request: Retransfer, output: Output) -> Result<()> {
    if request.here {
        return sync::perform_and_show(node, RetransferHere(request.part), output).await;
    }
    let is_list = request.list;
    let jobs = node.call_with_bar(request, progress_bar("Offering", ARTICLE_FIGURES)).await?;
    match &jobs[..] {
        [job] if !is_list => output.show(job),
        _ => output.show_list(&jobs, JobStatus::to_string, "There are no jobs."),
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, peer, scope, done, status, .. } = self;
        let state = match (done, &status.tallies.error) {
            (false, _) => "unfinished",
            (true, Some(_)) => "ended early",
            (true, None) => "done",
        };
        write!(f, "Job {id} to {peer} ({scope}): {state}\n{}", describe_delivery(status))
    }
}
