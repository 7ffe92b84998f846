//! `compeer serve`: runs one node until a signal stops it, and reloads its settings on SIGHUP.

use std::pin::pin;

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::block_in_place,
};

use super::startup::start;
use crate::{
    cli::{
        commands::{
            policy::warn_of_pending,
            reload,
            serve::{ServeArgs, announce},
        },
        connection::open_for_serving,
        data_directory::remark_on_new_node,
        terminal::Output,
    },
    control::server::Server,
    service::{config::home::Home, node::Node, operations::policy, systemd},
};

pub(crate) async fn run(home: &Home, args: ServeArgs, output: Output) -> Result<()> {
    let is_new = !home.has_node();
    let node = open_for_serving(home).await?;
    if policy::is_pending(&node) {
        warn_of_pending();
    }
    let mut stop = pin!(stop_signal()?);
    let mut hangups = signal(SignalKind::hangup())?;
    let bound = start(&node, &args).await?;
    let control = Server::start(node.clone())?;
    announce(&node, bound, output)?;
    if is_new {
        remark_on_new_node(home);
    }

    systemd::tell(NotifyState::Ready);
    // A thread of its own does not keep the node from stopping.
    let upgraded = node.clone();
    std::thread::spawn(move || policy::report_on_upgrade(&upgraded));
    loop {
        tokio::select! {
            () = &mut stop => break,
            _ = hangups.recv() => reload_settings(&node),
        }
    }
    systemd::tell(NotifyState::Stopping);
    drop(control);
    node.stop().await;
    Ok(())
}

fn reload_settings(node: &Node) {
    match block_in_place(|| node.reload()) {
        Ok(needs_restart) => tracing::info!("{}", reload::describe(&needs_restart)),
        Err(error) => tracing::error!("the old settings stay in force: {error:#}"),
    }
}

/// Gives a future that ends at SIGINT or SIGTERM. It also catches a signal that comes before it is first polled.
pub(super) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
