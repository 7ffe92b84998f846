//! `compeer keep`: prints this node's pledge, and what the node holds under it.

use anyhow::Result;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{keeping, operations::keep::Keep},
};

pub(crate) async fn run(node: &mut Connection, request: Keep, output: Output) -> Result<()> {
    let status = node.call(request).await?;
    let (Some(pledge), Some(usage)) = (&status.keeping.pledge, keeping::pledge(&status.keeping)) else {
        let text = format!(
            "This node has pledged nothing, and wants {}. `compeer keep --space SIZE` has it keep a share, and `compeer scope` changes what it wants.",
            status.wants
        );
        return output.show_as(&status, text);
    };
    let mut lines = vec![format!("Pledge: {usage}.")];
    lines.push(if status.wants.is_nothing() {
"This node holds only its share, and sheds the rest once others have proven their copies. `compeer scope` can add groups.".into()
} else { format!("Besides its share, this node holds {}.", status.wants) });
    if status.keeping.used_bytes > Some(pledge.space) {
        lines.push("It is over its pledge, and takes no new article until others have copied enough.".into());
    }
    if !status.serving {
        lines.push("Run `compeer serve`, for it to fetch its share and shed the rest.".into());
    }
    output.show_as(&status, lines.join("\n"))
}
