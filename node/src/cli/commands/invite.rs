//! `compeer invite`: prints a ticket to standard output, and its terms to standard error.

use anyhow::Result;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{operations::invite::Invite, text::counted},
};

pub(crate) async fn run(node: &mut Connection, request: Invite, output: Output) -> Result<()> {
    let Invite { uses, edition, .. } = request;
    let invitation = node.call(request).await?;
    let articles = counted(invitation.articles, "article");
    let terms = match invitation.expires {
        Some(expires) => format!("admits {} to about {articles}, until {expires}", counted(uses.into(), "node")),
        None => format!("lets anyone fetch about {articles} from this node, without becoming a member"),
    };
    remark(format_args!("This ticket {terms}. Use it with `compeer join TICKET`."));
    if invitation.withheld > 0 {
        remark(format_args!("Edition {edition} withholds about {}.", counted(invitation.withheld, "article")));
    }
    if invitation.changes_guests_terms {
        remark("Warning: all guests have the same terms, so these now hold for earlier tickets too.");
    }
    if invitation.loopback {
        remark(
            "Warning: it has only loopback addresses, so it works on this machine alone. For others, run \
             `compeer serve --mesh 0.0.0.0:4119` and invite again, adding --address IP:PORT if you are behind a router.",
        );
    }
    if !invitation.serving {
        remark("It can be used only while `compeer serve` runs here.");
    }
    output.show_as(&invitation, &invitation.ticket)
}
