//! The first stage: whether the delivery is due, and whether its endpoint takes requests. It makes no call.

use std::time::Duration;

use hookspan_model::delivery::{Change, Mode, State};
use hookspan_model::endpoint::Endpoint;
use hookspan_model::limits::MAX_DELAY;
use hookspan_model::project::Snapshot;
use hookspan_model::words::{DeadReason, EndpointState};

use super::{Detour, Dispatch};
use crate::ports::{Verdict, WorkQueue};

impl Dispatch<'_> {
    pub(super) fn gate<'p>(&self, project: &'p Snapshot) -> Result<&'p Endpoint, Detour> {
        self.check_due()?;
        let endpoint = self.open_endpoint(project)?;
        if self.queue == WorkQueue::Deliveries && endpoint.condition.is_slow() && !self.has_claim {
            return Err(Detour::MoveToRetries);
        }
        Ok(endpoint)
    }

    fn check_due(&self) -> Result<(), Detour> {
        let Some(row) = &self.row else { return Ok(()) };
        let moment = self.worker.deliveries.moment();
        let (now, earliest) = (moment.now, row.earliest(&moment));
        match &row.state {
            State::Queued(queued) => {
                let claimed_until = queued.claimed_until.filter(|_| !self.has_claim);
                let ready_at = queued.at.max(earliest).max(claimed_until.unwrap_or_default());
                if ready_at > now { Err(self.again_in(ready_at.since(now))) } else { Ok(()) }
            }
            State::Waiting { at, .. } if earliest.max(*at) <= now => Ok(()),
            _ => Err(Detour::LeaveRow(Verdict::Done)),
        }
    }

    /// Any message may make an attempt that is due, but only the one with the row's token waits for one.
    pub(super) fn again_in(&self, wait: Duration) -> Detour {
        Detour::LeaveRow(match self.row.as_ref().and_then(|row| row.queued()) {
            Some(queued) if queued.token != self.message.token => Verdict::Done,
            _ => Verdict::Later(wait.min(MAX_DELAY)),
        })
    }

    pub(super) fn open_endpoint<'p>(&self, project: &'p Snapshot) -> Result<&'p Endpoint, Detour> {
        let Some(endpoint) = project.endpoint_at(&self.message.route) else {
            return Err(Detour::ChangeRow(Change::Cancel));
        };
        let passes_circuit = matches!(self.mode(), Mode::Probe | Mode::Forced);
        match endpoint.state {
            EndpointState::Active if passes_circuit || !endpoint.condition.circuit_is_open() => Ok(endpoint),
            EndpointState::Active | EndpointState::Paused => Err(Detour::ChangeRow(Change::Hold)),
            EndpointState::Disabled => Err(Detour::ChangeRow(Change::Kill(DeadReason::EndpointDisabled))),
        }
    }
}
