//! The reply to one HTTP/2 request, as it is handed to h2. No I/O.
//!
//! h2's errors here say only that there was a reset, which [`Outflow::poll_reset`] tells of.

use std::mem;
use std::rc::Rc;
use std::task::{Context, Poll};

use h2::server::SendResponse;
use h2::{Reason, SendStream};
use http::{HeaderMap, Response};

use super::heads;
use super::signals::{Backlog, Chunk};
use crate::http::WRITE_LIMIT;
use crate::http::proto::wire::{Encoder, Flaw, Framing};

enum Stage {
    Owed(SendResponse<Chunk>),
    /// The encoder only holds the body to its length.
    Body(SendStream<Chunk>, Encoder),
    /// h2 has all of it.
    Queued(SendStream<Chunk>),
    Reset,
}

pub(super) struct Outflow {
    stage: Stage,
    backlog: Rc<Backlog>,
}

impl Outflow {
    pub(super) fn new(output: SendResponse<Chunk>, backlog: Rc<Backlog>) -> Self {
        Self { stage: Stage::Owed(output), backlog }
    }

    pub(super) fn is_owed(&self) -> bool {
        matches!(self.stage, Stage::Owed(_))
    }

    /// Whether there is no more to write.
    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Queued(_) | Stage::Reset)
    }

    pub(super) fn is_reset(&self) -> bool {
        matches!(self.stage, Stage::Reset)
    }

    /// Whether the client, or h2 itself, has reset it. If not, its waker is told when that happens.
    pub(super) fn poll_reset(&mut self) -> bool {
        let context = &mut Context::from_waker(&self.backlog.waker);
        let polled = match &mut self.stage {
            Stage::Owed(output) => output.poll_reset(context),
            Stage::Body(output, _) | Stage::Queued(output) => output.poll_reset(context),
            Stage::Reset => Poll::Pending,
        };
        matches!(polled, Poll::Ready(Ok(_)))
    }

    pub(super) fn write_interim(&mut self, head: Response<()>) {
        if let Stage::Owed(output) = &mut self.stage {
            _ = output.send_informational(head);
        }
    }

    /// Without a `framing`, the head is all.
    pub(super) fn write_head(&mut self, head: Response<()>, framing: Option<Framing>) {
        let Stage::Owed(output) = &mut self.stage else { return };
        self.stage = match (output.send_response(head, framing.is_none()), framing) {
            (Ok(output), Some(Framing::Chunked)) => {
                Stage::Body(output, Encoder(Framing::UntilClose))
            }
            (Ok(output), Some(framing)) => Stage::Body(output, Encoder(framing)),
            (Ok(output), None) => Stage::Queued(output),
            (Err(_), _) => Stage::Reset,
        };
    }

    /// Only gathers it, since a frame for each small write would swamp a client.
    pub(super) fn write_data(&mut self, data: &[u8]) -> Result<(), Flaw> {
        let Stage::Body(_, encoder) = &mut self.stage else { return Ok(()) };
        if self.backlog.bytes() > WRITE_LIMIT {
            return Err(Flaw::too_large("more than 64 MiB of it wait for the client"));
        }
        encoder.count(data.len())?;
        self.backlog.gather(data);
        Ok(())
    }

    /// Gives h2 what has been gathered, if it has sent all that came before.
    pub(super) fn pass_on(&mut self) {
        if let Stage::Body(output, _) = &mut self.stage
            && self.backlog.is_all_gathered()
        {
            _ = output.send_data(self.backlog.take_chunk(), false);
        }
    }

    pub(super) fn write_end(&mut self, trailers: Option<&HeaderMap>) -> Result<(), Flaw> {
        let Stage::Body(_, encoder) = self.stage else { return Ok(()) };
        encoder.finish(None, &mut Vec::new())?;
        if let Stage::Body(mut output, _) = mem::replace(&mut self.stage, Stage::Reset) {
            _ = output.send_data(self.backlog.take_chunk(), trailers.is_none());
            trailers.into_iter().for_each(|it| _ = output.send_trailers(heads::trailers(it)));
            self.stage = Stage::Queued(output);
        }
        Ok(())
    }

    pub(super) fn reset(&mut self, reason: Reason) {
        drop(self.backlog.take_chunk());
        match mem::replace(&mut self.stage, Stage::Reset) {
            Stage::Owed(mut output) => output.send_reset(reason),
            Stage::Body(mut output, _) | Stage::Queued(mut output) => output.send_reset(reason),
            Stage::Reset => {}
        }
    }
}
