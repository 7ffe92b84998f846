//! Tests whether a server can be reached with its settings.

use compeer_protocol::Time;

use super::{connection::Client, dialer::Tcp, error::ClientError};
use crate::base::settings::endpoint::Endpoint;

impl Endpoint {
    /// Connects to the server, logs in and disconnects. Returns the time on the server's clock, if the server tells it.
    pub async fn probe(&self) -> Result<Option<Time>, ClientError> {
        let mut client = Client::connect(&Tcp, self, false).await?;
        let response = client.ask("DATE").await?;
        client.quit().await;
        if response.code == 111 { Ok(Time::from_nntp(response.word(0))) } else { Ok(None) }
    }
}
