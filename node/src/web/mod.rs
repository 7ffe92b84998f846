//! The web reader and its JSON API. Pages are made here and need no script.

pub(crate) mod atom;
pub(crate) mod entry;
pub(crate) mod files;
pub(crate) mod layout;
pub(crate) mod links;
pub(crate) mod login;
pub(crate) mod mask;
pub(crate) mod monitoring;
pub(crate) mod operator;
pub(crate) mod pages;
pub(crate) mod plot;
pub(crate) mod prose;
pub(crate) mod routes;
pub(crate) mod sessions;
pub(crate) mod streaming;
pub(crate) mod visit;
pub(crate) mod visitor;

use std::{io, pin::pin, sync::Arc, time::Duration};

use crate::service::listener::{Caller, Protocol, link::Link};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use sessions::Sessions;
use tokio::{sync::Semaphore, time::timeout};

const PAGES_AT_ONCE: usize = 8;
const MAX_HEAD_BYTES: usize = 32 << 10;
const IDLE: Duration = Duration::from_secs(30);
/// A connection takes no more requests after the first of these, and is dropped after the second.
const LIFETIME: [Duration; 2] = [Duration::from_secs(300), Duration::from_secs(600)];

pub(crate) struct Web {
    router: Router,
    sessions: Sessions,
    making: Semaphore,
}

/// What a request is told of its connection.
struct Connection {
    web: Arc<Web>,
    caller: Caller,
}

impl Web {
    pub(crate) fn new() -> Self {
        Self { router: routes::router(), sessions: Sessions::new(), making: Semaphore::new(PAGES_AT_ONCE) }
    }
}

impl Protocol for Web {
    const NAME: &str = "HTTP";
    const BUSY: &str =
        "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

    async fn converse(self: Arc<Self>, caller: Caller, link: Link) -> io::Result<()> {
        let service = self.router.clone().layer(Extension(Arc::new(Connection { web: self, caller })));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD_BYTES);
        let mut serving =
            pin!(http.serve_connection(TokioIo::new(link.into_stream()), TowerToHyperService::new(service)));
        if let Ok(ended) = timeout(LIFETIME[0], &mut serving).await {
            return ended.map_err(io::Error::other);
        }
        serving.as_mut().graceful_shutdown();
        timeout(LIFETIME[1] - LIFETIME[0], serving).await?.map_err(io::Error::other)
    }
}
