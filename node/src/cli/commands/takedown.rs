//! `compeer takedown`: says what has become of the article, and where its text may remain.

use anyhow::Result;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{
        operations::takedown::{Takedown, TakenDown},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: Takedown, output: Output) -> Result<()> {
    let done = node.call(request).await?;
    let fate = match done {
        TakenDown { known: false, .. } => "is not held here, and will be refused if it comes",
        TakenDown { purged: false, .. } => "is no longer served, and will not be taken again",
        TakenDown { bucket_keeps_versions: false, .. } => "is erased, and will not be taken again",
        TakenDown { bucket_keeps_versions: true, .. } => "is gone from this disk, and will not be taken again",
    };
    let mut lines = vec![format!("{} {fate}.", done.message_id)];
    if done.files_deleted > 0 {
        let files = counted(done.files_deleted, "file");
        lines.push(format!(
            "Deleted {files} that had its text, or may have had it, from quarantine/ and archive/damaged/."
        ));
    }
    if done.bucket_keeps_versions {
        lines.push(
            "The bucket keeps old versions of objects, so its text may still be there: \
             delete the noncurrent versions under packs/."
                .into(),
        );
    }
    output.show_as(&done, lines.join("\n"))
}
