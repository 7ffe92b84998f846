//! Hands articles to a server, in whichever way it takes them.

use compeer_protocol::MessageId;

use super::backlog::Verdict;
use crate::{
    base::settings::endpoint::Endpoint,
    feeds::client::{
        connection::Client,
        dialer::Dialer,
        error::{Result, broken},
        response::Response,
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Method {
    Stream,
    Ihave,
    Post,
}

/// An article ready to go, and what has become of it.
pub(super) struct Outgoing<'a> {
    pub(super) id: MessageId,
    /// The article as it is sent: dot-stuffed, and with the line that ends it.
    pub(super) wire: Vec<u8>,
    /// The account that posted the article, if it was posted on this node.
    pub(super) poster: Option<String>,
    pub(super) verdict: &'a mut Option<Verdict>,
}

/// A connection to a peer, with the way in which that peer takes articles.
pub(super) struct Channel {
    pub(super) client: Client,
    method: Method,
}

impl Channel {
    pub(super) async fn open(dialer: &dyn Dialer, endpoint: &Endpoint, posts: bool) -> Result<Self> {
        let mut client = Client::connect(dialer, endpoint, posts).await?;
        if posts {
            return Ok(Self { client, method: Method::Post });
        }
        let streams = client.ask("MODE STREAM").await?.code == 203;
        let method = if streams { Method::Stream } else { Method::Ihave };
        Ok(Self { client, method })
    }

    /// Offers the articles, and sets each one's verdict. If the connection fails, the rest are left without one.
    pub(super) async fn offer(&mut self, articles: &mut [Outgoing<'_>], is_checked: bool) -> Result<()> {
        if self.method == Method::Stream {
            if is_checked {
                self.stream(articles, "CHECK").await?;
            }
            return self.stream(articles, "TAKETHIS").await;
        }
        for article in articles {
            let (name, command) = if self.method == Method::Post {
                ("POST", "POST".into())
            } else {
                ("IHAVE", format!("IHAVE {}", article.id))
            };
            let mut response = self.client.ask(&command).await?;
            if response.code / 100 == 3 {
                self.client.send(&article.wire).await?;
                response = self.client.response().await?;
            }
            *article.verdict = verdict(response, name, &article.id)?;
            // `POST` has no code for a duplicate, and the post may have got there on a connection that then broke.
            if self.method == Method::Post
                && matches!(article.verdict, Some(Verdict::Rejected(_)))
                && self.client.ask(&format!("STAT {}", article.id)).await?.code == 223
            {
                *article.verdict = Some(Verdict::AlreadyHeld);
            }
        }
        Ok(())
    }

    /// Sends one command for each article without a verdict, and then reads the responses.
    /// They are matched by their order, since a response that refuses an id's syntax does not repeat the id.
    async fn stream(&mut self, articles: &mut [Outgoing<'_>], command: &'static str) -> Result<()> {
        let mut open: Vec<_> = articles.iter_mut().filter(|article| article.verdict.is_none()).collect();
        let mut bytes = Vec::new();
        for article in &open {
            bytes.extend_from_slice(format!("{command} {}\r\n", article.id).as_bytes());
            bytes.extend_from_slice(if command == "TAKETHIS" { &article.wire } else { b"" });
        }
        self.client.send(&bytes).await?;
        for article in &mut open {
            let response = self.client.response().await?;
            // Codes whose middle digit is 3 are about distribution, and start with the article's id.
            let names_an_article = response.code % 100 / 10 == 3 && response.word(0).starts_with('<');
            if names_an_article && response.word(0) != article.id.as_str() {
                return Err(broken("the server answered out of order"));
            }
            *article.verdict = verdict(response, command, &article.id)?;
        }
        Ok(())
    }
}

/// What a response says of an article. `None` means that the server wants it, and it is still to be sent.
fn verdict(response: Response, command: &'static str, id: &MessageId) -> Result<Option<Verdict>> {
    let reason =
        || format!("{} {}", response.code, response.text.replace(id.as_str(), "").trim()).trim_end().to_owned();
    Ok(Some(match (command, response.code) {
        ("CHECK", 238) => return Ok(None),
        ("TAKETHIS", 239) | ("IHAVE", 235) | ("POST", 240) => Verdict::Accepted,
        (_, 435 | 438) => Verdict::AlreadyHeld,
        (_, 403 | 431 | 436) => Verdict::Later,
        (_, 437 | 439 | 441 | 501) | ("CHECK" | "TAKETHIS", 500) => Verdict::Rejected(reason()),
        _ => return Err(response.unexpected(command)),
    }))
}
