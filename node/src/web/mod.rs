//! The web reader and its JSON API. Pages are made on the server, and need no script.
//!
//! A new page goes into [`pages`], into [`personal`] if it is an account's own, or into [`operator`] if it is for
//! operators. It gets its address in [`routes`].

pub(crate) mod atom;
pub(crate) mod components;
pub(crate) mod compose;
pub(crate) mod downloads;
pub(crate) mod edition_switch;
pub(crate) mod failure;
pub(crate) mod headers;
pub(crate) mod links;
pub(crate) mod login;
pub(crate) mod mask;
pub(crate) mod monitoring;
pub(crate) mod operator;
pub(crate) mod pages;
pub(crate) mod personal;
pub(crate) mod request;
pub(crate) mod respond;
pub(crate) mod routes;
pub(crate) mod streaming;

use std::{io, pin::pin, sync::Arc, time::Duration};

use crate::service::listener::{Caller, Protocol, link::Link};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use request::connection::{Connection, Shared};
use tokio::time::timeout;

const MAX_HEAD_BYTES: usize = 32 << 10;
/// A connection is closed if the header of its next request does not arrive in this time.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection that is this old takes no more requests.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(300);
/// A connection that takes no more requests has this long to finish its last response.
const TIME_TO_FINISH: Duration = Duration::from_secs(300);

/// The HTTP server, as a listener sees it.
pub(crate) struct Web {
    router: Router,
    shared: Arc<Shared>,
}

impl Web {
    pub(crate) fn new() -> Self {
        Self { router: routes::router(), shared: Arc::new(Shared::new()) }
    }
}

impl Protocol for Web {
    const NAME: &str = "HTTP";
    const BUSY: &str =
        "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

    async fn converse(self: Arc<Self>, caller: Caller, link: Link) -> io::Result<()> {
        let connection = Arc::new(Connection { shared: self.shared.clone(), caller });
        let service = self.router.clone().layer(Extension(connection));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
        let mut serving =
            pin!(http.serve_connection(TokioIo::new(link.into_stream()), TowerToHyperService::new(service)));
        if let Ok(ended) = timeout(MAX_CONNECTION_AGE, &mut serving).await {
            return ended.map_err(io::Error::other);
        }
        serving.as_mut().graceful_shutdown();
        timeout(TIME_TO_FINISH, serving).await?.map_err(io::Error::other)
    }
}
