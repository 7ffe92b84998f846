//! `compeer scope`: prints what the node fetches from the members.

use anyhow::Result;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::scope::ChangeScope,
};

pub(crate) async fn run(node: &mut Connection, request: ChangeScope, output: Output) -> Result<()> {
    let scope = node.call(request).await?;
    let besides = if scope.pledged { ", besides its share" } else { "" };
    let mut text = format!("This node wants {}{besides}.", scope.wants);
    if scope.wants != scope.asked && !scope.asked.is_nothing() {
        text += &format!(" You asked for {}; its invitation sets the rest.", scope.asked);
    }
    if !scope.members {
        text += " That holds for members, of which it has none. A guest chooses with the flags of `compeer join`.";
    } else if scope.widened && scope.serving {
        text += " It is fetching what it lacks.";
    } else if scope.widened {
        text += " `compeer sync` fetches what it lacks.";
    }
    output.show_as(&scope, text)
}
