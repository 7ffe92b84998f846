//! Takes one message of questions to the other node, and its answers back.

use compeer_protocol::{
    mesh::{Request, Response, encode},
    reconcile::{Answer, Ask},
};

use crate::mesh::{
    error::{OUT_OF_TURN, Result},
    transport::wire::Wire,
};

/// Questions that may be sent, and even answered, before the caller needs the answers.
pub(super) enum Questions {
    Unsent(Request),
    Sent,
    Answered(Vec<Answer>),
}

impl Questions {
    pub(super) fn new(asks: Vec<Ask>) -> Self {
        Self::Unsent(Request::Ask(asks))
    }

    /// Whether the questions have still to be sent, and take no more than this many bytes.
    pub(super) fn are_unsent_and_fit(&self, room: usize) -> bool {
        matches!(self, Self::Unsent(request) if encode(request).len() <= room)
    }

    /// Whether the questions have been sent, and their answers have not been read yet.
    pub(super) fn are_unanswered(&self) -> bool {
        matches!(self, Self::Sent)
    }

    pub(super) async fn send_if_unsent(&mut self, wire: &mut Wire) -> Result<()> {
        if let Self::Unsent(request) = self {
            wire.send(request).await?;
            *self = Self::Sent;
        }
        Ok(())
    }

    /// Reads the answers and keeps them. The questions must have been sent, and all earlier requests answered.
    pub(super) async fn receive(&mut self, wire: &mut Wire) -> Result<()> {
        *self = Self::Answered(receive_answers(wire).await?);
        Ok(())
    }

    /// Gives the answers. It first sends the questions and reads the answers, if that has not been done yet.
    pub(super) async fn answers(mut self, wire: &mut Wire) -> Result<Vec<Answer>> {
        self.send_if_unsent(wire).await?;
        match self {
            Self::Answered(answers) => Ok(answers),
            Self::Unsent(_) | Self::Sent => receive_answers(wire).await,
        }
    }
}

async fn receive_answers(wire: &mut Wire) -> Result<Vec<Answer>> {
    match wire.receive().await? {
        Response::Answers(answers) => Ok(answers),
        _ => Err(OUT_OF_TURN),
    }
}
